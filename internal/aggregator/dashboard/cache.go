package dashboard

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	maxCachedBytes = 96 << 20
	// The points of trends have a cache of their own, so that large entries do not push them out.
	maxCachedPointBytes = 16 << 20
	// Aggregators publish a live window about this often.
	liveLifetime = time.Second
)

// cache keeps what was read or worked out, within a bound on memory. Its values are shared, and nobody may change them.
type cache struct {
	mu      sync.Mutex
	entries map[any]cacheEntry
	// A single entry larger than the limit is still cached, alone.
	bytes, limit int
}

func newCache(limit int) *cache { return &cache{entries: map[any]cacheEntry{}, limit: limit} }

type cacheEntry struct {
	value any
	bytes int
	// A final entry never changes, and any other lasts for liveLifetime.
	final  bool
	stored time.Time
	// An entry never replaces one of a later revision.
	revision uint64
}

// cached returns the value under a key, or else computes it. The limit bounds how many are computed
// at once, and a caller that had to wait takes the value that another has computed meanwhile.
func cached[T any](ctx context.Context, c *cache, key any, limit *semaphore.Weighted, compute func() (cacheEntry, error)) (value T, _ error) {
	if known, found := c.get(key).(T); found {
		return known, nil
	}
	if err := limit.Acquire(ctx, 1); err != nil {
		return value, err
	}
	defer limit.Release(1)
	if known, found := c.get(key).(T); found {
		return known, nil
	}
	entry, err := compute()
	if err != nil {
		return value, err
	}
	c.put(key, entry)
	return entry.value.(T), nil
}

// get returns nil if the key has no entry that is still good.
func (c *cache) get(key any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.entries[key]; entry.final || time.Since(entry.stored) < liveLifetime {
		return entry.value
	}
	return nil
}

func (c *cache) put(key any, entry cacheEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[key].revision > entry.revision {
		return
	}
	c.drop(key)
	// Evicting at random suits a trend, which reads more windows than fit in the same order each time.
	for other := range c.entries {
		if c.bytes+entry.bytes <= c.limit {
			break
		}
		c.drop(other)
	}
	entry.stored = time.Now()
	c.entries[key] = entry
	c.bytes += entry.bytes
}

func (c *cache) drop(key any) {
	c.bytes -= c.entries[key].bytes
	delete(c.entries, key)
}
