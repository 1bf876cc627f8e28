package aggregator

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
)

// finish makes a window final and deletes its sketches and batches. Several workers may repeat any
// step at once. The batches go last, because while they remain the next sweep tries again.
func (a *Aggregator) finish(ctx context.Context, metricWindow bus.MetricWindow, snapshot coreSnapshot) error {
	windows := versionWindows(snapshot.control.Manifest, metricWindow)
	if len(windows) == 0 {
		return nil
	}
	key := bus.FinalKey(metricWindow.Metric, metricWindow.Period())
	final, err := a.readTally(ctx, key)
	if err == nil && final.revision == 0 {
		final, err = a.storeFinal(ctx, metricWindow, windows, snapshot)
		if err != nil {
			// The failure does not matter if another worker has stored the result.
			if theirs, _ := a.readTally(ctx, key); theirs.revision != 0 {
				final, err = theirs, nil
			}
		}
	}
	if err != nil {
		return err
	}
	if err := a.publish(ctx, metricWindow, final); err != nil {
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
		if err := a.batches.Purge(ctx, window.subjects(), snapshot.batches.Last); err != nil {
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
		// The window is too small, so the tally names the newest version and has no count.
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

// freezeWindow returns the final counts of each version in a window, and whether reports that were
// acknowledged may be missing from them.
func (a *Aggregator) freezeWindow(ctx context.Context, metricWindow bus.MetricWindow, windows []versionWindow, snapshot coreSnapshot, resultsLost bool) (parts []analysis.Part, incomplete bool, err error) {
	live, err := a.readTally(ctx, bus.LiveKey(metricWindow.Metric, metricWindow.Period()))
	if err != nil {
		return nil, false, err
	}
	coreDamaged := a.affects(snapshot.batches.Losses, metricWindow)
	var causes []string
	if coreDamaged {
		causes = append(causes, "the core's stream of batches was damaged")
	}
	if slices.ContainsFunc(snapshot.watermarks, func(mark bus.Watermark) bool { return a.affects(mark.Losses, metricWindow) }) {
		causes = append(causes, "the edge's stream of reports was damaged")
	}
	for _, window := range windows {
		expected := snapshot.inventory[inventoryKey(window.shards()[0])]
		part, batches, err := a.counterFor(window).finalPart(ctx, snapshot.batches, coreDamaged || expected.Lost > 0)
		if err != nil {
			return nil, false, err
		}
		if batches < expected.Present+expected.Lost {
			causes = append(causes, "some batches can be read neither from the core nor from the sketch store")
		}
		if part.Reports < partOf(live.Tally, window.version).Reports {
			causes = append(causes, "a live update had more reports")
		}
		parts = append(parts, part)
	}
	if resultsLost && snapshot.open[metricWindow] == 0 {
		causes = append(causes, "the window may have been final before the core's stream of results was damaged")
	}
	if len(causes) == 0 {
		return parts, false, nil
	}
	// Batches also go missing when another worker finishes the window.
	if final, err := a.isFinal(ctx, metricWindow); final || err != nil {
		return nil, false, cmp.Or(err, store.ErrDropped)
	}
	a.log.Error().Str("metric", metricWindow.Metric).Time("window", metricWindow.StartTime()).Strs("causes", causes).
		Msg("reports may have been lost, so the window's final result is marked incomplete; check the disks of the NATS servers")
	return parts, true, nil
}

// freezeLive stops live updates of a window, and returns the last one without its counters.
func (a *Aggregator) freezeLive(ctx context.Context, metricWindow bus.MetricWindow) (analysis.Tally, error) {
	key := bus.LiveKey(metricWindow.Metric, metricWindow.Period())
	for {
		last, err := a.readTally(ctx, key)
		if err != nil || last.Final {
			return last.Tally, err
		}
		frozen := last.Tally
		frozen.Final = true
		for i := range frozen.Parts {
			frozen.Parts[i].Counters = nil
		}
		_, err = a.writeTally(ctx, key, last.revision, frozen)
		if err == nil {
			return frozen, a.results.RemoveChunks(ctx, key, last.revision)
		}
		if !errors.Is(err, bus.ErrConflict) {
			return analysis.Tally{}, err
		}
	}
}
