package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

const watermarkInterval = time.Second

// publishWatermark tells the collector which windows the edge has finished with. Reports leave the
// edge's stream only after the core has acknowledged them, so the core has whatever the snapshot lacks.
func (r *Relay) publishWatermark(ctx context.Context, current snapshot) error {
	if current.Partial || current.blocked != nil {
		return current.blocked
	}
	mark := bus.Watermark{Time: current.Time.Add(-bus.SettleTime), Closed: current.closed, Losses: current.Losses, Receipt: current.receipt}
	for _, pool := range current.pools {
		if !pool.closed {
			continue
		}
		// Late reports must not hold a window open, however many keep coming.
		oldest, err := r.reports.Next(ctx, pool.filter, 0)
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return err
		}
		if err == nil && !oldest.Time.After(pool.deadline) {
			mark.Pending = append(mark.Pending, bus.MetricWindowOf(pool.Metric, pool.Window))
		}
	}
	sinceLast := mark.Time.Sub(r.lastWatermark.Time).Abs()
	if sinceLast < watermarkInterval && slices.Equal(mark.Closed, r.lastWatermark.Closed) && len(mark.Pending) == len(r.lastWatermark.Pending) {
		return nil
	}
	// An intake records a missed report before it removes it, so the records are read second.
	var err error
	mark.Time, err = r.limitByMQTT(ctx, r.control.Known().Manifest, mark.Time)
	if err != nil {
		return err
	}
	mark.Missed, err = r.claims.Missed(ctx)
	if err != nil {
		return err
	}
	if err := r.reports.Confirm(ctx, current.StreamState); err != nil {
		return err
	}
	if _, err := bus.PutRecord(ctx, r.core.Documents(bus.StatusStream), bus.WatermarkKey(r.source), bus.AnyRevision, mark); err != nil {
		return err
	}
	r.lastWatermark = mark
	return nil
}
