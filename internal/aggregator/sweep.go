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
	sweepRest = 200 * time.Millisecond
	// A sweep that finds nothing ended early looks at the batches only this often.
	censusEvery = time.Second
	auditEvery  = 5 * time.Second
)

// overview is the core at one moment. The order of reading matters: watermarks, the inventory,
// batches, then the manifest. So a span that the watermarks have passed has all of its batches
// here, a batch that the inventory counts and the census does not is gone,
// and a batch is unlisted only by a manifest newer than itself.
type overview struct {
	watermarks []bus.Watermark
	// complete says that every required source has a watermark.
	complete bool
	batches  bus.StreamState
	orders   *bus.ControlState
	// inventory says how many batches each window should have.
	inventory inventory
	// spans counts the batches of each open span, those that the core has lost included.
	spans    map[bus.MetricWindow]uint64
	unlisted []string
	// delivered and acked are the consumer's floors, and backlog what lies above them.
	delivered, acked, backlog uint64
}

func (a *Aggregator) survey(ctx context.Context) (overview, error) {
	seen := overview{spans: map[bus.MetricWindow]uint64{}}
	sources, _, err := a.status.Keys(ctx, bus.WatermarkKey("*"))
	if err != nil {
		return overview{}, err
	}
	for _, key := range sources {
		mark, _, err := bus.GetRecord[bus.Watermark](ctx, a.status, key)
		if err != nil {
			return overview{}, err
		}
		seen.watermarks = append(seen.watermarks, mark)
	}
	seen.complete = len(sources) > 0 && !slices.ContainsFunc(a.options.Sources, func(source string) bool {
		return !slices.Contains(sources, bus.WatermarkKey(source))
	})

	earlier, revision, err := a.readInventory(ctx)
	if err != nil {
		return overview{}, err
	}
	if seen.batches, err = a.batches.State(ctx, bus.BatchSubjects); err != nil {
		return overview{}, err
	}
	// An edge whose clock jumps ahead must not end windows that are still running.
	for i, mark := range seen.watermarks {
		if mark.Time.After(seen.batches.Time) {
			seen.watermarks[i].Time = seen.batches.Time
		}
	}
	consumer, err := a.options.Core.JetStream.Consumer(ctx, bus.BatchesStream, consumerName)
	if err != nil {
		return overview{}, err
	}
	info := consumer.CachedInfo()
	seen.delivered, seen.acked, seen.backlog = info.Delivered.Stream, info.AckFloor.Stream, info.NumPending+uint64(info.NumAckPending)
	if seen.orders, err = a.control.Refresh(ctx); err != nil {
		return overview{}, err
	}
	seen.inventory = inventory{}
	for subject, batches := range seen.batches.Counts {
		if shard, _, err := placeShard(seen.orders.Manifest, subject); err == nil {
			key := inventoryKey(shard)
			seen.inventory[key] = batchCount{Held: seen.inventory[key].Held + batches}
		} else {
			seen.unlisted = append(seen.unlisted, subject)
		}
	}
	if err := a.updateInventory(ctx, seen, earlier, revision); err != nil {
		return overview{}, err
	}
	for key, count := range seen.inventory {
		if span, listed := inventorySpan(seen.orders.Manifest, key); listed {
			seen.spans[span] += count.Held + count.Lost
		}
	}
	return seen, nil
}

// passed reports whether every source has forwarded all that a span will ever count.
func (o overview) passed(span bus.MetricWindow) bool {
	deadline := span.Deadline(o.orders.Manifest)
	return o.complete && !slices.ContainsFunc(o.watermarks, func(mark bus.Watermark) bool { return !mark.Passed(span, deadline) })
}

// settled is a time before which no source holds anything that is due. It is zero if there is none.
func (o overview) settled() time.Time {
	if !o.complete || slices.ContainsFunc(o.watermarks, func(mark bus.Watermark) bool { return len(mark.Pending) > 0 }) {
		return time.Time{}
	}
	return slices.MinFunc(o.watermarks, func(a, b bus.Watermark) int { return a.Time.Compare(b.Time) }).Time
}

// sweeper does for every open span what no single batch prompts: it makes spans final,
// repairs what the store lost, and picks up after workers that died.
type sweeper struct {
	*Aggregator
	known     map[bus.MetricWindow]uint64
	delivered uint64
	// finished holds the spans that were ended early and are final.
	finished map[bus.MetricWindow]bool
	// passedAt is when each span was first seen to be over.
	passedAt              map[bus.MetricWindow]time.Time
	nextCensus, nextAudit time.Time
}

func (a *Aggregator) sweep(ctx context.Context) {
	s := &sweeper{Aggregator: a, finished: map[bus.MetricWindow]bool{}, passedAt: map[bus.MetricWindow]time.Time{}}
	bus.Repeat(ctx, a.log, "finish windows", sweepRest, s.step)
}

func (s *sweeper) step(ctx context.Context) error {
	orders, err := s.control.Refresh(ctx)
	if s.health.note(reachingCore, err) != nil {
		return err
	}
	maps.DeleteFunc(s.finished, func(span bus.MetricWindow, _ bool) bool { return !slices.Contains(orders.Closing, span) })
	if len(orders.Closing) == len(s.finished) && time.Now().Before(s.nextCensus) {
		return nil
	}
	began := time.Now()
	seen, err := s.survey(ctx)
	if err != nil {
		return s.health.note(finishingWindows, err)
	}
	// With thousands of subjects a census is dear, so it gets a fixed share of the time.
	s.nextCensus = time.Now().Add(min(max(censusEvery, 100*time.Since(began)), auditEvery))
	s.meters.backlog.Set(float64(seen.backlog))
	if settled := seen.settled(); !settled.IsZero() {
		s.meters.watermark.Set(float64(settled.Unix()))
	}

	open := maps.Clone(seen.spans)
	for _, span := range seen.orders.Closing {
		if !s.finished[span] {
			open[span] += 0
		}
	}
	audit := time.Now().After(s.nextAudit)
	var failures []error
	for _, span := range slices.SortedFunc(maps.Keys(open), func(a, b bus.MetricWindow) int { return strings.Compare(a.Key(), b.Key()) }) {
		if seen.passed(span) {
			failures = append(failures, s.finishWhenMerged(ctx, span, seen))
			continue
		}
		if open[span] != s.known[span] {
			s.stale.mark(span)
		}
		if audit {
			failures = append(failures, s.audit(ctx, span, seen))
		}
	}
	if audit {
		s.nextAudit = time.Now().Add(auditEvery)
	}
	s.known, s.delivered = open, seen.delivered
	failures = append(failures, s.reserveRoom(ctx, seen))
	maps.DeleteFunc(s.passedAt, func(span bus.MetricWindow, _ time.Time) bool { _, isOpen := open[span]; return !isOpen })
	// Workers have counted the unlisted batches below the floor.
	_, err = s.batches.Discard(ctx, seen.unlisted, min(seen.acked, seen.batches.Last))
	return s.health.note(finishingWindows, errors.Join(append(failures, err)...))
}

// reserveRoom keeps the last fifth of the batch stream for windows that have closed. Finishing
// those is the only thing that frees any of it.
func (s *sweeper) reserveRoom(ctx context.Context, seen overview) error {
	control, crowded := s.options.Core.Documents(bus.ControlStream), seen.batches.Fullness > 0.8
	switch {
	case crowded == seen.orders.ClosedOnly:
		return nil
	case !crowded:
		return control.Remove(ctx, bus.ClosedOnlyKey, bus.AnyRevision)
	}
	s.log.Warn().Msg("the batch stream is nearly full, so reports of open windows wait at the edge; raise max_stream_gb")
	_, err := bus.PutRecord(ctx, control, bus.ClosedOnlyKey, bus.AnyRevision, true)
	return err
}

// stragglerPatience is how long a span waits for batches that a worker took and has not
// acknowledged. After that, replaying them is quicker than waiting for a dead worker's.
const stragglerPatience = 2 * time.Second

// finishWhenMerged lets all workers merge a span's backlog before one of them seals it, for as
// long as they get on with it.
func (s *sweeper) finishWhenMerged(ctx context.Context, span bus.MetricWindow, seen overview) error {
	var newest uint64
	for _, window := range windowsOf(seen.orders.Manifest, span) {
		last, err := s.batches.Last(ctx, bus.WindowSubjects(window.version, window.window))
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return err
		}
		newest = max(newest, last.Sequence)
	}
	if seen.acked < newest && seen.backlog > 0 {
		if _, waiting := s.passedAt[span]; !waiting || seen.delivered < newest && seen.delivered != s.delivered {
			s.passedAt[span] = time.Now()
		}
		if time.Since(s.passedAt[span]) < stragglerPatience {
			return nil
		}
	}
	if err := s.finish(ctx, span, seen); err != nil {
		return err
	}
	if slices.Contains(seen.orders.Closing, span) {
		s.finished[span] = true
	}
	return nil
}
