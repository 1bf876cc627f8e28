package relay

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"math/rand/v2"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/relay/stash"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
)

const (
	// batchBytes keeps a batch within one message, even when it is stored as a document.
	batchBytes = bus.InlineLimit - 1024
	// batchesInFlight is how many are published before their acks are awaited.
	batchesInFlight = 16
)

// wholePool is all of a closed pool's well-formed and timely reports.
type wholePool struct {
	pool
	extent
	reports  *stash.Tape
	digest   hash.Hash
	rejected map[report.Reason]uint64
}

// forwardOnDisk shuffles a local metric's whole window through scratch files. It recovers from
// a crash in the same way as [Relay.forwardInMemory].
func (r *Relay) forwardOnDisk(ctx context.Context, pool pool, edge bus.StreamState) error {
	return r.withWholePool(ctx, pool, edge, func(ctx context.Context, whole wholePool) (bool, error) {
		random, read := privacy.NewRand().Rand, whole.reports.Len()
		// Only an exact copy is dropped: the relay cannot tell a corrupted copy from the original.
		distinct, err := stash.Distinct(ctx, whole.reports, random, func(sealed []byte) []byte { return sealed })
		if err != nil {
			return false, err
		}
		defer distinct.Close()
		if err := sendShuffled(ctx, r.storeBatches, pool.Shape, distinct, random, r.claimedPool(distinct.Len()), pool.Check); err != nil {
			return false, err
		}
		whole.rejected[report.Duplicate] += uint64(read - distinct.Len())
		r.meters.countPool(distinct.Len(), whole.rejected)
		return true, nil
	})
}

// withWholePool claims a closed pool, reads all of it, pins that extent and calls work. If work
// returns true, the reports are purged from the edge.
func (r *Relay) withWholePool(ctx context.Context, pool pool, edge bus.StreamState, work func(context.Context, wholePool) (done bool, err error)) error {
	// A cluster may have timestamped a report in time and not yet stored it.
	if edge.Replicated && edge.Time.Sub(pool.deadline) < bus.SettleTime {
		return nil
	}
	// Only one runs at a time, because it uses every core and live pools must not starve.
	if !r.wholePoolLock.TryLock() {
		return nil
	}
	defer r.wholePoolLock.Unlock()
	claim, err := takeClaim(ctx, r.claims, pool.subject, edge.Time)
	if err != nil {
		return ignore(err, bus.ErrConflict)
	}
	whole := wholePool{pool: pool, reports: stash.NewTape(pool.Size), digest: sha256.New(), rejected: map[report.Reason]uint64{}}
	defer whole.reports.Close()
	through, expected := edge.Last, pool.messages
	if claim.pinned != (extent{}) {
		through, expected = claim.pinned.Through, claim.pinned.Messages
	}
	if err := claim.during(ctx, func(ctx context.Context) error { return r.readWhole(ctx, &whole, through) }); err != nil {
		return err
	}
	if whole.Messages < expected {
		// Either another relay has finished with the extent, or this read was incomplete.
		oldest, err := r.reports.Next(ctx, pool.filter, 0)
		if errors.Is(err, bus.ErrNotFound) || err == nil && oldest.Sequence > through {
			return claim.release(ctx)
		}
		return errors.Join(errors.New("the edge gave only part of a pool"), err)
	}
	if err := claim.pin(ctx, whole.extent); err != nil {
		return ignore(err, bus.ErrConflict)
	}
	var done bool
	err = claim.during(ctx, func(ctx context.Context) (err error) {
		done, err = work(ctx, whole)
		return err
	})
	if err != nil || !done {
		return err
	}
	if err := r.reports.Purge(ctx, pool.filter, whole.Through); err != nil {
		return err
	}
	return claim.release(ctx)
}

func (r *Relay) readWhole(ctx context.Context, whole *wholePool, through uint64) error {
	var failure error
	err := r.reports.Scan(ctx, bus.Range{Filter: whole.filter, Through: through}, func(bundle bus.Message) bool {
		whole.extend(bundle)
		failure = whole.unpack(bundle, whole.rejected, func(sealed []byte) error {
			whole.digest.Write(sealed)
			return whole.reports.Append(sealed)
		})
		return failure == nil
	})
	return errors.Join(err, failure)
}

// sendShuffled puts records through the Stash Shuffle, and sends them to the core by shard.
func sendShuffled(ctx context.Context, sink batchSink, shape *report.Shape, records stash.Records, random *rand.Rand, claimedPool int,
	check func([]byte) (report.ID, int, error),
) error {
	var messages []*nats.Msg
	store := func(atLeast int) error {
		if len(messages) < atLeast {
			return nil
		}
		err := sink(ctx, messages)
		messages = nil
		return err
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
