package dashboard

import (
	"errors"
	"net/http"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams"
)

func TestCacheStaysWithinItsBound(t *testing.T) {
	c := newCache(maxCachedBytes)
	for key := range 100 {
		c.put(key, cacheEntry{value: key, bytes: maxCachedBytes / 10, final: true})
		if len(c.entries) > 10 || c.get(key) != key {
			t.Fatalf("there are %d entries, and the newest is %v", len(c.entries), c.get(key))
		}
	}
}

func TestASumBeyondTheBoundOnMemoryIsRefused(t *testing.T) {
	r := &reader{cache: newCache(maxCachedBytes)}
	// Counters with public groups cannot be added up as they are read.
	version := testbed.Must(config.Compile(config.Metric{
		Name: "a", Type: config.TypeBoolean, Epsilon: 1, Dimensions: []config.Dimension{{Name: "arm", Values: []string{"a"}, Public: true}},
	}))
	tally := analysis.Tally{Parts: []analysis.Part{{Version: version, Counters: make([]int64, 1<<20)}}}
	var windows []streams.Window
	for start := range int64(maxSumBytes/counterBytes>>20 + 1) {
		windows = append(windows, streams.Window{Start: start})
		r.cache.put(tallyKey{Start: start}, cacheEntry{value: tally, final: true})
	}
	if _, err := r.tallies(t.Context(), windows[1:]); err != nil {
		t.Errorf("a range within the bound gives %v", err)
	}
	_, err := r.tallies(t.Context(), windows)
	if refusal, known := errors.AsType[*statusError](err); !known || refusal.status != http.StatusBadRequest {
		t.Errorf("one more window gives %v", err)
	}
}
