package relay

import (
	"context"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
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
	start := func(key string, slots int64, work func() (delay time.Duration, err error)) {
		if !r.jobs.begin(ctx, key, slots) {
			return
		}
		running.Go(func() {
			delay, err := work()
			if err != nil && draining.Err() == nil {
				r.log.Warn().Err(err).Msg("cannot forward a pool; will try again")
				delay = max(delay, failureDelay)
			}
			r.jobs.end(key, slots, delay)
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
		start(pool.subject+" "+strconv.FormatBool(pool.closed), pool.slots(), func() (time.Duration, error) { return r.forwardIfReady(draining, pool, current.StreamState, wait) })
	}

	if len(current.junk) > 0 {
		start("junk", largeJobSlots, func() (time.Duration, error) { return 0, r.purgeJunk(draining, current.junk, current.Last) })
	}
}

// largeJobSlots is how many small pools may be forwarded in place of a large one. They take
// little memory, and the more go at once, the more of them share each sync at the core.
const largeJobSlots = 8

func (p pool) slots() int64 {
	if bus.IsSmall(int(p.waiting) * p.Size) {
		return 1
	}
	return largeJobSlots
}

// jobSet limits how many jobs run at once, and allows only one for each key.
type jobSet struct {
	slots  *semaphore.Weighted
	active *sync.Map
}

func newJobSet(largeJobs int) jobSet {
	return jobSet{slots: semaphore.NewWeighted(int64(largeJobs) * largeJobSlots), active: new(sync.Map)}
}

func (t jobSet) begin(ctx context.Context, key string, slots int64) bool {
	if _, active := t.active.LoadOrStore(key, true); active {
		return false
	}
	return t.slots.Acquire(ctx, slots) == nil
}

// end frees the slots at once, and the key after a delay.
func (t jobSet) end(key string, slots int64, delay time.Duration) {
	t.slots.Release(slots)
	time.AfterFunc(delay, func() { t.active.Delete(key) })
}
