package aggregator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
)

const (
	heartbeatInterval = 5 * time.Second
	// A worker that is silent for this long no longer holds up a new key.
	heartbeatTimeout = 30 * time.Second
)

// heartbeat tells the others which keys a worker holds.
type heartbeat struct {
	Keys []string `json:"keys"`
}

// destroyedKey names the record in the control stream that tells every worker to destroy a key.
func destroyedKey(key config.PublicKey) string { return "destroyed." + digest(key) }

// checkKeys loads the listed keys, destroys those marked as destroyed, and returns the ones that the worker then has.
func (a *Aggregator) checkKeys(ctx context.Context, manifest *config.Manifest) (heartbeat, error) {
	var lacking []error
	for _, listed := range manifest.Keys {
		// A staged key has no reports yet, so lacking it holds up only the rotation.
		if _, err := a.keys.find(listed.PublicKey); err != nil && !listed.Until.IsZero() {
			lacking = append(lacking, err)
		}
	}
	_ = a.health.record(holdingKeys, errors.Join(lacking...))

	var beat heartbeat
	for _, key := range a.keys.all() {
		if listed, ok := manifest.Key(key.Public().ID); ok && listed.Equal(key.Public()) {
			beat.Keys = append(beat.Keys, digest(key.Public()))
			continue
		}
		if _, err := a.options.Core.Documents(bus.ControlStream).Peek(ctx, destroyedKey(key.Public())); err != nil {
			continue
		}
		if err := errors.Join(keystore.DestroyKey(a.keys.dir, key.Public().ID), a.keys.reload()); err != nil {
			lacking = append(lacking, err)
			continue
		}
		a.log.Info().Uint8("key", key.Public().ID).Msg("destroyed a key whose last window is final")
	}
	return beat, errors.Join(lacking...)
}

// offerStagedKey offers the newest key once every active worker holds it.
func (a *Aggregator) offerStagedKey(ctx context.Context, manifest *config.Manifest) error {
	staged := manifest.Keys[len(manifest.Keys)-1]
	if !staged.Until.IsZero() {
		return nil
	}
	name := digest(staged.PublicKey)
	beats, err := a.activeWorkers(ctx)
	if err != nil || len(beats) == 0 || slices.ContainsFunc(beats, func(beat heartbeat) bool { return !slices.Contains(beat.Keys, name) }) {
		return err
	}
	_, err = a.authority().amend(ctx, func(manifest *config.Manifest, now time.Time) (*config.Manifest, error) {
		if listed, _ := manifest.Key(staged.ID); !listed.Until.IsZero() {
			return manifest, nil
		}
		return manifest.OfferKey(now, staged.ID)
	})
	return err
}

// activeWorkers returns the fresh heartbeats, and removes the others.
func (a *Aggregator) activeWorkers(ctx context.Context) ([]heartbeat, error) {
	keys, state, err := a.status.Keys(ctx, bus.WorkerKey("*"))
	if err != nil {
		return nil, err
	}
	var living []heartbeat
	for _, key := range keys {
		beat, record, err := bus.GetRecord[heartbeat](ctx, a.status, key)
		switch {
		case errors.Is(err, bus.ErrNotFound):
		case err != nil:
			return nil, err
		case state.Time.Sub(record.Time) < heartbeatTimeout:
			living = append(living, beat)
		default:
			if err := a.status.Remove(ctx, key, record.Revision); err != nil {
				return nil, err
			}
		}
	}
	return living, nil
}

// dropFinishedVersionsAndKeys takes out of the manifest the versions and keys whose last windows are final.
func (a *Aggregator) dropFinishedVersionsAndKeys(ctx context.Context, snapshot coreSnapshot) error {
	manifest := snapshot.control.Manifest
	versions, keys := manifest.Spent(snapshot.settled())
	stillOpen := func(metric string, until time.Time) bool {
		for metricWindow := range snapshot.open {
			if (metric == "" || metricWindow.Metric == metric) && !metricWindow.StartTime().After(until) {
				return true
			}
		}
		return false
	}
	versions = slices.DeleteFunc(versions, func(fingerprint config.Fingerprint) bool {
		listed, _ := manifest.Version(fingerprint)
		return stillOpen(listed.Name, listed.Until)
	})
	keys = slices.DeleteFunc(keys, func(id uint8) bool {
		listed, _ := manifest.Key(id)
		return stillOpen("", listed.Until)
	})
	if len(versions)+len(keys) == 0 {
		return nil
	}
	authority := a.authority()
	for _, id := range keys {
		listed, _ := manifest.Key(id)
		if _, err := bus.PutRecord(ctx, authority.documents, destroyedKey(listed.PublicKey), bus.AnyRevision, id); err != nil {
			return err
		}
	}
	_, err := authority.amend(ctx, func(current *config.Manifest, now time.Time) (*config.Manifest, error) {
		// If the manifest changed meanwhile, the next clean-up decides again.
		if current.Serial != manifest.Serial {
			return current, nil
		}
		return current.Without(now, versions, keys), nil
	})
	return err
}
