package relay

import (
	"context"
	"sync"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
)

const (
	// A pool that is large enough still waits, so that batches grow under load. Each pool
	// costs a fixed number of writes, so the wait grows with the number of pools.
	shortestWait = 400 * time.Millisecond
	waitPerPool  = 25 * time.Millisecond
	longestWait  = 10 * time.Second

	restAfterFailure = time.Second
	// Junk is removed a little at a time, so that a flood of subjects cannot starve the pools.
	junkPerSurvey = 256
	// Junk on a subject with wildcards can be found only by reading the stream through.
	restAfterWildcards = 30 * time.Second
)

// dispatch starts work on every pool that may be due. It waits for free hands while ctx
// lasts; the work itself runs under the longer-lived draining.
func (r *Relay) dispatch(ctx, draining context.Context, running *sync.WaitGroup, seen view) {
	start := func(turn string, work func() (rest time.Duration, err error)) {
		if !r.turns.take(ctx, turn) {
			return
		}
		running.Go(func() {
			rest, err := work()
			if err != nil && draining.Err() == nil {
				r.log.Warn().Err(err).Msg("cannot forward a pool; will try again")
				rest = max(rest, restAfterFailure)
			}
			r.turns.end(turn, rest)
		})
	}

	var due []pool
	for _, pool := range seen.pools {
		if pool.closed || !seen.closedOnly && pool.Metric.Release == config.ReleaseLive && pool.waiting >= uint64(pool.Metric.MinBatch) {
			due = append(due, pool)
		}
	}
	wait := min(max(shortestWait, time.Duration(len(due))*waitPerPool), longestWait)
	for _, pool := range due {
		start(pool.subject, func() (time.Duration, error) { return r.forwardIfRipe(draining, pool, seen.StreamState, wait) })
	}

	var plain, wild []junk
	for _, junk := range seen.junk {
		if bus.HasWildcard(junk.subject) {
			wild = append(wild, junk)
		} else {
			plain = append(plain, junk)
		}
	}
	if len(plain) > 0 {
		start("junk", func() (time.Duration, error) { return 0, r.discard(draining, plain, seen.Last) })
	}
	if len(wild) > 0 {
		start("wildcards", func() (time.Duration, error) { return restAfterWildcards, r.discard(draining, wild, seen.Last) })
	}
}

func (r *Relay) discard(ctx context.Context, heaps []junk, through uint64) error {
	heaps = heaps[:min(len(heaps), junkPerSurvey)]
	var subjects []string
	for _, junk := range heaps {
		if !junk.opens.IsZero() {
			// The window may only seem to lie ahead, because the edge's clock has gone back.
			if oldest, err := r.reports.Next(ctx, junk.subject, 0); err != nil || !oldest.Time.Before(junk.opens) {
				continue
			}
		}
		subjects = append(subjects, junk.subject)
	}
	removed, err := r.reports.Discard(ctx, subjects, through)
	for _, junk := range heaps {
		r.meters.reject(junk.reason, removed[junk.subject])
	}
	return err
}

// turns bounds the work in hand, and keeps one relay from working on a subject twice at once.
// Losing it costs nothing but a few extra reads.
type turns struct {
	hands chan struct{}
	taken *sync.Map
}

func newTurns(hands int) turns {
	return turns{hands: make(chan struct{}, hands), taken: new(sync.Map)}
}

func (t turns) take(ctx context.Context, turn string) bool {
	if _, taken := t.taken.LoadOrStore(turn, true); taken {
		return false
	}
	select {
	case t.hands <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// end frees the hand at once, and the subject after a rest.
func (t turns) end(turn string, rest time.Duration) {
	<-t.hands
	time.AfterFunc(rest, func() { t.taken.Delete(turn) })
}
