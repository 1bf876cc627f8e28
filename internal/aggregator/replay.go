package aggregator

import (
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

// sequencesOnCore lists a shard's batches. It lists fewer than the snapshot counted only if the
// stream's leader cannot read the rest.
func (a *Aggregator) sequencesOnCore(ctx context.Context, shard bus.Shard, state bus.StreamState) ([]uint64, error) {
	return a.sequenceLister(ctx, shard.Subject(), state)(shard)
}

// sequenceLister is [Aggregator.sequencesOnCore] for all the shards that match a filter. They share one scan,
// because starting a scan costs far more than listing a small shard.
func (a *Aggregator) sequenceLister(ctx context.Context, filter string, state bus.StreamState) func(bus.Shard) ([]uint64, error) {
	scan := sync.OnceValues(func() (map[string][]uint64, error) {
		found := map[string][]uint64{}
		return found, a.batches.Scan(ctx, bus.Range{Filter: filter, Through: bus.AnyRevision, NoData: true}, func(message bus.Message) bool {
			found[message.Subject] = append(found[message.Subject], message.Sequence)
			return true
		})
	})
	return func(shard bus.Shard) ([]uint64, error) {
		subject := shard.Subject()
		if state.Counts[subject] == 0 && !state.Paged {
			return nil, nil
		}
		if found, err := scan(); err == nil && uint64(len(found[subject])) >= state.Counts[subject] {
			return found[subject], nil
		}
		return a.sequencesFromLeader(ctx, shard)
	}
}

// sequencesFromLeader is for when a scan has met a replica that lags, or a damaged file. Only the leader answers these requests.
func (a *Aggregator) sequencesFromLeader(ctx context.Context, shard bus.Shard) ([]uint64, error) {
	var sequences []uint64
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

// fetchBatch returns bus.ErrNotFound only if a working server gives that answer twice, because
// NATS also gives it for any failure to read, such as while it shuts down.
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

// missing returns the sequences of onCore that are not in committed, which it sorts.
func missing(onCore, committed []uint64) []uint64 {
	slices.Sort(committed)
	return slices.DeleteFunc(slices.Clone(onCore), func(sequence uint64) bool {
		_, found := slices.BinarySearch(committed, sequence)
		return found
	})
}

// readBatches passes each of the batches to use, and returns those that the core cannot read.
func (a *Aggregator) readBatches(ctx context.Context, sequences []uint64, concurrency int, use func(bus.Message) error) (unreadable []uint64, err error) {
	var mu sync.Mutex
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(concurrency)
	for _, sequence := range sequences {
		reading.Go(func() error {
			message, err := a.fetchBatch(ctx, func() (bus.Message, error) { return a.batches.At(ctx, sequence) })
			if errors.Is(err, bus.ErrNotFound) {
				mu.Lock()
				defer mu.Unlock()
				unreadable = append(unreadable, sequence)
				return nil
			}
			if err != nil {
				return fmt.Errorf("read a batch again: %w", err)
			}
			return use(message)
		})
	}
	err = reading.Wait()
	return unreadable, err
}

// replay merges batches again from the core, and returns those that the core cannot read.
func (a *Aggregator) replay(ctx context.Context, sequences []uint64, into store.Committer, frozen bool) (unreadable []uint64, err error) {
	return a.readBatches(ctx, sequences, runtime.GOMAXPROCS(0), func(message bus.Message) error {
		a.meters.replayed.Inc()
		err := a.merge(ctx, message, into, frozen)
		if errors.Is(err, store.ErrChanged) {
			return nil // The store lost data meanwhile. The next check finds that this batch is still missing.
		}
		return err
	})
}
