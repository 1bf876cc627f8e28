// Package store keeps a device's state in a folder that several processes can share.
//
// Begin with [Folder.Update]. A change takes effect when the state file is replaced, under a lock,
// so a charge, its memoized answer and its sealed report are stored together or not at all.
package store

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

const (
	stateFile    = "state"
	manifestFile = "manifest"
	// If markerFile exists and the state file does not, the folder is damaged rather than new.
	markerFile  = "in-use"
	scratchFile = "writing"
	stateLock   = "state.lock"
	edgeLock    = "edge.lock"
)

// Folder is the path of a state folder. Any number of processes may use one at once.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Prepare creates the folder, and fails if it cannot be written.
func (f Folder) Prepare() error {
	if err := makeFolder(string(f)); err != nil {
		return err
	}
	probe, err := os.CreateTemp(string(f), "probe-")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// makeFolder creates a folder and its missing parents, each with the owner of the one above it.
func makeFolder(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	Folder(parent).keepOwner(filepath.Base(path))
	return nil
}

// Read returns the state, usually without waiting for writers. A folder that was never used has the zero State.
func (f Folder) Read() (*machine.State, error) {
	var cache Cache
	if err := f.readUnlocked(func() error { return f.refresh(&cache) }); err != nil {
		return nil, err
	}
	return &cache.state.State, nil
}

// Verify checks the state file's format and checksum, which is much quicker than decoding it.
func (f Folder) Verify() error {
	return f.readUnlocked(func() error {
		data, err := f.load()
		if err == nil {
			_, _, err = verify(data)
		}
		return err
	})
}

// readUnlocked takes the lock only if read fails without it, as it can while a writer replaces the
// log. On Windows it always does, because there a file cannot be replaced while it is being read.
func (f Folder) readUnlocked(read func() error) error {
	if runtime.GOOS != "windows" && read() == nil {
		return nil
	}
	if unlock, err := f.lockState(); err == nil {
		defer unlock()
	}
	return read()
}

func (f Folder) load() ([]byte, error) {
	// The first write creates the state and then the marker, so checking the marker first avoids a race with it.
	_, markerErr := os.Stat(f.path(markerFile))
	data, err := f.read(stateFile, maxSize)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return data, err
	case markerErr == nil:
		return nil, ErrDamaged
	}
	return encode(new(stored))
}

func (f Folder) read(name string, limit int64) ([]byte, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// Cache saves a process from decoding a state that it wrote itself. The zero value is empty.
type Cache struct {
	file  []byte
	state *stored
}

func (f Folder) refresh(cache *Cache) error {
	data, err := f.load()
	if err != nil || bytes.Equal(data, cache.file) {
		return err
	}
	s, err := decode(data)
	if err == nil {
		err = f.readLog(s)
	}
	if err == nil {
		*cache = Cache{data, s}
	}
	return err
}

// Update calls change under the folder's lock. If change succeeds, Update writes its edits to the disk.
func (f Folder) Update(cache *Cache, change func(*machine.State) error) error {
	unlock, err := f.lockState()
	if err != nil {
		return err
	}
	defer unlock()
	return f.update(cache, change)
}

func (f Folder) update(cache *Cache, change func(*machine.State) error) error {
	_ = os.Remove(f.path(scratchFile)) // A crash may have left true values in it.
	if err := f.refresh(cache); err != nil {
		return err
	}
	before, s := cache.file, cache.state
	*cache = Cache{} // It stays empty unless the edits reach the disk.
	outbox, history := idsOf(s.Outbox), idsOf(s.History)
	if err := change(&s.State); err != nil {
		return err
	}
	if err := f.writeLog(s, outbox, history); err != nil {
		return err
	}
	after, err := encode(s)
	if err != nil {
		return err
	}
	if !bytes.Equal(before, after) {
		if err := f.replace(stateFile, after); err != nil {
			return err
		}
		f.removeOldLog(s.Log)
		if err := f.touch(markerFile); err != nil {
			return err
		}
	}
	*cache = Cache{after, s}
	return nil
}

// create opens a file for reading and writing, and makes it if it is missing.
func (f Folder) create(name string) (*os.File, error) {
	file, err := os.OpenFile(f.path(name), os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil {
		f.keepOwner(name)
	}
	return file, err
}

// touch makes an empty file, which needs no free space.
func (f Folder) touch(name string) error {
	file, err := f.create(name)
	if err != nil {
		return err
	}
	return file.Close()
}

// writeAt replaces all of a file from an offset on, and syncs it.
func (f Folder) writeAt(name string, data []byte, offset int64) error {
	file, err := f.create(name)
	if err != nil {
		return err
	}
	err = file.Truncate(offset)
	if err == nil {
		_, err = file.WriteAt(data, offset)
	}
	return errors.Join(err, syncIfPossible(file), file.Close())
}

// replace writes a file atomically: a crash leaves either the old content or the new.
func (f Folder) replace(name string, data []byte) error {
	err := f.writeAt(scratchFile, data, 0)
	if err == nil {
		err = os.Rename(f.path(scratchFile), f.path(name))
	}
	if err != nil {
		_ = os.Remove(f.path(scratchFile)) // The first error is the one to report.
		return err
	}
	return f.Sync()
}

// Sync makes the folder's entries durable, including those of a process that died before it could sync.
func (f Folder) Sync() error {
	if runtime.GOOS == "windows" { // Windows cannot sync a folder.
		return nil
	}
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(syncIfPossible(dir), dir.Close())
}

// syncIfPossible accepts that some network, FUSE and virtual machine mounts cannot sync. Any other failure may have lost data.
func syncIfPossible(file *os.File) error {
	err := file.Sync()
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EBADF) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// Manifest returns the signed manifest that was saved last.
func (f Folder) Manifest() ([]byte, error) { return f.read(manifestFile, config.MaxManifestBytes) }

// SaveManifest keeps a signed manifest. Call it within [Folder.Update].
func (f Folder) SaveManifest(signed []byte) error {
	if saved, err := f.Manifest(); err == nil && bytes.Equal(saved, signed) {
		return nil
	}
	return f.replace(manifestFile, signed)
}
