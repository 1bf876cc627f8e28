package relay

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/privacy"
)

// shortPoolDelay limits how often a pool is read that reaches min_batch only through duplicates and junk.
const shortPoolDelay = 2 * time.Second

// localForwarder shuffles the reports of a local metric, and sends them straight to the core.
type localForwarder struct{ *Relay }

func (localForwarder) exposesCounts() bool { return true }

func (f localForwarder) forward(ctx context.Context, pool pool, edge bus.StreamState) (time.Duration, error) {
	// A metric that is released only when final is shuffled as one pool, even if that does not fit in memory.
	if pool.Metric.Release == config.ReleaseFinal && pool.waiting > uint64(pool.shuffleSize()) {
		return 0, f.forwardOnDisk(ctx, pool, edge)
	}
	return f.forwardInMemory(ctx, pool, edge)
}

// forwardInMemory claims a pool, pins an extent of it, sends that to the core, and purges it.
//
// A crash before the pin changes nothing. After the pin, the extent is still in the stream and some of its batches
// may be in the core, so the next relay sends all of it again. After the purge, only the claim is left to remove.
func (r *Relay) forwardInMemory(ctx context.Context, pool pool, edge bus.StreamState) (time.Duration, error) {
	claim, err := takeClaim(ctx, r.claims, pool.subject, edge.Time)
	if err != nil {
		return 0, ignore(err, bus.ErrConflict)
	}

	var found gathered
	pinned := claim.pinned
	err = claim.during(ctx, func(ctx context.Context) (err error) {
		if pinned == (extent{}) {
			found, err = r.gatherNext(ctx, pool, edge.Last)
		} else {
			found, err = r.gatherAgain(ctx, pool, pinned)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	if pinned == (extent{}) {
		if !pool.closed && found.reports > 0 && found.reports < pool.Metric.MinBatch {
			return shortPoolDelay, claim.release(ctx)
		}
		if err := claim.pin(ctx, found.extent); err != nil {
			return 0, ignore(err, bus.ErrConflict)
		}
	}

	err = claim.during(ctx, func(ctx context.Context) error { return r.storeBatches(ctx, r.shuffle(pool, found)) })
	if err != nil {
		return 0, err
	}
	if err := r.reports.Purge(ctx, pool.filter, claim.pinned.Through); err != nil {
		return 0, err
	}
	r.meters.countPool(found.reports, found.rejected)
	return 0, claim.release(ctx)
}

// gatherAgain reads the extent that an earlier attempt pinned. It returns nothing if that attempt
// has begun to purge, because the core then has all of it.
func (r *Relay) gatherAgain(ctx context.Context, pool pool, pinned extent) (gathered, error) {
	found, err := r.gather(ctx, pool, pinned.Through, cmp.Or(pinned.Reports, math.MaxInt))
	if err != nil || found.extent == pinned {
		return found, err
	}
	oldest, err := r.reports.Next(ctx, pool.filter, 0)
	if errors.Is(err, bus.ErrNotFound) || err == nil && oldest.Sequence > pinned.First {
		return gathered{}, nil
	}
	return gathered{}, errors.Join(errors.New("the edge gave only part of a pool"), err)
}

// shuffle orders each shard's reports at random. A report's shard is a hash of its own
// bytes, so this is the same as shuffling the pool and then splitting it.
func (r *Relay) shuffle(pool pool, found gathered) []*nats.Msg {
	batch := bus.Batch{Pool: r.claimedPool(found.reports)}
	random := privacy.NewRand()
	var messages []*nats.Msg
	for index, reports := range found.byShard {
		random.Shuffle(len(reports), func(i, j int) { reports[i], reports[j] = reports[j], reports[i] })
		batch.Reports = reports
		for _, data := range batch.Encode() {
			messages = append(messages, &nats.Msg{Subject: shardSubject(pool.Shape, index), Data: data})
		}
	}
	return messages
}

// claimedPool is the size of shuffle that batches state. It is zero if the collector may run this relay.
func (r *Relay) claimedPool(reports int) int {
	if !r.apart {
		return 0
	}
	return reports
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
