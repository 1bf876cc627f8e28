package aggregator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

const (
	sweepInterval = 200 * time.Millisecond
	// Unless a window has been closed early, a sweep takes a snapshot only this often.
	snapshotInterval = time.Second
	auditInterval    = 5 * time.Second
)

// sweeper goes over all open windows. It makes them final, replays what the store has lost,
// and publishes updates that a dead worker left unpublished.
type sweeper struct {
	*Aggregator
	// known and delivered are the counts of batches and the delivered sequence at the last sweep.
	known     map[bus.MetricWindow]uint64
	delivered uint64
	// finished holds the windows that were closed early and are final.
	finished map[bus.MetricWindow]bool
	// merging holds the windows that are over and wait for their batches to be merged.
	merging                 map[bus.MetricWindow]mergeWait
	nextSnapshot, nextAudit time.Time
}

// mergeWait is the sequence of a window's last batch, and when workers last made progress toward it.
type mergeWait struct {
	newest     uint64
	progressed time.Time
}

func (a *Aggregator) sweep(ctx context.Context) {
	s := &sweeper{Aggregator: a, finished: map[bus.MetricWindow]bool{}, merging: map[bus.MetricWindow]mergeWait{}}
	bus.Repeat(ctx, a.log, "finish windows", sweepInterval, s.step)
}

func (s *sweeper) step(ctx context.Context) error {
	control, err := s.control.Refresh(ctx)
	if err := s.health.record(reachingCore, err); err != nil {
		return err
	}
	maps.DeleteFunc(s.finished, func(metricWindow bus.MetricWindow, _ bool) bool {
		return !slices.Contains(control.Closing, metricWindow)
	})
	if len(control.Closing) == len(s.finished) && time.Now().Before(s.nextSnapshot) {
		return nil
	}
	began := time.Now()
	snapshot, err := s.takeSnapshot(ctx)
	if err != nil {
		return s.health.record(finishingWindows, err)
	}
	// With thousands of subjects a snapshot is slow, so snapshots get about 1% of the time.
	s.nextSnapshot = time.Now().Add(min(max(snapshotInterval, 100*time.Since(began)), auditInterval))
	s.meters.backlog.Set(float64(snapshot.backlog))
	if settled := snapshot.settled(); !settled.IsZero() {
		s.meters.watermark.Set(float64(settled.Unix()))
	}

	open := maps.Clone(snapshot.open)
	for _, metricWindow := range snapshot.control.Closing {
		if !s.finished[metricWindow] {
			open[metricWindow] += 0
		}
	}
	audit := time.Now().After(s.nextAudit)
	var failures []error
	for _, metricWindow := range slices.SortedFunc(maps.Keys(open), func(a, b bus.MetricWindow) int { return strings.Compare(a.Key(), b.Key()) }) {
		if snapshot.passed(metricWindow) {
			failures = append(failures, s.finishWhenMerged(ctx, metricWindow, snapshot))
			continue
		}
		if open[metricWindow] != s.known[metricWindow] {
			s.stale.mark(metricWindow)
		}
		if audit {
			for _, window := range versionWindows(snapshot.control.Manifest, metricWindow) {
				failures = append(failures, s.counterFor(window).replayLost(ctx, snapshot))
			}
		}
	}
	if audit {
		s.nextAudit = time.Now().Add(auditInterval)
	}
	s.known, s.delivered = open, snapshot.delivered
	failures = append(failures, s.reserveRoom(ctx, snapshot))
	maps.DeleteFunc(s.merging, func(metricWindow bus.MetricWindow, _ mergeWait) bool { _, isOpen := open[metricWindow]; return !isOpen })
	// Unlisted batches can go once they are acknowledged, since workers have then counted them as rejected.
	_, err = s.batches.Discard(ctx, snapshot.unlisted, min(snapshot.acked, snapshot.batches.Last))
	return s.health.record(finishingWindows, errors.Join(append(failures, err)...))
}

// reserveRoom keeps the last fifth of the batch stream for windows that have closed. Finishing
// those is the only thing that frees any of it.
func (s *sweeper) reserveRoom(ctx context.Context, snapshot coreSnapshot) error {
	documents, crowded := s.options.Core.Documents(bus.ControlStream), snapshot.batches.Fullness > 0.8
	switch {
	case crowded == snapshot.control.ClosedOnly:
		return nil
	case !crowded:
		return documents.Remove(ctx, bus.ClosedOnlyKey, bus.AnyRevision)
	}
	s.log.Warn().Msg("the batch stream is nearly full, so reports of open windows wait at the edge; raise max_stream_gb")
	_, err := bus.PutRecord(ctx, documents, bus.ClosedOnlyKey, bus.AnyRevision, true)
	return err
}

// stragglerTimeout is how long a window waits for batches that a worker took and has not
// acknowledged. After that, replaying them is quicker than waiting for a dead worker's.
const stragglerTimeout = 2 * time.Second

// finishWhenMerged lets all workers merge a window's backlog before one of them freezes it, for as
// long as they make progress.
func (s *sweeper) finishWhenMerged(ctx context.Context, metricWindow bus.MetricWindow, snapshot coreSnapshot) error {
	if waits, err := s.waitsForMerging(ctx, metricWindow, snapshot); waits || err != nil {
		return err
	}
	if err := s.finish(ctx, metricWindow, snapshot); err != nil {
		return err
	}
	if slices.Contains(snapshot.control.Closing, metricWindow) {
		s.finished[metricWindow] = true
	}
	return nil
}

// waitsForMerging looks up a window's last batch only once, since a window that is over gets no more
// reports. Finishing too early would be slower, and no less exact.
func (s *sweeper) waitsForMerging(ctx context.Context, metricWindow bus.MetricWindow, snapshot coreSnapshot) (bool, error) {
	if snapshot.backlog == 0 {
		return false, nil
	}
	wait, known := s.merging[metricWindow]
	if !known {
		for _, window := range versionWindows(snapshot.control.Manifest, metricWindow) {
			last, err := s.batches.Last(ctx, window.subjects())
			if err != nil && !errors.Is(err, bus.ErrNotFound) {
				return false, err
			}
			wait.newest = max(wait.newest, last.Sequence)
		}
	}
	if !known || snapshot.delivered < wait.newest && snapshot.delivered != s.delivered {
		wait.progressed = time.Now()
	}
	s.merging[metricWindow] = wait
	return snapshot.acked < wait.newest && time.Since(wait.progressed) < stragglerTimeout, nil
}
