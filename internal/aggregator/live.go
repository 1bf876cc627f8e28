package aggregator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
)

const (
	liveTick = 50 * time.Millisecond
	// A window is updated at most once in shortestPause, and more rarely if estimating it would
	// take more than one part in estimateShare of a core.
	shortestPause = time.Second
	longestPause  = time.Minute
	estimateShare = 20
	// costPerBatch allows for reading one batch's sequence from the store.
	costPerBatch = 100 * time.Nanosecond
	// estimateTimeout is how long the worker that wrote a tally has to publish its histogram, before another does.
	estimateTimeout = 10 * time.Second
)

// staleWindows are the windows whose sketches may have reports that their histograms lack.
type staleWindows struct {
	mu      sync.Mutex
	windows map[bus.MetricWindow]struct{}
}

func (s *staleWindows) mark(metricWindow bus.MetricWindow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.windows[metricWindow] = struct{}{}
}

// take removes and returns the windows that are not paused.
func (s *staleWindows) take(paused map[bus.MetricWindow]time.Time) []bus.MetricWindow {
	s.mu.Lock()
	defer s.mu.Unlock()
	var due []bus.MetricWindow
	for metricWindow := range s.windows {
		if _, waits := paused[metricWindow]; !waits {
			due = append(due, metricWindow)
			delete(s.windows, metricWindow)
		}
	}
	return due
}

// livePublisher publishes the histograms of open windows. Its fields are only caches.
type livePublisher struct {
	*Aggregator
	reserves map[reserveKey]*reserve
	// behindSince is when a sketch that was large enough to publish first lacked some of the core's batches.
	behindSince map[versionWindow]time.Time
}

func newLivePublisher(a *Aggregator) *livePublisher {
	return &livePublisher{Aggregator: a, reserves: map[reserveKey]*reserve{}, behindSince: map[versionWindow]time.Time{}}
}

func (a *Aggregator) publishLive(ctx context.Context) {
	p := newLivePublisher(a)
	paused := map[bus.MetricWindow]time.Time{}
	bus.Repeat(ctx, a.log, "publish a histogram", liveTick, func(ctx context.Context) (failure error) {
		maps.DeleteFunc(paused, func(_ bus.MetricWindow, until time.Time) bool { return time.Now().After(until) })
		maps.DeleteFunc(p.reserves, func(_ reserveKey, r *reserve) bool { return time.Since(r.used) > 2*longestPause })
		maps.DeleteFunc(p.behindSince, func(_ versionWindow, since time.Time) bool { return time.Since(since) > longestPause })
		for _, metricWindow := range a.stale.take(paused) {
			began := time.Now()
			wait, err := p.refresh(ctx, metricWindow)
			// These errors mean that another worker has updated or finished the window.
			if err != nil && !errors.Is(err, bus.ErrConflict) && !errors.Is(err, bus.ErrNotFound) && !errors.Is(err, store.ErrDropped) {
				failure, wait = err, shortestPause
			}
			if wait > 0 {
				a.stale.mark(metricWindow)
			}
			paused[metricWindow] = began.Add(max(wait, 4*liveTick))
		}
		return failure
	})
}

// refresh publishes a window if it has grown enough. It returns how long to wait before
// trying again, or zero if there is no need until more reports arrive.
//
// The last tally is read before the sketches and replaced by compare-and-swap, so each
// publication is checked against the one before, whichever workers wrote them.
func (p *livePublisher) refresh(ctx context.Context, metricWindow bus.MetricWindow) (time.Duration, error) {
	control := p.control.Known()
	windows := slices.DeleteFunc(versionWindows(control.Manifest, metricWindow), func(w versionWindow) bool {
		return w.version.Release != config.ReleaseLive
	})
	// An update of a window that is being closed would only delay its final result.
	if len(windows) == 0 || slices.Contains(control.Closing, metricWindow) {
		return 0, nil
	}
	key := bus.LiveKey(metricWindow.Metric, metricWindow.Period())
	last, err := p.readTally(ctx, key)
	if err != nil || last.Final {
		return 0, err
	}
	latest, err := p.readPublication(ctx, metricWindow)
	if err != nil || latest.Final {
		return 0, err
	}
	// Abs keeps a clock that differs from the core's from stopping updates.
	age := time.Since(last.written).Abs()
	if latest.isOlderThan(last) {
		if age < estimateTimeout {
			return shortestPause / 4, nil
		}
		return shortestPause, p.publish(ctx, metricWindow, last)
	}
	if pause := pauseAfter(last, latest); age < pause {
		return pause - age, nil
	}

	damage, err := p.readDamage(ctx, metricWindow)
	if err != nil {
		return 0, err
	}
	next, grown, wait := emptyTally(metricWindow, false), false, time.Duration(0)
	for _, window := range windows {
		published := partOf(last.Tally, window.version)
		part, err := p.nextPart(ctx, window, published, last.written, damage)
		if errors.Is(err, errBehind) {
			part, wait = published, shortestPause/4
		} else if err != nil {
			return 0, err
		}
		if part.Reports > 0 {
			next.Parts = append(next.Parts, part)
			grown = grown || part.Reports > published.Reports
		}
	}
	if !grown {
		return wait, nil
	}
	next.Incomplete = !damage.batches.IsZero()
	p.limitClaims(&next, !damage.results.IsZero())
	stored, err := p.writeTally(ctx, key, last.revision, next)
	if err != nil {
		return shortestPause, err
	}
	return shortestPause, p.publish(ctx, metricWindow, stored)
}

// pauseAfter is how long the next update waits, which grows with what the last one cost.
func pauseAfter(last storedTally, latest publication) time.Duration {
	cost := latest.Time.Sub(last.written)
	for _, part := range last.Parts {
		if part.Checkpoint != nil {
			cost += time.Duration(part.Checkpoint.Batches) * costPerBatch
		}
	}
	return min(max(shortestPause, estimateShare*cost), longestPause)
}
