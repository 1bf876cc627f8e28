package relay

import (
	"context"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

// loadCutoffs finds the records that earlier relays wrote, so that [Relay.setCutoffs] removes those
// that are no longer needed. Intakes refuse a window's reports for as long as it has one.
func (r *Relay) loadCutoffs(ctx context.Context) error {
	records, err := r.edge.EdgeRecords(ctx, r.signer)
	r.cutoffs = map[bus.MetricWindow]time.Time{}
	for window := range records.Closed {
		r.cutoffs[window] = time.Time{}
	}
	return err
}

// setCutoffs gives each window that the collector closed early a deadline on the edge's clock. That is
// the time of a create-only record, so all relays and intakes agree on it.
func (r *Relay) setCutoffs(ctx context.Context, closing []bus.MetricWindow, replicated bool) error {
	cutoffs := make(map[bus.MetricWindow]time.Time, len(closing))
	for _, window := range closing {
		cutoffs[window] = r.cutoffs[window]
		if !cutoffs[window].IsZero() {
			continue
		}
		_, err := bus.PutRecord(ctx, r.claims, bus.CutoffKey(window), 0, window)
		if ignore(err, bus.ErrConflict) != nil {
			return err
		}
		record, err := r.claims.Peek(ctx, bus.CutoffKey(window))
		if err != nil {
			return err
		}
		cutoffs[window] = record.Time
		// In a cluster, an intake may have acknowledged a bundle with a later timestamp before it could see the record.
		if replicated {
			cutoffs[window] = record.Time.Add(bus.SettleTime)
		}
	}
	for window := range r.cutoffs {
		if _, needed := cutoffs[window]; needed {
			continue
		}
		if err := r.claims.Remove(ctx, bus.CutoffKey(window), bus.AnyRevision); err != nil {
			return err
		}
	}
	r.cutoffs = cutoffs
	return nil
}
