package relay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/privacy"
)

// restWhenShort spaces out the reading of a pool that is large only through its garbage.
const restWhenShort = 2 * time.Second

// forwardIfRipe forwards one portion of a pool if it has waited long enough, and says how
// long to leave the pool alone afterwards.
//
// A crash before the pin leaves nothing. One after it leaves the extent in the stream, and
// perhaps some of its batches in the core; the next relay sends all of it again. One after
// the purge leaves a claim on nothing.
func (r *Relay) forwardIfRipe(ctx context.Context, pool pool, edge bus.StreamState, wait time.Duration) (time.Duration, error) {
	oldest, err := r.reports.Next(ctx, pool.subject, 0)
	if err != nil {
		return 0, ignore(err, bus.ErrNotFound)
	}
	if age := edge.Time.Sub(oldest.Time); oldest.Sequence > edge.Last || !pool.closed && age.Abs() < wait {
		return 0, nil
	}
	switch {
	case oldest.Time.After(pool.deadline): // all are late
	case pool.Metric.Crowd != nil:
		return 0, r.forwardCrowd(ctx, pool, edge)
	case pool.goesWhole():
		return 0, r.forwardWhole(ctx, pool, edge)
	}
	held, err := takeClaim(ctx, r.claims, pool.subject, edge.Time)
	if err != nil {
		return 0, ignore(err, bus.ErrConflict)
	}

	var found gathered
	pinned := held.pinned
	err = held.during(ctx, func(ctx context.Context) (err error) {
		if pinned == (extent{}) {
			found, err = r.gatherPortion(ctx, pool, edge.Last)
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
			return restWhenShort, held.release(ctx)
		}
		if err := held.pin(ctx, found.extent); err != nil {
			return 0, ignore(err, bus.ErrConflict)
		}
	}

	if err := held.during(ctx, func(ctx context.Context) error { return r.core.Store(ctx, r.shuffle(pool, found)) }); err != nil {
		return 0, fmt.Errorf("the core did not take the batches: %w", err)
	}
	if err := r.reports.Purge(ctx, pool.subject, held.pinned.Through); err != nil {
		return 0, err
	}
	if found.reports > 0 {
		r.meters.pools.Inc()
		r.meters.forwarded.Add(float64(found.reports))
	}
	for reason, reports := range found.rejected {
		r.meters.reject(reason, reports)
	}
	return 0, held.release(ctx)
}

// gatherAgain reads the extent that an earlier attempt pinned: all of it, or nothing if that
// attempt got as far as purging, which it does only once the core has everything.
func (r *Relay) gatherAgain(ctx context.Context, pool pool, pinned extent) (gathered, error) {
	found, err := r.gather(ctx, pool, pinned.Through, math.MaxInt)
	if err != nil || found.extent == pinned {
		return found, err
	}
	oldest, err := r.reports.Next(ctx, pool.subject, 0)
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

// claimedPool is how many shuffled reports are hidden from the collector: none, if it may run this relay.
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
