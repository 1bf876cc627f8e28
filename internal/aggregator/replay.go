package aggregator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
)

// audit replays a live window if the store has certainly lost some of its batches: a shard has
// fewer than the core, by more than all that workers have yet to finish.
func (a *Aggregator) audit(ctx context.Context, metricWindow bus.MetricWindow, snapshot coreSnapshot) error {
	for _, window := range versionWindows(snapshot.control.Manifest, metricWindow) {
		if window.version.Crowd != nil {
			continue
		}
		shards := window.shards()
		progress, err := a.store.Progress(ctx, shards)
		if a.health.record(reachingStore, err) != nil {
			return err
		}
		var lacking []bus.Shard
		for i, shard := range shards {
			if uint64(progress[i].Batches)+snapshot.backlog < snapshot.batches.Counts[shard.Subject()] {
				lacking = append(lacking, shard)
			}
		}
		for _, shard := range lacking {
			onCore, err := a.sequencesOnCore(ctx, shard, snapshot.batches)
			if err != nil {
				return err
			}
			sketch, err := a.readSketch(ctx, metricWindow, shard, store.Sequences)
			if err == nil {
				_, err = a.replay(ctx, missing(onCore, sketch.Sequences), a.store, false)
			}
			if err != nil && !errors.Is(err, store.ErrDropped) && !errors.Is(err, store.ErrFrozen) {
				return err
			}
		}
	}
	return nil
}

// readSketch reads a shard, and gives store.ErrDropped only if its window is final. A shard is
// dropped after its result is stored, so a tombstone with no result means that the core was restored.
func (a *Aggregator) readSketch(ctx context.Context, metricWindow bus.MetricWindow, shard bus.Shard, mode store.Mode) (store.Sketch, error) {
	sketch, err := a.store.Read(ctx, shard, mode)
	if !errors.Is(err, store.ErrDropped) {
		return sketch, err
	}
	if final, err := a.isFinal(ctx, metricWindow); final || err != nil {
		return store.Sketch{}, cmp.Or(err, store.ErrDropped)
	}
	if err := a.store.Reopen(ctx, shard); err != nil {
		return store.Sketch{}, err
	}
	return a.store.Read(ctx, shard, mode)
}

func (a *Aggregator) isFinal(ctx context.Context, metricWindow bus.MetricWindow) (bool, error) {
	_, err := a.results.Peek(ctx, bus.FinalKey(metricWindow.Metric, metricWindow.Period()))
	if errors.Is(err, bus.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// sequencesOnCore lists a shard's batches. It lists fewer than the snapshot counted only if the
// stream's leader cannot read the rest.
func (a *Aggregator) sequencesOnCore(ctx context.Context, shard bus.Shard, state bus.StreamState) ([]uint64, error) {
	counted := state.Counts[shard.Subject()]
	if counted == 0 && !state.Paged {
		return nil, nil
	}
	var sequences []uint64
	err := a.batches.Scan(ctx, bus.Range{Filter: shard.Subject(), Through: bus.AnyRevision, NoData: true}, func(message bus.Message) bool {
		sequences = append(sequences, message.Sequence)
		return true
	})
	if err == nil && uint64(len(sequences)) >= counted {
		return sequences, nil
	}
	// The scan may have met a replica that lags, or a damaged file. Only the leader answers these requests.
	sequences = nil
	for after := uint64(0); ; {
		next, err := a.fetchBatch(ctx, func() (bus.Message, error) { return a.batches.Next(ctx, shard.Subject(), after) })
		if errors.Is(err, bus.ErrNotFound) {
			return sequences, nil
		}
		if err != nil {
			return nil, err
		}
		sequences, after = append(sequences, next.Sequence), next.Sequence
	}
}

func (a *Aggregator) batchAt(ctx context.Context, sequence uint64) (bus.Message, error) {
	return a.fetchBatch(ctx, func() (bus.Message, error) { return a.batches.At(ctx, sequence) })
}

// fetchBatch believes that a batch is not there only if a working server says so again. NATS
// gives that answer for any failure to read, such as one while it shuts down.
func (a *Aggregator) fetchBatch(ctx context.Context, fetch func() (bus.Message, error)) (bus.Message, error) {
	message, err := fetch()
	if !errors.Is(err, bus.ErrNotFound) {
		return message, err
	}
	if _, err := a.batches.State(ctx, ""); err != nil {
		return bus.Message{}, err
	}
	return fetch()
}

func missing(onCore, committed []uint64) []uint64 {
	slices.Sort(committed)
	return slices.DeleteFunc(slices.Clone(onCore), func(sequence uint64) bool {
		_, found := slices.BinarySearch(committed, sequence)
		return found
	})
}

// replay merges batches again from the core, and returns those that the core cannot read.
func (a *Aggregator) replay(ctx context.Context, sequences []uint64, into store.Committer, frozen bool) (unreadable []uint64, err error) {
	var mu sync.Mutex
	replaying, ctx := errgroup.WithContext(ctx)
	replaying.SetLimit(runtime.GOMAXPROCS(0))
	for _, sequence := range sequences {
		replaying.Go(func() error {
			message, err := a.batchAt(ctx, sequence)
			if errors.Is(err, bus.ErrNotFound) {
				mu.Lock()
				defer mu.Unlock()
				unreadable = append(unreadable, sequence)
				return nil
			}
			if err != nil {
				return fmt.Errorf("replay a batch: %w", err)
			}
			a.meters.replayed.Inc()
			// A batch that meets a loss in the store stays missing, and the next check finds that.
			if err := a.merge(ctx, message, into, frozen); !errors.Is(err, store.ErrChanged) {
				return err
			}
			return nil
		})
	}
	err = replaying.Wait()
	return unreadable, err
}
