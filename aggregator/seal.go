package aggregator

import (
	"context"
	"errors"

	"github.com/hushgram/hushgram/aggregator/internal/store"
	"github.com/hushgram/hushgram/streams/bus"
	"github.com/hushgram/hushgram/streams/histogram"
)

func (a *Aggregator) finalPart(ctx context.Context, window versionWindow, batches bus.Census) (histogram.Part, error) {
	if window.version.Crowd != nil {
		return a.analyze(ctx, window, batches)
	}
	return window.sum(func(shard bus.Shard) (store.Sketch, error) { return a.sealComplete(ctx, shard, batches) })
}

// sealComplete seals a shard and returns it once it holds every batch that the core has. The
// counters and the sequences come from one atomic read, so a store that fails over or is
// emptied at any moment cannot pass the check with reports missing.
func (a *Aggregator) sealComplete(ctx context.Context, shard bus.Shard, batches bus.Census) (store.Sketch, error) {
	held, err := a.sequencesOnCore(ctx, shard, batches)
	if err != nil {
		return store.Sketch{}, err
	}
	for range 3 {
		sketch, err := a.store.Read(ctx, shard, store.Seal)
		if err != nil {
			return store.Sketch{}, err
		}
		lost := missing(held, sketch.Sequences)
		if len(lost) == 0 {
			return sketch, nil
		}
		if err := a.replay(ctx, lost, true); err != nil {
			return store.Sketch{}, err
		}
	}
	return store.Sketch{}, errors.New("the store keeps losing replayed batches")
}
