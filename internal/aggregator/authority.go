package aggregator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
)

// Authority edits the manifest of a running system. Edits from several processes at once
// are applied one after the other.
type Authority struct {
	documents bus.DocumentStore
	control   *bus.Control
	signer    *keystore.Signer
	keyDir    string
}

// NewAuthority needs the collector's connection to the core, its signer and its folder of keys.
func NewAuthority(core *bus.Conn, signer *keystore.Signer, keyDir string) *Authority {
	return &Authority{documents: core.Documents(bus.ControlStream), control: bus.NewControl(core, signer.Public()), signer: signer, keyDir: keyDir}
}

// Publish makes each version the newest of its metric, and stops offering metrics that are
// not among them. It signs the first manifest if there is none.
func (a *Authority) Publish(ctx context.Context, versions []*config.Version) (*config.Manifest, error) {
	manifest, err := a.publish(ctx, versions)
	if err != nil {
		return nil, err
	}
	return manifest, a.recordHistory(ctx)
}

func (a *Authority) publish(ctx context.Context, versions []*config.Version) (*config.Manifest, error) {
	_, err := a.control.Refresh(ctx)
	if errors.Is(err, bus.ErrNoManifest) {
		first, err := a.publishFirst(ctx, versions)
		if !errors.Is(err, bus.ErrConflict) {
			return first, err
		}
	}
	if err := a.listMissingKeys(ctx); err != nil {
		return nil, err
	}
	return a.amend(ctx, func(manifest *config.Manifest, now time.Time) (*config.Manifest, error) {
		next, _ := manifest.WithVersions(now, versions)
		return next, nil
	})
}

// publishFirst continues from the copy of the last manifest, if the core has lost that.
func (a *Authority) publishFirst(ctx context.Context, versions []*config.Version) (*config.Manifest, error) {
	copies := a.readCopies()
	restoring, core, err := a.documents.Keys(ctx, RestoringKey)
	if err != nil {
		return nil, err
	}
	if len(restoring) > 0 {
		return nil, errors.New("a restore of this core has not finished; wait for it, or run `hushgram restore` again")
	}
	keys, err := a.usableKeys(ctx)
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no key; run `hushgram init`", a.keyDir)
	}
	last := cmp.Or(copies.newest, new(config.Manifest))
	first := last.Recover(core.Time, last, keys)
	// An aggregator without hushgram.yaml has no versions, and retires none.
	if len(versions) > 0 {
		first, _ = first.WithVersions(core.Time, versions)
	}
	return first, a.store(ctx, first, 0, copies)
}

// Retire stops offering a version. Reports from devices with an older manifest still count.
func (a *Authority) Retire(ctx context.Context, version config.Fingerprint) (*config.Manifest, error) {
	return a.amend(ctx, func(manifest *config.Manifest, now time.Time) (*config.Manifest, error) {
		return manifest.Retire(now, version)
	})
}

// StageKey saves a new key and lists it. Workers offer it to devices once all of them hold
// it, and destroy the old one when its last window is final.
func (a *Authority) StageKey(ctx context.Context, kem config.KEM) (config.PublicKey, error) {
	control, err := a.control.Refresh(ctx)
	if err != nil {
		return config.PublicKey{}, err
	}
	saved, err := keystore.LoadKeys(a.keyDir)
	if err != nil {
		return config.PublicKey{}, err
	}
	id := control.Manifest.Keys[len(control.Manifest.Keys)-1].ID
	for range 255 {
		id++
		_, listed := control.Manifest.Key(id)
		if listed || slices.ContainsFunc(saved, func(key *keystore.PrivateKey) bool { return key.Public().ID == id }) {
			continue
		}
		key, err := keystore.GenerateKey(id, kem)
		if err != nil {
			return config.PublicKey{}, err
		}
		if err := key.Save(a.keyDir); err != nil {
			return config.PublicKey{}, err
		}
		_, err = a.amend(ctx, func(manifest *config.Manifest, now time.Time) (*config.Manifest, error) {
			// An aggregator that started just now has found the file, and listed it.
			if listed, _ := manifest.Key(id); listed.Equal(key.Public()) {
				return manifest, nil
			}
			return manifest.StageKey(now, key.Public())
		})
		return key.Public(), err
	}
	return config.PublicKey{}, errors.New("all 256 key ids are in use; wait until old keys are destroyed")
}

// Close closes early the windows of a metric that contain a time, and returns them. They become
// final by the usual path, once the reports that have reached the edge are counted.
func (a *Authority) Close(ctx context.Context, metric string, at time.Time) ([]bus.MetricWindow, error) {
	control, err := a.control.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	var closed []bus.MetricWindow
	for _, listed := range control.Manifest.Versions {
		if metricWindow := bus.MetricWindowOf(listed.Version, listed.WindowAt(at)); listed.Name == metric && !slices.Contains(closed, metricWindow) {
			closed = append(closed, metricWindow)
		}
	}
	if len(closed) == 0 {
		return nil, bus.UnknownMetric(control.Manifest, metric)
	}
	for _, metricWindow := range closed {
		if _, err := bus.PutRecord(ctx, a.documents, bus.CloseKey(metricWindow.Metric, metricWindow.Period()), 0, metricWindow); err != nil && !errors.Is(err, bus.ErrConflict) {
			return nil, err
		}
	}
	return closed, nil
}

// amend applies an edit to the newest manifest. An edit that changes nothing returns its argument.
// Edits are dated by the core, because devices refuse a manifest from the future, and one
// worker's fast clock would stop them all from reporting. If the core has gone back to a back-up, amend first
// recovers what was published since.
func (a *Authority) amend(ctx context.Context, edit func(*config.Manifest, time.Time) (*config.Manifest, error)) (*config.Manifest, error) {
	for {
		copies := a.readCopies()
		control, err := a.control.Refresh(ctx)
		if err != nil {
			return nil, err
		}
		current := control.Manifest
		if copies.newerOf(current) != current {
			current, err = a.recover(ctx, control.Time, copies, current)
			if err != nil {
				return nil, err
			}
		}
		next, err := edit(current, control.Time)
		if err != nil || next == control.Manifest {
			return next, err
		}
		if err := a.store(ctx, next, control.Revision, copies); !errors.Is(err, bus.ErrConflict) {
			return next, err
		}
	}
}

func (a *Authority) store(ctx context.Context, manifest *config.Manifest, revision uint64, older manifestCopies) error {
	signed, err := a.signer.Sign(manifest)
	if err != nil {
		return err
	}
	if _, err := a.documents.Swap(ctx, bus.ManifestKey, revision, signed, nil); err != nil {
		return err
	}
	a.replaceCopies(older, manifest.Serial, signed)
	return nil
}
