package aggregator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
)

const (
	maintenanceInterval = 500 * time.Millisecond
	cleanUpInterval     = time.Minute
)

// runMaintenance sends heartbeats, rotates keys, renews the manifest and removes old results.
func (a *Aggregator) runMaintenance(ctx context.Context) {
	var (
		lastBeat              heartbeat
		nextBeat, nextCleanUp time.Time
		cleanedRevision       uint64
	)
	bus.Repeat(ctx, a.log, "look after keys and results", maintenanceInterval, func(ctx context.Context) error {
		if err := a.store.TakeDamage(); err != nil {
			a.log.Error().Err(err).Msg("the sketch store was damaged; what it lost is being rebuilt from the core")
		}
		control := a.control.Known()
		a.meters.expiry.Set(float64(control.Manifest.Expires.Unix()))
		beat, failure := a.checkKeys(ctx, control.Manifest)
		if time.Now().After(nextBeat) || !slices.Equal(beat.Keys, lastBeat.Keys) {
			if _, err := bus.PutRecord(ctx, a.status, bus.WorkerKey(a.id), bus.AnyRevision, beat); err != nil {
				return err
			}
			lastBeat, nextBeat = beat, time.Now().Add(heartbeatInterval)
		}
		if a.options.Signer != nil {
			failure = errors.Join(failure, a.offerStagedKey(ctx, control.Manifest))
		}
		if time.Now().After(nextCleanUp) || control.Revision != cleanedRevision {
			if err := a.cleanUp(ctx); err != nil {
				return errors.Join(failure, err)
			}
			nextCleanUp, cleanedRevision = time.Now().Add(cleanUpInterval), control.Revision
		}
		return failure
	})

	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// If this fails, the heartbeat soon grows stale.
	_ = a.status.Remove(leaving, bus.WorkerKey(a.id), bus.AnyRevision)
}

func (a *Aggregator) cleanUp(ctx context.Context) error {
	snapshot, err := a.takeSnapshot(ctx)
	if err != nil {
		return err
	}
	// A result that cannot be repaired waits for the next clean-up, and does not make this one repeat.
	if err := a.repairResults(ctx, snapshot); err != nil {
		a.log.Warn().Err(err).Msg("cannot repair a damaged result")
	}
	_, err = a.activeWorkers(ctx) // This removes the heartbeats of dead workers.
	failures := []error{err, a.finishMissed(ctx, snapshot), a.removeCloseRequests(ctx, snapshot), a.removeLiveTallies(ctx, snapshot), a.expireResults(ctx, snapshot)}
	if a.options.Signer != nil {
		failures = append(failures, a.dropFinishedVersionsAndKeys(ctx, snapshot), a.renew(ctx))
	}
	return errors.Join(failures...)
}

func (a *Aggregator) renew(ctx context.Context) error {
	_, err := a.authority().amend(ctx, func(manifest *config.Manifest, now time.Time) (*config.Manifest, error) {
		if !manifest.NeedsRenewal(now) {
			return manifest, nil
		}
		return manifest.Renew(now), nil
	})
	return err
}

// over reports whether a window has no batches and is too far past its deadline to get any.
func (s coreSnapshot) over(metricWindow bus.MetricWindow) bool {
	return s.open[metricWindow] == 0 && s.settled().After(metricWindow.Deadline(s.control.Manifest).Add(cleanUpInterval))
}

func (a *Aggregator) removeCloseRequests(ctx context.Context, snapshot coreSnapshot) error {
	for _, metricWindow := range snapshot.control.Closing {
		if snapshot.over(metricWindow) {
			if err := a.options.Core.Documents(bus.ControlStream).Remove(ctx, bus.CloseKey(metricWindow.Metric, metricWindow.Period()), bus.AnyRevision); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeLiveTallies removes the frozen live tallies of windows that are over.
func (a *Aggregator) removeLiveTallies(ctx context.Context, snapshot coreSnapshot) error {
	keys, state, err := a.results.Keys(ctx, bus.LiveKey("*", "*"))
	if err != nil {
		return err
	}
	for _, key := range keys {
		metricWindow, ok := bus.ParseMetricWindow(key)
		if !ok || !snapshot.over(metricWindow) {
			continue
		}
		final, err := a.isFinal(ctx, metricWindow)
		switch {
		case err != nil:
		case final:
			err = a.removeResult(ctx, key, state.Last)
		default:
			// The core has lost all of the window's batches, so no sweep would finish it.
			err = a.finish(ctx, metricWindow, snapshot)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// expireResults removes results whose retention has run out. It takes each metric's oldest first
// and stops at one that must stay, so its cost does not grow with the number that are kept.
func (a *Aggregator) expireResults(ctx context.Context, snapshot coreSnapshot) error {
	if a.options.Retention == 0 {
		return nil
	}
	// The wildcard reaches the metrics that the manifest no longer lists.
	for _, metric := range append(snapshot.control.Manifest.Metrics(), "*") {
		for _, filter := range []string{bus.HistogramKey(metric, "*"), bus.FinalKey(metric, "*")} {
			if err := a.expireOldest(ctx, snapshot, filter); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Aggregator) expireOldest(ctx context.Context, snapshot coreSnapshot, filter string) error {
	cutoff := snapshot.control.Time.Add(-a.options.Retention)
	for after := uint64(0); ; {
		oldest, err := a.results.PeekNext(ctx, filter, after)
		if errors.Is(err, bus.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		after = oldest.Revision
		metricWindow, ok := bus.ParseMetricWindow(oldest.Key)
		if ok && metricWindow.EndTime().Before(cutoff) && snapshot.over(metricWindow) {
			if err := a.removeResult(ctx, oldest.Key, oldest.Revision); err != nil {
				return err
			}
		} else if oldest.Time.After(cutoff) {
			// One that was written earlier, such as a window closed early, must not hold up the rest.
			return nil
		}
	}
}

func (a *Aggregator) removeResult(ctx context.Context, key string, revision uint64) error {
	return errors.Join(a.results.Remove(ctx, key, revision), a.results.RemoveChunks(ctx, key, revision))
}
