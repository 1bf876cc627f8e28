package aggregator

import (
	"cmp"
	"context"
	"slices"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
)

// freezeWindow returns the final counts of each of a window's windows, and whether reports that were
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
		part, batches, err := a.finalPart(ctx, window, snapshot.batches, coreDamaged || expected.Lost > 0)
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

// finalPart returns a window's counts, and the number of batches in them.
func (a *Aggregator) finalPart(ctx context.Context, window versionWindow, state bus.StreamState, coreDamaged bool) (part analysis.Part, batches uint64, err error) {
	if window.version.Crowd != nil {
		return a.analyze(ctx, window, state)
	}
	metricWindow := bus.MetricWindowOf(window.version, window.window)
	part, err = window.sum(func(shard bus.Shard) (store.Sketch, error) {
		sketch, err := a.freezeShard(ctx, metricWindow, shard, state, coreDamaged)
		batches += uint64(len(sketch.Sequences))
		return sketch, err
	})
	return part, batches, err
}

// freezeShard freezes a shard and returns it with every batch that the core can read. The
// counters and the sequences come from one atomic read, so a store that fails over or is
// emptied at any moment cannot pass the check with reports missing.
func (a *Aggregator) freezeShard(ctx context.Context, metricWindow bus.MetricWindow, shard bus.Shard, state bus.StreamState, coreDamaged bool) (store.Sketch, error) {
	onCore, err := a.sequencesOnCore(ctx, shard, state)
	if err != nil {
		return store.Sketch{}, err
	}
	sketch, err := a.readSketch(ctx, metricWindow, shard, store.Freeze)
	if err != nil {
		return store.Sketch{}, err
	}
	due := missing(onCore, sketch.Sequences)
	// A core that loses its newest batches gives their sequences out again. The store then
	// seems to have batches that it has never seen, so all are replayed, and the ids decide.
	if coreDamaged || len(missing(sketch.Sequences, onCore)) > 0 {
		due = onCore
	}
	if len(due) == 0 {
		return sketch, nil
	}
	unreadable, err := a.replay(ctx, due, a.store, true)
	if err != nil {
		return store.Sketch{}, err
	}
	sketch, err = a.readSketch(ctx, metricWindow, shard, store.Freeze)
	if err != nil || len(missing(missing(onCore, unreadable), sketch.Sequences)) == 0 {
		return sketch, err
	}

	a.log.Warn().Str("metric", metricWindow.Metric).Msg("the sketch store keeps losing data, so this worker sums a shard itself; " +
		"give Redis more memory, and set its maxmemory-policy to noeviction")
	memory := store.NewMemory()
	_, err = a.replay(ctx, onCore, memory, true)
	return memory.Sketch(), err
}
