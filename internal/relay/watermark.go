package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

const (
	announceEvery = time.Second
	// settleTime covers a report that a cluster has dated and not yet stored.
	settleTime = 2 * time.Second
)

// announce tells the collector which spans the edge has finished with. Reports leave the
// edge's stream only after the core has acknowledged them, so what the census lacks is there.
func (r *Relay) announce(ctx context.Context, seen view) error {
	if seen.Paged || seen.held != nil {
		return seen.held
	}
	mark := bus.Watermark{Time: seen.Time.Add(-settleTime), Closed: seen.closed, Losses: seen.Losses}
	for _, pool := range seen.pools {
		if !pool.closed {
			continue
		}
		// Late reports must not hold a span open, however many keep coming.
		oldest, err := r.reports.Next(ctx, pool.subject, 0)
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return err
		}
		if err == nil && !oldest.Time.After(pool.deadline) {
			mark.Pending = append(mark.Pending, bus.MetricWindowOf(pool.Metric, pool.Window))
		}
	}
	sinceLast := mark.Time.Sub(r.announced.Time).Abs()
	if sinceLast < announceEvery && slices.Equal(mark.Closed, r.announced.Closed) && len(mark.Pending) == len(r.announced.Pending) {
		return nil
	}
	if err := r.reports.Confirm(ctx, seen.StreamState); err != nil {
		return err
	}
	if _, err := bus.PutRecord(ctx, r.core.Documents(bus.StatusStream), bus.WatermarkKey(r.source), bus.AnyRevision, mark); err != nil {
		return err
	}
	r.announced = mark
	return nil
}
