// Package store keeps a device's state in a folder that several processes can share.
//
// Begin with [Folder.Update]. The whole state is one file, replaced under a lock, so a charge, its
// memoized answer and its sealed report are stored together or not at all.
package store

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

const (
	stateFile    = "state"
	consentFile  = "consent"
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
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	probe, err := os.CreateTemp(string(f), "probe-")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// Read returns the state without waiting for writers. A folder that was never used has the zero State.
func (f Folder) Read() (*machine.State, error) {
	stored, err := f.loadUnlocked()
	if err != nil {
		return nil, err
	}
	return decode(stored)
}

// Verify checks the state's format and checksum, which is much quicker than decoding it.
func (f Folder) Verify() error {
	stored, err := f.loadUnlocked()
	if err == nil {
		_, err = verify(stored)
	}
	return err
}

func (f Folder) loadUnlocked() ([]byte, error) {
	if runtime.GOOS == "windows" { // Windows cannot replace a file while another process reads it.
		if unlock, err := f.lockState(); err == nil {
			defer unlock()
		}
	}
	return f.load()
}

func (f Folder) load() ([]byte, error) {
	// The first write creates the state and then the marker, so checking the marker first avoids a race with it.
	_, markerErr := os.Stat(f.path(markerFile))
	stored, err := f.read(stateFile, maxSize)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return stored, err
	case markerErr == nil:
		return nil, ErrDamaged
	}
	return encode(new(machine.State))
}

func (f Folder) read(name string, limit int64) ([]byte, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// Update calls change under the folder's lock. If change succeeds, Update writes its edits to the disk.
func (f Folder) Update(change func(*machine.State) error) error {
	unlock, err := f.lockState()
	if err != nil {
		return err
	}
	defer unlock()
	return f.update(change)
}

func (f Folder) update(change func(*machine.State) error) error {
	_ = os.Remove(f.path(scratchFile)) // A crash may have left true values in it.
	before, err := f.load()
	if err != nil {
		return err
	}
	s, err := decode(before)
	if err != nil {
		return err
	}
	if err := change(s); err != nil {
		return err
	}
	after, err := encode(s)
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	if err := f.replace(stateFile, after); err != nil {
		return err
	}
	return os.WriteFile(f.path(markerFile), nil, 0o600)
}

// replace writes a file atomically: a crash leaves either the old content or the new.
func (f Folder) replace(name string, data []byte) error {
	scratch, err := os.OpenFile(f.path(scratchFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = scratch.Write(data)
	err = errors.Join(err, scratch.Sync(), scratch.Close())
	if err == nil {
		err = os.Rename(scratch.Name(), f.path(name))
	}
	if err != nil {
		_ = os.Remove(scratch.Name()) // The first error is the one to report.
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
	return errors.Join(dir.Sync(), dir.Close())
}

// Consent returns what [Folder.SetConsent] stored, or nothing.
func (f Folder) Consent() (string, error) {
	text, err := f.read(consentFile, 100)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}

// SetConsent removes the stored consent, erases all that waits to be sent, and then stores text
// unless it is empty. Removing a file works even on a full disk or with a damaged state.
// It does nothing if same returns true for the stored consent.
func (f Folder) SetConsent(text string, same func(stored string) bool) error {
	unlock, err := f.lockState()
	if errors.Is(err, fs.ErrNotExist) && text == "" {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	if stored, err := f.Consent(); err == nil && text != "" && same(stored) {
		return nil
	}
	err = os.Remove(f.path(consentFile))
	if err == nil {
		err = f.Sync()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err = f.update(func(s *machine.State) error { s.Erase(); return nil })
	if err != nil || text == "" {
		return err
	}
	// This write is not synced, to keep the app's start fast. If a crash loses it, consent is off, which is safe.
	if err := os.WriteFile(f.path(scratchFile), []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(f.path(scratchFile), f.path(consentFile))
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
