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
	// A sweep that finds nothing ended early looks at the batches only this often.
	snapshotInterval = time.Second
	auditInterval    = 5 * time.Second
)

// coreSnapshot is the core at one moment. The order of reading matters: watermarks, the inventory,
// batches, then the manifest. So a window that the watermarks have passed has all of its batches
// here, a batch that the inventory counts and the snapshot does not is gone,
// and a batch is unlisted only by a manifest newer than itself.
type coreSnapshot struct {
	watermarks []bus.Watermark
	// complete says that every required source has a watermark.
	complete bool
	batches  bus.StreamState
	control  *bus.ControlState
	// inventory says how many batches each window should have.
	inventory inventory
	// windows counts the batches of each open window, those that the core has lost included.
	open     map[bus.MetricWindow]uint64
	unlisted []string
	// delivered and acked are the consumer's floors, and backlog what lies above them.
	delivered, acked, backlog uint64
}

func (a *Aggregator) takeSnapshot(ctx context.Context) (coreSnapshot, error) {
	snapshot := coreSnapshot{open: map[bus.MetricWindow]uint64{}}
	sources, _, err := a.status.Keys(ctx, bus.WatermarkKey("*"))
	if err != nil {
		return coreSnapshot{}, err
	}
	for _, key := range sources {
		mark, _, err := bus.GetRecord[bus.Watermark](ctx, a.status, key)
		if err != nil {
			return coreSnapshot{}, err
		}
		snapshot.watermarks = append(snapshot.watermarks, mark)
	}
	snapshot.complete = len(sources) > 0 && !slices.ContainsFunc(a.options.Sources, func(source string) bool {
		return !slices.Contains(sources, bus.WatermarkKey(source))
	})

	earlier, revision, err := a.readInventory(ctx)
	if err != nil {
		return coreSnapshot{}, err
	}
	if snapshot.batches, err = a.batches.State(ctx, bus.BatchSubjects); err != nil {
		return coreSnapshot{}, err
	}
	// An edge whose clock jumps ahead must not end windows that are still running.
	for i, mark := range snapshot.watermarks {
		if mark.Time.After(snapshot.batches.Time) {
			snapshot.watermarks[i].Time = snapshot.batches.Time
		}
	}
	consumer, err := a.options.Core.JetStream.Consumer(ctx, bus.BatchesStream, consumerName)
	if err != nil {
		return coreSnapshot{}, err
	}
	info := consumer.CachedInfo()
	snapshot.delivered, snapshot.acked, snapshot.backlog = info.Delivered.Stream, info.AckFloor.Stream, info.NumPending+uint64(info.NumAckPending)
	if snapshot.control, err = a.control.Refresh(ctx); err != nil {
		return coreSnapshot{}, err
	}
	snapshot.inventory = inventory{}
	for subject, batches := range snapshot.batches.Counts {
		if shard, _, err := findShard(snapshot.control.Manifest, subject); err == nil {
			key := inventoryKey(shard)
			snapshot.inventory[key] = batchCount{Present: snapshot.inventory[key].Present + batches}
		} else {
			snapshot.unlisted = append(snapshot.unlisted, subject)
		}
	}
	if err := a.updateInventory(ctx, snapshot, earlier, revision); err != nil {
		return coreSnapshot{}, err
	}
	for key, count := range snapshot.inventory {
		if metricWindow, listed := inventoryWindow(snapshot.control.Manifest, key); listed {
			snapshot.open[metricWindow] += count.Present + count.Lost
		}
	}
	return snapshot, nil
}

// passed reports whether every source has forwarded all that a window will ever count.
func (o coreSnapshot) passed(metricWindow bus.MetricWindow) bool {
	deadline := metricWindow.Deadline(o.control.Manifest)
	return o.complete && !slices.ContainsFunc(o.watermarks, func(mark bus.Watermark) bool { return !mark.Passed(metricWindow, deadline) })
}

// settled is a time before which no source holds anything that is due. It is zero if there is none.
func (o coreSnapshot) settled() time.Time {
	if !o.complete || slices.ContainsFunc(o.watermarks, func(mark bus.Watermark) bool { return len(mark.Pending) > 0 }) {
		return time.Time{}
	}
	return slices.MinFunc(o.watermarks, func(a, b bus.Watermark) int { return a.Time.Compare(b.Time) }).Time
}

// sweeper does for every open window what no single batch prompts: it makes windows final,
// repairs what the store lost, and picks up after workers that died.
type sweeper struct {
	*Aggregator
	known     map[bus.MetricWindow]uint64
	delivered uint64
	// finished holds the windows that were ended early and are final.
	finished map[bus.MetricWindow]bool
	// passedAt is when each window was first seen to be over.
	passedAt                map[bus.MetricWindow]time.Time
	nextSnapshot, nextAudit time.Time
}

func (a *Aggregator) sweep(ctx context.Context) {
	s := &sweeper{Aggregator: a, finished: map[bus.MetricWindow]bool{}, passedAt: map[bus.MetricWindow]time.Time{}}
	bus.Repeat(ctx, a.log, "finish windows", sweepInterval, s.step)
}

func (s *sweeper) step(ctx context.Context) error {
	control, err := s.control.Refresh(ctx)
	if s.health.record(reachingCore, err) != nil {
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
	// With thousands of subjects a snapshot is dear, so it gets a fixed share of the time.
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
			failures = append(failures, s.audit(ctx, metricWindow, snapshot))
		}
	}
	if audit {
		s.nextAudit = time.Now().Add(auditInterval)
	}
	s.known, s.delivered = open, snapshot.delivered
	failures = append(failures, s.reserveRoom(ctx, snapshot))
	maps.DeleteFunc(s.passedAt, func(metricWindow bus.MetricWindow, _ time.Time) bool { _, isOpen := open[metricWindow]; return !isOpen })
	// Workers have counted the unlisted batches below the floor.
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
// long as they get on with it.
func (s *sweeper) finishWhenMerged(ctx context.Context, metricWindow bus.MetricWindow, snapshot coreSnapshot) error {
	var newest uint64
	for _, window := range versionWindows(snapshot.control.Manifest, metricWindow) {
		last, err := s.batches.Last(ctx, bus.WindowSubjects(window.version, window.window))
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return err
		}
		newest = max(newest, last.Sequence)
	}
	if snapshot.acked < newest && snapshot.backlog > 0 {
		if _, waiting := s.passedAt[metricWindow]; !waiting || snapshot.delivered < newest && snapshot.delivered != s.delivered {
			s.passedAt[metricWindow] = time.Now()
		}
		if time.Since(s.passedAt[metricWindow]) < stragglerTimeout {
			return nil
		}
	}
	if err := s.finish(ctx, metricWindow, snapshot); err != nil {
		return err
	}
	if slices.Contains(snapshot.control.Closing, metricWindow) {
		s.finished[metricWindow] = true
	}
	return nil
}
