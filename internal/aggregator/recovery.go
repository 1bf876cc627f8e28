package aggregator

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
)

// ManifestCopies is the folder, beside that of the keys, where an [Authority] leaves the last
// manifest that it signed. Devices keep using that manifest when the core goes back to a back-up.
const ManifestCopies = "manifests"

// RestoringKey is on the control stream while a back-up is being restored.
const RestoringKey = "restoring"

// manifestCopies is the content of the folder [ManifestCopies].
type manifestCopies struct {
	paths []string
	// newest is nil if there is none.
	newest *config.Manifest
}

func (a *Authority) copiesDir() string { return filepath.Join(filepath.Dir(a.keyDir), ManifestCopies) }

// readCopies must come before the core is read. A copy is written after the core has its manifest,
// so one that is then newer than the core's proves that the core has gone back.
func (a *Authority) readCopies() manifestCopies {
	var copies manifestCopies
	// The copies are optional, and a file that this signer did not sign is not one of them.
	entries, _ := os.ReadDir(a.copiesDir())
	for _, entry := range entries {
		path := filepath.Join(a.copiesDir(), entry.Name())
		signed, _ := os.ReadFile(path)
		manifest, err := config.OpenManifest(signed, a.signer.Public())
		if err != nil {
			continue
		}
		copies.paths = append(copies.paths, path)
		if copies.newest == nil || manifest.Serial > copies.newest.Serial {
			copies.newest = manifest
		}
	}
	return copies
}

func (c manifestCopies) newerOf(manifest *config.Manifest) *config.Manifest {
	if c.newest != nil && c.newest.Serial > manifest.Serial {
		return c.newest
	}
	return manifest
}

// replaceCopies ignores failures, because aggregators in containers have a read-only folder. The
// operator's commands, which make the edits that matter, run where it can be written.
func (a *Authority) replaceCopies(older manifestCopies, serial uint64, signed []byte) {
	if err := keystore.WriteSecret(filepath.Join(a.copiesDir(), fmt.Sprintf("%d.bin", serial)), signed); err != nil {
		return
	}
	for _, path := range older.paths {
		_ = os.Remove(path)
	}
}

// usableKeys lists the keys in the folder, without those that the core marks as destroyed.
func (a *Authority) usableKeys(ctx context.Context) ([]config.PublicKey, error) {
	saved, err := keystore.LoadKeys(a.keyDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var keys []config.PublicKey
	for _, key := range saved {
		_, err := a.documents.Peek(ctx, destroyedKey(key.Public()))
		if errors.Is(err, bus.ErrNotFound) {
			keys = append(keys, key.Public())
		} else if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

func (a *Authority) recover(ctx context.Context, now time.Time, copies manifestCopies, restored *config.Manifest) (*config.Manifest, error) {
	keys, err := a.usableKeys(ctx)
	if err != nil {
		return nil, err
	}
	return copies.newerOf(restored).Recover(now, restored, keys), nil
}

// listMissingKeys adds to the manifest the keys that only the folder has. They were made after
// the back-up that the core went back to, and devices may be sealing reports to them.
func (a *Authority) listMissingKeys(ctx context.Context) error {
	keys, err := a.usableKeys(ctx)
	if err != nil {
		return err
	}
	_, err = a.amend(ctx, func(manifest *config.Manifest, now time.Time) (*config.Manifest, error) {
		unlisted := func(key config.PublicKey) bool {
			_, listed := manifest.Key(key.ID)
			return !listed
		}
		if !slices.ContainsFunc(keys, unlisted) {
			return manifest, nil
		}
		return manifest.Recover(now, manifest, keys), nil
	})
	return err
}

// CheckKeys fails if the folder lacks a key that devices may be using, according to a manifest or
// to a newer copy.
func (a *Authority) CheckKeys(manifest *config.Manifest) error {
	ring := &keyring{dir: a.keyDir}
	if err := ring.reload(); err != nil {
		return err
	}
	for _, listed := range a.readCopies().newerOf(manifest).Keys {
		if _, err := ring.find(listed.PublicKey); err != nil {
			return err
		}
	}
	return nil
}

// Resume signs the first manifest of a core that was refilled from a back-up. It accepts all that
// the back-up's manifest did, and the versions and keys that came later.
func (a *Authority) Resume(ctx context.Context, restored *config.Manifest) (*config.Manifest, error) {
	copies := a.readCopies()
	core, err := a.documents.State(ctx, "")
	if err != nil {
		return nil, err
	}
	manifest, err := a.recover(ctx, core.Time, copies, restored)
	if err != nil {
		return nil, err
	}
	return manifest, a.store(ctx, manifest, 0, copies)
}
