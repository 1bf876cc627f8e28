package dashboard

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hushgram/hushgram/internal/packed"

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
	control *bus.Control

	mu       sync.Mutex
	byMetric map[string]listing
}

// listing has a metric's windows, oldest first, as of a revision of the results. The list is never changed in place.
type listing struct {
	windows  []streams.Window
	revision uint64
	// final is the last final window to start, or zero if there is none. It is right only once finalKnown is set.
	final      streams.Window
	finalKnown bool
}

// windows lists a metric's windows, oldest first. The caller must not change the list.
func (x *index) windows(ctx context.Context, metric string) ([]streams.Window, error) {
	current, err := x.update(ctx, metric, x.load(metric))
	if err != nil {
		return nil, err
	}
	x.store(metric, current)
	return current.windows, nil
}

// latest chooses among at least one of a metric's windows.
func (x *index) latest(ctx context.Context, windows []streams.Window) (streams.Window, error) {
	return bus.Latest{Results: x.results, Control: x.control}.Among(ctx, windows)
}

// latestAndFinal gives a metric's latest window and its latest final one. Each is zero if there is none.
func (x *index) latestAndFinal(ctx context.Context, metric string) (latest, final streams.Window, _ error) {
	current, err := x.update(ctx, metric, x.load(metric))
	if err != nil || len(current.windows) == 0 {
		return latest, final, err
	}
	for _, window := range slices.Backward(current.windows) {
		if current.finalKnown || bus.CompareWindows(window, current.final) <= 0 {
			break
		}
		document, err := x.results.Peek(ctx, bus.HistogramKey(metric, window.Period()))
		if err != nil {
			return latest, final, err
		}
		current.note(window, document)
	}
	current.finalKnown = true
	x.store(metric, current)
	latest, err = x.latest(ctx, current.windows)
	at, hasFinal := slices.BinarySearchFunc(current.windows, current.final, bus.CompareWindows)
	if err == nil && hasFinal {
		final, err = bus.Latest{Results: x.results, Control: x.control, FinalOnly: true}.Among(ctx, current.windows[:at+1])
	}
	return latest, final, err
}

// note takes in a window's stored histogram.
func (l *listing) note(window streams.Window, document bus.Document) {
	if at, listed := slices.BinarySearchFunc(l.windows, window, bus.CompareWindows); !listed {
		l.windows = slices.Insert(slices.Clip(l.windows), at, window)
	}
	// A damaged histogram is reported when somebody asks for it.
	if h, err := packed.Decode(document.Body); err == nil && h.Frame.Final && bus.CompareWindows(window, l.final) > 0 {
		l.final = window
	}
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
			known.revision = max(known.revision, state.Last)
			return known, nil
		}
		if err != nil {
			return listing{}, err
		}
		known.revision = document.Revision
		if window, ok := bus.ParseMetricWindow(document.Key); ok {
			known.note(window, document)
		}
	}
	return x.list(ctx, metric)
}

func (x *index) list(ctx context.Context, metric string) (listing, error) {
	// The revision is read first, so that no write can fall between it and the list.
	state, err := x.results.State(ctx, "")
	if err != nil {
		return listing{}, err
	}
	windows, err := x.client.Windows(ctx, metric, time.Time{}, time.Time{})
	return listing{windows: windows, revision: state.Last}, err
}

// forget makes the next request list a metric's windows again, after one has turned out to be gone.
func (x *index) forget(metric string) { x.store(metric, listing{}) }

func (x *index) load(metric string) listing {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.byMetric[metric]
}

// store keeps no empty listing, so that requests for unknown metrics take no memory.
func (x *index) store(metric string, l listing) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(l.windows) == 0 {
		delete(x.byMetric, metric)
	} else {
		x.byMetric[metric] = l
	}
}
