package system

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
)

// Backup is a file from [Home.WriteBackup] that has been read through and found whole.
type Backup struct {
	// Time is when it was begun.
	Time time.Time

	file     *os.File
	index    archiveIndex
	signer   config.SignerKey
	manifest *config.Manifest
}

// OpenBackup checks a back-up to its last byte. Close it when done.
func OpenBackup(ctx context.Context, name string) (*Backup, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	backup := &Backup{file: file}
	if err := backup.check(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, err), file.Close())
	}
	return backup, nil
}

func (b *Backup) check(ctx context.Context) (err error) {
	b.index, err = b.read(func(_, _ string, _ []byte) error { return ctx.Err() })
	if err != nil {
		return err
	}
	b.Time = b.index.Time
	b.signer, err = config.ParseSignerKey(strings.TrimSpace(string(b.index.files[CollectorSignerKey])))
	if err != nil {
		return damagedArchive(err)
	}
	b.manifest, err = config.OpenManifest(b.index.signed, b.signer)
	return err
}

func (b *Backup) read(onMessage func(stream, subject string, data []byte) error) (archiveIndex, error) {
	if _, err := b.file.Seek(0, io.SeekStart); err != nil {
		return archiveIndex{}, fmt.Errorf("a back-up is read twice, so it must be a file (%w)", err)
	}
	return readArchive(b.file, onMessage)
}

// Close closes the file.
func (b *Backup) Close() error { return b.file.Close() }

// RestoreFiles writes the files that a project's folder lacks, and returns their names. Existing files
// may be newer, so they stay. The keys that open reports are left to [Backup.RestoreCore], so that a
// refused restore cannot bring back a key that was destroyed on purpose.
func (b *Backup) RestoreFiles(dir string) ([]File, error) {
	home := Home{Dir: dir}
	signer, err := home.SignerKey(CollectorSignerKey)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err == nil && signer != b.signer {
		return nil, fmt.Errorf("the back-up is of another project than %s; restore it into an empty folder", home.Path("collector"))
	}
	return b.writeMissing(home, func(file File) bool { return !isReportKey(file) })
}

func isReportKey(file File) bool { return strings.HasPrefix(string(file), string(CollectorKeys)+"/") }

func (b *Backup) writeMissing(home Home, wanted func(File) bool) (written []File, err error) {
	for _, file := range slices.Sorted(maps.Keys(b.index.files)) {
		if _, err := os.Lstat(home.Path(file)); err == nil || !wanted(file) {
			continue
		}
		if err := keystore.WriteSecret(home.Path(file), b.index.files[file]); err != nil {
			return written, err
		}
		written = append(written, file)
	}
	return written, nil
}

// RestoreCore refills an empty core, after [Backup.RestoreFiles], and returns its new manifest. If
// it is interrupted, the core has no manifest, so no worker acts on it, and it can be run again.
func (b *Backup) RestoreCore(ctx context.Context, home Home, log zerolog.Logger) (manifest *config.Manifest, err error) {
	signer, err := home.Signer()
	if err != nil {
		return nil, err
	}
	stored, _ := os.ReadDir(home.coreDir())
	err = home.withCore(ctx, len(stored) == 0 || home.coreIsStopped(), log, func(core *bus.Conn) error {
		if err := requireEmpty(ctx, core); err != nil {
			return err
		}
		if _, err := b.writeMissing(home, isReportKey); err != nil {
			return err
		}
		authority := aggregator.NewAuthority(core, signer, home.Path(CollectorKeys))
		if err := authority.CheckKeys(b.manifest); err != nil {
			return fmt.Errorf("%w, from an aggregator or a newer back-up; if it is lost, remove collector/%s, and its reports will not count", err, aggregator.ManifestCopies)
		}
		if err := core.SetUpCore(ctx, home.sizing()); err != nil {
			return err
		}
		if err := b.refill(ctx, core); err != nil {
			return err
		}
		manifest, err = authority.Resume(ctx, b.manifest)
		if err != nil {
			return err
		}
		return core.Documents(bus.ControlStream).Remove(ctx, aggregator.RestoringKey, bus.AnyRevision)
	})
	return manifest, err
}

// requireEmpty accepts a core that holds nothing, or only what an unfinished restore left.
func requireEmpty(ctx context.Context, core *bus.Conn) error {
	keys, _, err := core.Documents(bus.ControlStream).Keys(ctx, "*")
	if err != nil && !bus.IsMissingStream(err) {
		return err
	}
	if slices.Contains(keys, aggregator.RestoringKey) && !slices.Contains(keys, bus.ManifestKey) {
		return nil
	}
	for _, stream := range backedUpStreams {
		_, err := core.Stream(stream).Next(ctx, ">", 0)
		if err == nil {
			return errors.New("the core already holds data, and a restore never replaces data; stop the core and the aggregators, " +
				"move the core's folder (data/core) away, and restore before any aggregator starts")
		}
		if !errors.Is(err, bus.ErrNotFound) && !bus.IsMissingStream(err) {
			return err
		}
	}
	return nil
}

// refill numbers the messages from the clock, in microseconds. No sequence is then used twice, so
// Redis never takes a new batch for one that it has merged, and subscribers see revisions only grow.
func (b *Backup) refill(ctx context.Context, core *bus.Conn) error {
	control := core.Documents(bus.ControlStream)
	clock, err := control.State(ctx, "")
	if err != nil {
		return err
	}
	for _, stream := range backedUpStreams {
		// A purge past a stream's end moves its next sequence there.
		if err := core.Stream(stream).Purge(ctx, "", uint64(clock.Time.UnixMicro())); err != nil {
			return err
		}
	}
	if _, err := bus.PutRecord(ctx, control, aggregator.RestoringKey, bus.AnyRevision, b.Time); err != nil {
		return err
	}

	if err := b.storeMessages(ctx, core); err != nil {
		return err
	}

	// The loss must end after the refilled messages, which workers would otherwise take for new reports.
	clock, err = control.State(ctx, "")
	if err != nil {
		return err
	}
	for _, stream := range backedUpStreams {
		losses := b.index.Losses[stream]
		if stream != bus.ControlStream {
			// The batches and the results that came after the back-up are gone.
			losses = append(losses, bus.Loss{ID: fmt.Sprint("restore-", clock.Time.Unix()), To: clock.Time})
		}
		for _, loss := range losses {
			if err := core.Stream(stream).RecordLoss(ctx, loss); err != nil {
				return err
			}
		}
	}
	return nil
}

// A group of messages shares one sync. It is small enough for a slow disk to store it within one request's time.
const maxGroupMessages, maxGroupBytes = 1000, 1 << 20

// storeMessages returns once every message is on the core's disk.
func (b *Backup) storeMessages(ctx context.Context, core *bus.Conn) error {
	var (
		group  []*nats.Msg
		stream string
		size   int
	)
	flush := func() (err error) {
		if stream == bus.ControlStream { // It has few messages, and takes no groups.
			err = core.Store(ctx, group)
		} else {
			_, err = core.StoreBundles(ctx, group)
		}
		if err != nil {
			return fmt.Errorf("refill the core: %w; check its disk and max_stream_gb, and restore again", err)
		}
		group, size = nil, 0
		return nil
	}
	_, err := b.read(func(next, subject string, data []byte) error {
		if next != stream || len(group) == maxGroupMessages || size >= maxGroupBytes {
			if err := flush(); err != nil {
				return err
			}
		}
		group, stream, size = append(group, &nats.Msg{Subject: subject, Data: data}), next, size+len(data)
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}
