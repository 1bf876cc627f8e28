package aggregator

import (
	"context"
	"errors"
	"slices"

	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
)

// finish makes a window final and frees what it held. Every step can be repeated, by several
// workers at once. The batches go last, since they are what brings a sweep here again.
func (a *Aggregator) finish(ctx context.Context, metricWindow bus.MetricWindow, snapshot coreSnapshot) error {
	windows := versionWindows(snapshot.control.Manifest, metricWindow)
	if len(windows) == 0 {
		return nil
	}
	key := bus.FinalKey(metricWindow.Metric, metricWindow.Period())
	final, err := a.readTally(ctx, key)
	if err == nil && final.revision == 0 {
		if final, err = a.storeFinal(ctx, metricWindow, windows, snapshot); err != nil {
			// Whatever went wrong does not matter if another worker got there first.
			if theirs, _ := a.readTally(ctx, key); theirs.revision != 0 {
				final, err = theirs, nil
			}
		}
	}
	if err != nil {
		return err
	}
	latest, err := a.readPublication(ctx, metricWindow)
	if err != nil {
		return err
	}
	if err := a.publish(ctx, metricWindow, final, latest); err != nil {
		return err
	}
	for _, window := range windows {
		for _, shard := range window.shards() {
			if err := a.store.Drop(ctx, shard); err != nil {
				return err
			}
		}
	}
	for _, window := range windows {
		if err := a.batches.Purge(ctx, bus.WindowSubjects(window.version, window.window), snapshot.batches.Last); err != nil {
			return err
		}
	}
	return nil
}

// storeFinal freezes a window, checks it against the core, and stores it by a create-only write.
func (a *Aggregator) storeFinal(ctx context.Context, metricWindow bus.MetricWindow, windows []versionWindow, snapshot coreSnapshot) (storedTally, error) {
	if err := a.batches.Confirm(ctx, snapshot.batches); err != nil {
		return storedTally{}, err
	}
	resultsLost, err := a.hasLoss(ctx, a.results.Stream, metricWindow)
	if err != nil {
		return storedTally{}, err
	}
	parts, incomplete, err := a.freezeWindow(ctx, metricWindow, windows, snapshot, resultsLost)
	if err != nil {
		return storedTally{}, err
	}
	published, err := a.freezeLive(ctx, metricWindow)
	if err != nil {
		return storedTally{}, err
	}

	final := emptyTally(metricWindow, true)
	final.Parts, final.Incomplete = publishable(parts, published), incomplete
	if len(final.Parts) == 0 {
		// Too small: the record names the metric's newest version, and holds no count.
		final.Parts = []analysis.Part{{Version: windows[len(windows)-1].version}}
	}
	a.limitClaims(&final, resultsLost)
	stored, err := a.writeTally(ctx, bus.FinalKey(metricWindow.Metric, metricWindow.Period()), 0, final)
	if err == nil {
		a.meters.finals.Inc()
		a.log.Info().Str("metric", metricWindow.Metric).Time("window", metricWindow.StartTime()).Msg("a window is final")
	}
	return stored, err
}

// freezeLive stops live updates of a window, and returns the counts of the last one.
func (a *Aggregator) freezeLive(ctx context.Context, metricWindow bus.MetricWindow) (analysis.Tally, error) {
	key := bus.LiveKey(metricWindow.Metric, metricWindow.Period())
	for {
		last, err := a.readTally(ctx, key)
		if err != nil || last.Final {
			return last.Tally, err
		}
		frozen := emptyTally(metricWindow, true)
		frozen.Parts = slices.Clone(last.Parts)
		for i := range frozen.Parts {
			frozen.Parts[i].Counters = nil
		}
		if _, err = a.writeTally(ctx, key, last.revision, frozen); err == nil {
			return frozen, a.results.RemoveChunks(ctx, key, last.revision)
		}
		if !errors.Is(err, bus.ErrConflict) {
			return analysis.Tally{}, err
		}
	}
}
