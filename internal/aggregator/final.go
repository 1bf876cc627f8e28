package aggregator

import (
	"context"
	"errors"
	"slices"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams/histogram"
)

// finish makes a span final and frees what it held. Every step can be repeated, by several
// workers at once. The batches go last, since they are what brings a sweep here again.
func (a *Aggregator) finish(ctx context.Context, span bus.MetricWindow, seen overview) error {
	windows := windowsOf(seen.orders.Manifest, span)
	if len(windows) == 0 {
		return nil
	}
	key := bus.FinalKey(span.Metric, span.Period())
	final, err := a.readTally(ctx, key)
	if err == nil && final.revision == 0 {
		if final, err = a.storeFinal(ctx, span, windows, seen); err != nil {
			// Whatever went wrong does not matter if another worker got there first.
			if theirs, _ := a.readTally(ctx, key); theirs.revision != 0 {
				final, err = theirs, nil
			}
		}
	}
	if err != nil {
		return err
	}
	latest, err := a.readAnnouncement(ctx, span)
	if err != nil {
		return err
	}
	if err := a.announce(ctx, span, final, latest); err != nil {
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
		if err := a.batches.Purge(ctx, bus.WindowSubjects(window.version, window.window), seen.batches.Last); err != nil {
			return err
		}
	}
	return nil
}

// storeFinal seals a span, checks it against the core, and stores it by a create-only write.
func (a *Aggregator) storeFinal(ctx context.Context, span bus.MetricWindow, windows []versionWindow, seen overview) (storedTally, error) {
	if err := a.batches.Confirm(ctx, seen.batches); err != nil {
		return storedTally{}, err
	}
	parts, incomplete, err := a.sealSpan(ctx, span, windows, seen)
	if err != nil {
		return storedTally{}, err
	}
	published, err := a.freezeLive(ctx, span)
	if err != nil {
		return storedTally{}, err
	}

	final := emptyTally(span, true)
	final.Parts, final.Incomplete = publishable(parts, published), incomplete
	for i := range final.Parts {
		final.Parts[i].Apart = a.options.Apart
		if incomplete {
			// What was lost may have been published, so the smallest difference is unknown.
			final.Parts[i].SmallestStep = 0
		}
	}
	if len(final.Parts) == 0 {
		// Too small: the record names the metric's newest version, and holds no count.
		final.Parts = []histogram.Part{{Version: windows[len(windows)-1].version}}
	}
	stored, err := a.writeTally(ctx, bus.FinalKey(span.Metric, span.Period()), 0, final)
	if err == nil {
		a.meters.finals.Inc()
		a.log.Info().Str("metric", span.Metric).Time("window", span.StartTime()).Msg("a window is final")
	}
	return stored, err
}

// freezeLive stops live updates of a span, and returns the counts of the last one.
func (a *Aggregator) freezeLive(ctx context.Context, span bus.MetricWindow) (histogram.Tally, error) {
	key := bus.LiveKey(span.Metric, span.Period())
	for {
		last, err := a.readTally(ctx, key)
		if err != nil || last.Final {
			return last.Tally, err
		}
		frozen := emptyTally(span, true)
		frozen.Parts = slices.Clone(last.Parts)
		for i, part := range frozen.Parts {
			// Only a part that held nothing back may have to stand in for the final one.
			if part.Checkpoint != nil {
				frozen.Parts[i].Counters = nil
			}
		}
		if _, err = a.writeTally(ctx, key, last.revision, frozen); err == nil {
			return frozen, a.results.RemoveChunks(ctx, key, last.revision)
		}
		if !errors.Is(err, bus.ErrConflict) {
			return histogram.Tally{}, err
		}
	}
}
