package aggregator

import (
	"context"
	"errors"
	"time"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
)

// errBehind says that a sketch cannot be published until more batches have been merged or replayed.
var errBehind = errors.New("the sketch is behind the core")

// grownPart returns a window's sketch without its reserve, if that holds the published part and
// min_batch more reports. Otherwise it returns the published part.
func (p *livePublisher) grownPart(ctx context.Context, window versionWindow, published analysis.Part, written time.Time) (analysis.Part, error) {
	enough := published.Reports + int64(window.version.MinBatch) + window.version.HeldBack()
	progress, err := p.store.Progress(ctx, window.shards())
	if err != nil {
		return analysis.Part{}, err
	}
	var reports int64
	for _, shard := range progress {
		reports += shard.Reports
	}
	if reports < enough {
		return published, nil
	}

	var merged []uint64
	part, err := window.sum(func(shard bus.Shard) (store.Sketch, error) {
		sketch, err := p.store.Read(ctx, shard, store.Counters)
		merged = append(merged, sketch.Sequences...)
		return sketch, err
	})
	if err != nil || part.Reports < enough {
		return published, err
	}
	current, err := p.checkpoint(ctx, window)
	if err != nil {
		return analysis.Part{}, err
	}
	var earlier analysis.Checkpoint
	if published.Checkpoint != nil {
		earlier = *published.Checkpoint
		first, err := p.batches.Next(ctx, bus.WindowSubjects(window.version, window.window), 0)
		if errors.Is(err, bus.ErrNotFound) {
			return analysis.Part{}, store.ErrDropped
		}
		if err != nil {
			return analysis.Part{}, err
		}
		// A restore has renumbered the batches, so only all of them are sure to cover the last update.
		if first.Sequence > earlier.Through {
			earlier.Through, earlier.Batches = current.Through, current.Batches
		}
	} else if published.Reports > 0 {
		// An earlier release published all that it had, so the reserve must come from later batches.
		earlier = current
		earlier.ReserveAfter = written
	}
	if !covers(merged, earlier) || p.awaitsMerging(window, covers(merged, current)) {
		return analysis.Part{}, errBehind
	}

	reserved, err := p.reserveOf(ctx, reserveKey{window, earlier.ReserveAfter.UTC()})
	if err != nil {
		return analysis.Part{}, err
	}
	if len(missing(reserved.sequences, merged)) > 0 {
		return analysis.Part{}, errBehind
	}
	reserved.subtractFrom(&part)
	current.ReserveAfter = earlier.ReserveAfter
	part.Checkpoint = &current
	return follow(published, part), nil
}

// checkpoint counts a window's batches on the core. A snapshot does not say which batches it counted,
// so it is good only if none arrived meanwhile.
func (p *livePublisher) checkpoint(ctx context.Context, window versionWindow) (analysis.Checkpoint, error) {
	subjects := bus.WindowSubjects(window.version, window.window)
	for range 8 {
		newest, err := p.batches.Last(ctx, subjects)
		if errors.Is(err, bus.ErrNotFound) {
			return analysis.Checkpoint{}, store.ErrDropped
		}
		if err != nil {
			return analysis.Checkpoint{}, err
		}
		state, err := p.batches.State(ctx, subjects)
		if err != nil {
			return analysis.Checkpoint{}, err
		}
		if _, err := p.batches.Next(ctx, subjects, newest.Sequence); err == nil {
			continue
		} else if !errors.Is(err, bus.ErrNotFound) {
			return analysis.Checkpoint{}, err
		}
		counted := analysis.Checkpoint{Through: newest.Sequence}
		for _, shard := range window.shards() {
			counted.Batches += state.Counts[shard.Subject()]
		}
		return counted, nil
	}
	return analysis.Checkpoint{}, errBehind
}

// covers reports whether the merged batches include all those of a checkpoint. After the store has
// lost batches, a sketch can be larger than the last update and still lack some of its reports.
func covers(merged []uint64, checkpoint analysis.Checkpoint) bool {
	var found uint64
	for _, sequence := range merged {
		if sequence <= checkpoint.Through {
			found++
		}
	}
	return found >= checkpoint.Batches
}

// awaitsMerging gives workers a moment to finish the batches on the core. An update from the middle
// of a pool could leave its rest too small for another.
func (p *livePublisher) awaitsMerging(window versionWindow, caughtUp bool) bool {
	since, waiting := p.behindSince[window]
	if caughtUp || waiting && time.Since(since) >= shortestPause {
		delete(p.behindSince, window)
		return false
	}
	if !waiting {
		p.behindSince[window] = time.Now()
	}
	return true
}
