package dashboard

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	// This is about 250 MB. A single larger histogram is still cached, alone.
	maxCachedCells = 2_000_000
	// A histogram with few values still takes room.
	overheadCells = 100
	// Aggregators publish a live window about this often.
	liveResultLifetime = time.Second
	maxReads           = 4
)

// cache keeps decoded histograms, so that a search or a trend need not fetch them again. They are
// shared, and nobody may change them.
type cache struct {
	client *streams.Client
	reads  *semaphore.Weighted

	mu      sync.Mutex
	entries map[streams.Window]cached
	cells   int
}

type cached struct {
	*histogram.Histogram
	read  time.Time
	cells int
}

func newCache(client *streams.Client) *cache {
	return &cache{client: client, reads: semaphore.NewWeighted(maxReads), entries: map[streams.Window]cached{}}
}

func (c *cache) get(ctx context.Context, window streams.Window) (*histogram.Histogram, error) {
	if h := c.fresh(window); h != nil {
		return h, nil
	}
	if err := c.reads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.reads.Release(1)
	if h := c.fresh(window); h != nil {
		return h, nil
	}
	h, err := c.client.Histogram(ctx, window)
	if err == nil {
		c.put(h)
	}
	return h, err
}

func (c *cache) fresh(window streams.Window) *histogram.Histogram {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry, found := c.entries[window]; found && (entry.Final || time.Since(entry.read) < liveResultLifetime) {
		return entry.Histogram
	}
	return nil
}

func (c *cache) put(h *histogram.Histogram) {
	c.mu.Lock()
	defer c.mu.Unlock()
	window := windowOf(h)
	if old, found := c.entries[window]; found && old.Revision > h.Revision {
		return
	}
	c.drop(window)
	entry := cached{Histogram: h, read: time.Now(), cells: overheadCells + len(h.Values)*(1+len(h.Groups))}
	// Evicting at random suits a trend, which reads more windows than fit in the same order each time.
	for other := range c.entries {
		if c.cells+entry.cells <= maxCachedCells {
			break
		}
		c.drop(other)
	}
	c.entries[window] = entry
	c.cells += entry.cells
}

func (c *cache) drop(window streams.Window) {
	c.cells -= c.entries[window].cells
	delete(c.entries, window)
}
