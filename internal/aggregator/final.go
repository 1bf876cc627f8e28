package aggregator

import (
	"context"
	"errors"
	"slices"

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
		if err := a.store.Drop(ctx, window.shards()...); err != nil {
			return err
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
	causes := a.knownDamage(metricWindow, snapshot)
	var parts []analysis.Part
	for _, window := range windows {
		expected := snapshot.inventory[inventoryKey(window.shards()[0])]
		coreDamaged := expected.Lost > 0 || a.affects(snapshot.batches.Losses, metricWindow)
		part, err := a.counterFor(window).finalPart(ctx, snapshot.batches, coreDamaged)
		if err != nil {
			return storedTally{}, err
		}
		if part.batches < expected.Present+expected.Lost {
			causes = append(causes, "some batches can be read neither from the core nor from the sketch store")
		}
		if part.withheld {
			causes = append(causes, "a shuffler withheld a crowd's reports after damage")
		}
		parts = append(parts, part.Part)
	}
	live, err := a.freezeLive(ctx, metricWindow)
	if err != nil {
		return storedTally{}, err
	}
	if slices.ContainsFunc(parts, func(part analysis.Part) bool { return part.Reports < partOf(live, part.Version).Reports }) {
		causes = append(causes, "a live update had more reports")
	}

	final := emptyTally(metricWindow, true)
	final.Parts, final.Incomplete = publishable(parts, live), len(causes) > 0
	if len(final.Parts) == 0 {
		// The window is too small, so the tally names the newest version and has no count.
		final.Parts = []analysis.Part{{Version: windows[len(windows)-1].version}}
	}
	a.limitClaims(&final, a.affects(snapshot.resultLosses, metricWindow))
	// Batches also go missing when another worker finishes the window, but then this write fails.
	stored, err := a.writeTally(ctx, bus.FinalKey(metricWindow.Metric, metricWindow.Period()), 0, final)
	if err != nil {
		return storedTally{}, err
	}
	a.meters.finals.Inc()
	withWindow(a.log.Info(), metricWindow).Msg("a window is final")
	if final.Incomplete {
		withWindow(a.log.Error(), metricWindow).Strs("causes", causes).
			Msg("reports may have been lost, so the window's final result is marked incomplete; check the disks of the NATS servers")
	}
	return stored, nil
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
