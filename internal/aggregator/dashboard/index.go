package dashboard

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams"
)

// After this many writes, it is quicker to list a metric's windows again than to read each write.
const maxCatchUp = 16

// index knows which windows have results. It asks the core only what has changed, so that a
// request costs no more as past windows pile up.
type index struct {
	client  *streams.Client
	results bus.DocumentStore

	mu       sync.Mutex
	byMetric map[string]listing
}

// listing has a metric's windows, oldest first, as of a revision of the results. The list is never changed in place.
type listing struct {
	windows  []streams.Window
	revision uint64
}

// windows lists a metric's windows, oldest first. The caller must not change the list.
func (x *index) windows(ctx context.Context, metric string) ([]streams.Window, error) {
	x.mu.Lock()
	known := x.byMetric[metric]
	x.mu.Unlock()
	current, err := x.update(ctx, metric, known)
	if err != nil {
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(current.windows) == 0 {
		delete(x.byMetric, metric)
	} else {
		x.byMetric[metric] = current
	}
	return current.windows, nil
}

func (x *index) update(ctx context.Context, metric string, known listing) (listing, error) {
	if len(known.windows) == 0 {
		return x.list(ctx, metric)
	}
	// Retention removes the oldest window first, and a restored backup has an earlier revision.
	oldest, state, err := x.results.Keys(ctx, bus.HistogramKey(metric, known.windows[0].Period()))
	if err != nil || state.Last == known.revision && len(oldest) > 0 {
		return known, err
	}
	if len(oldest) == 0 || state.Last < known.revision {
		return x.list(ctx, metric)
	}
	for range maxCatchUp {
		document, err := x.results.PeekNext(ctx, bus.HistogramKey(metric, "*"), known.revision)
		if errors.Is(err, bus.ErrNotFound) {
			return listing{known.windows, max(known.revision, state.Last)}, nil
		}
		if err != nil {
			return listing{}, err
		}
		known.revision = document.Revision
		window, ok := bus.ParseMetricWindow(document.Key)
		if at, listed := slices.BinarySearchFunc(known.windows, window, compareWindows); ok && !listed {
			known.windows = slices.Insert(slices.Clip(known.windows), at, window)
		}
	}
	return x.list(ctx, metric)
}

func compareWindows(a, b streams.Window) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
}

func (x *index) list(ctx context.Context, metric string) (listing, error) {
	// The revision is read first, so that no write can fall between it and the list.
	state, err := x.results.State(ctx, "")
	if err != nil {
		return listing{}, err
	}
	windows, err := x.client.Windows(ctx, metric, time.Time{}, time.Time{})
	return listing{windows, state.Last}, err
}

// forget makes the next request list a metric's windows again, after one has turned out to be gone.
func (x *index) forget(metric string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.byMetric, metric)
}
