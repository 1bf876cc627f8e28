package system

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
)

// WriteBackup writes the core's streams, the project file, the parties' folders and any other files
// of the project's folder to a new file of mode 0600. The system may be running.
func (h Home) WriteBackup(ctx context.Context, file string, log zerolog.Logger, others ...File) error {
	if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s exists, and a back-up is never overwritten; choose another name", file)
	}
	signer, err := h.Signer()
	if err != nil {
		return err
	}
	return h.withCore(ctx, h.coreIsStopped(), log, func(core *bus.Conn) error {
		return keystore.CreateSecret(file, func(to io.Writer) error { return h.writeArchive(ctx, to, core, signer, others) })
	})
}

// writeArchive copies in an order that stays consistent while workers run. Batches are deleted only
// after their result is stored, so results are copied after batches. Batches that arrived meanwhile are
// copied next, because a live result may count them. The manifest and the keys come last, so they cover all of it.
func (h Home) writeArchive(ctx context.Context, to io.Writer, core *bus.Conn, signer *keystore.Signer, others []File) error {
	control := bus.NewControl(core, signer.Public())
	current, err := control.Refresh(ctx)
	if err != nil {
		return err
	}
	header := backupHeader{Format: backupFormat, Time: current.Time, Losses: map[string][]bus.Loss{}}
	for _, stream := range backedUpStreams {
		state, err := core.Stream(stream).State(ctx, "")
		if err != nil {
			return err
		}
		header.Losses[stream] = state.Losses
	}
	archive, err := newArchiveWriter(to, header)
	if err != nil {
		return err
	}
	copied := map[string]uint64{}
	for _, stream := range []string{bus.BatchesStream, bus.ResultsStream, bus.BatchesStream, bus.ControlStream} {
		copied[stream], err = archive.copyStream(ctx, core, stream, copied[stream])
		if err != nil {
			return err
		}
	}
	current, err = control.Refresh(ctx)
	if err != nil {
		return err
	}
	if err := aggregator.NewAuthority(core, signer, h.Path(CollectorKeys)).CheckKeys(current.Manifest); err != nil {
		return err
	}
	if err := archive.add(manifestEntry, current.Signed); err != nil {
		return err
	}
	for _, file := range slices.Concat([]File{ProjectFile}, partyFolders, others) {
		if err := archive.copyFiles(h, file); err != nil {
			return err
		}
	}
	return archive.close()
}

// copyStream copies the messages after a sequence, and returns the last one's. It reads a document
// store until no message is left, because a document that is replaced meanwhile moves to the end.
func (w *archiveWriter) copyStream(ctx context.Context, core *bus.Conn, name string, after uint64) (uint64, error) {
	stream := core.Stream(name)
	state, err := stream.State(ctx, "")
	if err != nil {
		return 0, err
	}
	var writeErr error
	write := func(message bus.Message) bool {
		if !holdsManifest(message.Subject) {
			writeErr = w.addMessage(name, message)
		}
		after = message.Sequence
		return writeErr == nil
	}
	// A scan is far quicker than a request for each message. If it breaks off, the requests go on from there.
	_ = stream.Scan(ctx, bus.Range{After: after, Through: state.Last}, write)
	for writeErr == nil && (name != bus.BatchesStream || after < state.Last) {
		message, err := stream.Next(ctx, ">", after)
		if errors.Is(err, bus.ErrNotFound) {
			break
		}
		if err != nil {
			return 0, err
		}
		write(message)
	}
	return after, writeErr
}

// holdsManifest picks out the manifest and its chunks. Relays must never see the old one again, since
// they would drop the reports that it does not list.
func holdsManifest(subject string) bool {
	return subject == "control."+bus.ManifestKey || strings.HasPrefix(subject, "control.chunk."+bus.ManifestKey+".")
}

// copyFiles copies a file or a folder, if it exists. It follows links, as Kubernetes mounts secrets by them.
func (w *archiveWriter) copyFiles(h Home, file File) error {
	info, err := os.Stat(h.Path(file))
	// An old state of `send` would forget what that device has spent.
	skipped := file == "device/state" || file == "collector/"+aggregator.ManifestCopies || h.Path(file) == h.DataDir()
	if errors.Is(err, fs.ErrNotExist) || skipped || strings.HasPrefix(path.Base(string(file)), ".") {
		return nil
	}
	if err != nil {
		return err
	}
	if info.IsDir() {
		entries, err := os.ReadDir(h.Path(file))
		for _, entry := range entries {
			err = errors.Join(err, w.copyFiles(h, file+"/"+File(entry.Name())))
		}
		return err
	}
	w.projectBytes += info.Size()
	if !info.Mode().IsRegular() || !CanBackUp(string(file)) || info.Size() > maxEntryBytes || w.projectBytes > maxProjectBytes {
		return fmt.Errorf("%s is too large for a back-up, or is not a plain file; move it out of the project's folder", h.Path(file))
	}
	content, err := os.ReadFile(h.Path(file))
	if err != nil {
		return err
	}
	return w.add(filePrefix+string(file), content)
}

func (h Home) coreDir() string { return filepath.Join(h.DataDir(), string(Core)) }

// coreIsStopped reports whether the data folder holds an embedded core that no process runs. The
// folder of a stock server has no lock file.
func (h Home) coreIsStopped() bool {
	lock := flock.New(filepath.Join(h.coreDir(), "lock"), flock.SetFlag(os.O_RDONLY))
	free, _ := lock.TryLock()
	return free && lock.Unlock() == nil
}

// withCore connects as the collector. If the settings name no core and embed is set, it runs the
// one in the data folder meanwhile, on a port that no worker knows.
func (h Home) withCore(ctx context.Context, embed bool, log zerolog.Logger, use func(*bus.Conn) error) (err error) {
	if embed && h.Settings.CoreURL == "" {
		h.Settings = config.Settings{Data: h.Settings.Data, MaxStreamGB: h.Settings.MaxStreamGB, CoreListen: AnyPort}
		system, startErr := Start(ctx, h, Roles{Core: true}, log)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, system.Stop()) }()
		h = system.Home
	}
	core, err := h.Connect(bus.Endpoint{URL: h.CoreURL(), User: bus.CollectorUser, Log: log}, CollectorToken)
	if err != nil && embed {
		return fmt.Errorf(`%w; to use the core in %s, pass --core-url ""`, err, h.coreDir())
	}
	if err != nil {
		return err
	}
	defer core.Close()
	return use(core)
}
