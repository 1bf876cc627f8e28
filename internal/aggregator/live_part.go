package aggregator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
)

// errBehind says that a sketch cannot be published until more batches have been merged or replayed.
var errBehind = errors.New("the sketch is behind the core")

// nextPart returns a window's counts without its reserve, if they include the published part and
// at least min_batch more reports. Otherwise it returns the published part.
func (p *livePublisher) nextPart(ctx context.Context, window versionWindow, published analysis.Part, written time.Time, damage coreDamage) (analysis.Part, error) {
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

	part, merged, err := window.sum(func(shard bus.Shard) (store.Sketch, error) { return p.store.Read(ctx, shard, store.Counters) })
	if err != nil {
		return analysis.Part{}, err
	}
	grown := window.grownGroups(part, published)
	if len(grown) == 0 {
		return published, nil
	}
	current, err := p.checkpoint(ctx, window)
	if err != nil {
		return analysis.Part{}, err
	}
	var earlier analysis.Checkpoint
	if published.Checkpoint != nil {
		earlier = *published.Checkpoint
		first, err := p.batches.Next(ctx, window.subjects(), 0)
		if err != nil {
			return analysis.Part{}, err
		}
		// A restore has renumbered the batches, so the sketch must have all of them to be sure to include the last update.
		if first.Sequence > earlier.Through {
			earlier.Through, earlier.Batches = current.Through, current.Batches
		}
	} else if published.Reports > 0 {
		// An earlier release published all that it had, so the reserve must come from later batches.
		earlier = current
		earlier.ReserveAfter = written
	}
	// Analysts may have an update that the core has lost. A new reserve frees the old one,
	// which that update lacked, so the two differ by at least min_batch reports.
	earlier.ReserveAfter = slices.MaxFunc([]time.Time{earlier.ReserveAfter, damage.batches, damage.results}, time.Time.Compare)
	if !covers(merged, earlier) {
		return analysis.Part{}, errBehind
	}
	if err := p.waitForMerging(window, covers(merged, current)); err != nil {
		return analysis.Part{}, err
	}

	reserved, err := p.reserveOf(ctx, reserveKey{window, earlier.ReserveAfter.UTC()}, grown)
	if err != nil {
		return analysis.Part{}, err
	}
	if len(missing(reserved.sequences, merged)) > 0 {
		return analysis.Part{}, errBehind
	}
	grown = slices.DeleteFunc(grown, reserved.lacks)
	if len(grown) == 0 {
		return published, nil
	}
	reserved.subtractFrom(&part)
	window.updateOnly(grown, &part, published)
	current.ReserveAfter = earlier.ReserveAfter
	part.Checkpoint = &current
	return part, nil
}

// checkpoint counts a window's batches on the core. NATS does not say which batches it counted,
// so the count is repeated until none arrives meanwhile.
func (p *livePublisher) checkpoint(ctx context.Context, window versionWindow) (analysis.Checkpoint, error) {
	subjects := window.subjects()
	for range 8 {
		newest, err := p.batches.Last(ctx, subjects)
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

// waitForMerging returns errBehind for up to shortestPause while workers merge the batches on the core.
// An update that showed only part of a pool could leave too few reports for another.
func (p *livePublisher) waitForMerging(window versionWindow, caughtUp bool) error {
	since, waiting := p.behindSince[window]
	if caughtUp || waiting && time.Since(since) >= shortestPause {
		delete(p.behindSince, window)
		return nil
	}
	p.behindSince[window] = cmp.Or(since, time.Now())
	return errBehind
}
