package relay

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/hushgram/hushgram/config"
)

const (
	// A pool that is large enough still waits, so that batches grow under load. Each pool
	// costs a fixed number of writes, so the wait grows with the number of pools.
	shortestWait = 400 * time.Millisecond
	waitPerPool  = 50 * time.Millisecond
	longestWait  = 10 * time.Second

	failureDelay = time.Second
)

// dispatch starts work on every pool that may be due. It waits for free slots until ctx
// ends. The work itself runs under draining, which lasts longer.
func (r *Relay) dispatch(ctx, draining context.Context, running *sync.WaitGroup, current snapshot) {
	start := func(key string, work func() (delay time.Duration, err error)) {
		if !r.jobs.begin(ctx, key) {
			return
		}
		running.Go(func() {
			delay, err := work()
			if err != nil && draining.Err() == nil {
				r.log.Warn().Err(err).Msg("cannot forward a pool; will try again")
				delay = max(delay, failureDelay)
			}
			r.jobs.end(key, delay)
		})
	}

	var due []pool
	for _, pool := range current.pools {
		if pool.closed || !current.closedOnly && pool.Metric.Release == config.ReleaseLive && pool.waiting >= uint64(pool.Metric.MinBatch) {
			due = append(due, pool)
		}
	}
	wait := min(max(shortestWait, time.Duration(len(due))*waitPerPool), longestWait)
	for _, pool := range due {
		// A pool that has closed does not sit out the delay that it was given while open.
		start(pool.subject+" "+strconv.FormatBool(pool.closed), func() (time.Duration, error) { return r.forwardIfReady(draining, pool, current.StreamState, wait) })
	}

	if len(current.junk) > 0 {
		start("junk", func() (time.Duration, error) { return 0, r.purgeJunk(draining, current.junk, current.Last) })
	}
}

// jobSet limits how many jobs run at once, and allows only one for each key.
type jobSet struct {
	slots  chan struct{}
	active *sync.Map
}

func newJobSet(size int) jobSet {
	return jobSet{slots: make(chan struct{}, size), active: new(sync.Map)}
}

func (t jobSet) begin(ctx context.Context, key string) bool {
	if _, active := t.active.LoadOrStore(key, true); active {
		return false
	}
	select {
	case t.slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// end frees the slot at once, and the key after a delay.
func (t jobSet) end(key string, delay time.Duration) {
	<-t.slots
	time.AfterFunc(delay, func() { t.active.Delete(key) })
}
