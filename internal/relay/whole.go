package relay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"math/rand/v2"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/relay/stash"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
)

const (
	// batchBytes keeps a batch within one message, even on a shelf.
	batchBytes = bus.InlineLimit - 1024
	// batchesInFlight is how many are published before their acks are awaited.
	batchesInFlight = 16
)

// goesWhole reports whether a pool must be shuffled as one, though it does not fit in memory.
func (p pool) goesWhole() bool {
	return p.Metric.Release == config.ReleaseFinal && p.waiting > uint64(p.portion())
}

// wholePool is all of a closed pool's well-formed and timely reports.
type wholePool struct {
	pool
	extent
	reports  *stash.Tape
	digest   hash.Hash
	rejected map[report.Reason]uint64
}

// forwardWhole shuffles a local metric's whole window as one pool. Crashes leave what they leave
// in [Relay.forwardIfRipe].
func (r *Relay) forwardWhole(ctx context.Context, pool pool, edge bus.StreamState) error {
	return r.withWhole(ctx, pool, edge, func(ctx context.Context, whole wholePool) (bool, error) {
		random, read := privacy.NewRand().Rand, whole.reports.Len()
		// Only an exact copy is dropped: the relay cannot tell a spoilt one from the real one.
		distinct, err := stash.Distinct(ctx, whole.reports, random, func(sealed []byte) []byte { return sealed })
		if err != nil {
			return false, err
		}
		defer distinct.Close()
		if err := sendShuffled(ctx, r.core, pool.Shape, distinct, random, r.claimedPool(distinct.Len()), pool.Check); err != nil {
			return false, err
		}
		r.meters.pools.Inc()
		r.meters.forwarded.Add(float64(distinct.Len()))
		whole.rejected[report.Duplicate] += uint64(read - distinct.Len())
		for reason, reports := range whole.rejected {
			r.meters.reject(reason, reports)
		}
		return true, nil
	})
}

// withWhole runs work on a pool under a claim that it keeps renewing, with the extent pinned. The
// reports leave the edge if work says that they are done with.
func (r *Relay) withWhole(ctx context.Context, pool pool, edge bus.StreamState, work func(context.Context, wholePool) (done bool, err error)) error {
	// A cluster may have dated a report in time and not yet stored it.
	if edge.Replicated && edge.Time.Sub(pool.deadline) < settleTime {
		return nil
	}
	// One at a time: it uses every core, and live pools must still find a free hand.
	if !r.wholeInHand.TryLock() {
		return nil
	}
	defer r.wholeInHand.Unlock()
	held, err := takeClaim(ctx, r.claims, pool.subject, edge.Time)
	if err != nil {
		return ignore(err, bus.ErrConflict)
	}
	whole := wholePool{pool: pool, reports: stash.NewTape(pool.Size), digest: sha256.New(), rejected: map[report.Reason]uint64{}}
	defer whole.reports.Close()
	through, expected := edge.Last, pool.waiting
	if held.pinned != (extent{}) {
		through, expected = held.pinned.Through, held.pinned.Messages
	}
	if err := held.during(ctx, func(ctx context.Context) error { return r.readWhole(ctx, &whole, through) }); err != nil {
		return err
	}
	if whole.Messages < expected {
		// Either another relay has finished with the extent, or this read came short.
		oldest, err := r.reports.Next(ctx, pool.subject, 0)
		if errors.Is(err, bus.ErrNotFound) || err == nil && oldest.Sequence > through {
			return held.release(ctx)
		}
		return errors.Join(errors.New("the edge gave only part of a pool"), err)
	}
	if err := held.pin(ctx, whole.extent); err != nil {
		return ignore(err, bus.ErrConflict)
	}
	var done bool
	err = held.during(ctx, func(ctx context.Context) (err error) {
		done, err = work(ctx, whole)
		return err
	})
	if err != nil || !done {
		return err
	}
	if err := r.reports.Purge(ctx, pool.subject, whole.Through); err != nil {
		return err
	}
	return held.release(ctx)
}

func (r *Relay) readWhole(ctx context.Context, whole *wholePool, through uint64) error {
	var failure error
	err := r.reports.Scan(ctx, bus.Range{Filter: whole.subject, Through: through}, func(message bus.Message) bool {
		whole.extend(message)
		_, _, err := whole.check(message)
		if reason, rejected := errors.AsType[report.Reason](err); rejected {
			whole.rejected[reason]++
			return true
		}
		whole.digest.Write(message.Data)
		failure = whole.reports.Append(message.Data)
		return failure == nil
	})
	return errors.Join(err, failure)
}

// sendShuffled puts records through the Stash Shuffle, and sends them to the core by shard.
func sendShuffled(ctx context.Context, core *bus.Conn, shape *report.Shape, records stash.Records, random *rand.Rand, claimedPool int,
	check func([]byte) (report.ID, int, error),
) error {
	var messages []*nats.Msg
	store := func(atLeast int) error {
		if len(messages) < atLeast {
			return nil
		}
		if err := core.Store(ctx, messages); err != nil {
			return fmt.Errorf("the core did not take the batches: %w", err)
		}
		messages = nil
		return nil
	}
	shards := make([]batcher, shape.Metric.Shards)
	for index := range shards {
		shards[index] = batcher{pool: claimedPool, send: func(data []byte) error {
			messages = append(messages, &nats.Msg{Subject: shardSubject(shape, index), Data: data})
			return store(batchesInFlight)
		}}
	}
	err := stash.Shuffle(ctx, records, random, func(record []byte) error {
		_, index, err := check(record)
		if err != nil {
			return err
		}
		return shards[index].add(record)
	})
	for index := 0; index < len(shards) && err == nil; index++ {
		err = shards[index].flush()
	}
	if err != nil {
		return err
	}
	return store(1)
}

func shardSubject(shape *report.Shape, index int) string {
	return bus.Shard{Metric: shape.Metric.Name, Version: shape.Version, Window: shape.Window, Index: index}.Subject()
}

// batcher packs records into batch messages as they come.
type batcher struct {
	pool    int
	send    func(message []byte) error
	records [][]byte
}

func (b *batcher) add(record []byte) error {
	b.records = append(b.records, append([]byte(nil), record...))
	if (len(b.records)+1)*len(record) <= batchBytes {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() error {
	for _, message := range (bus.Batch{Pool: b.pool, Reports: b.records}).Encode() {
		if err := b.send(message); err != nil {
			return err
		}
	}
	b.records = b.records[:0]
	return nil
}
