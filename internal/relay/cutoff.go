package relay

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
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
func (r *Relay) setCutoffs(ctx context.Context, control *bus.ControlState, replicated bool) error {
	cutoffs := make(map[bus.MetricWindow]time.Time, len(control.Closing))
	for _, window := range control.Closing {
		if known := r.cutoffs[window]; !known.IsZero() {
			cutoffs[window] = known
			continue
		}
		record, err := r.cutoffRecord(ctx, control.Manifest, window)
		if errors.Is(err, errDelayed) {
			continue
		}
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
	maps.DeleteFunc(r.delayedSince, func(window bus.MetricWindow, _ time.Time) bool { return !slices.Contains(control.Closing, window) })
	return nil
}

// cutoffRecord returns a window's record, and creates it unless the close must wait.
func (r *Relay) cutoffRecord(ctx context.Context, manifest *config.Manifest, window bus.MetricWindow) (bus.Document, error) {
	record, err := r.claims.Peek(ctx, bus.CutoffKey(window))
	if !errors.Is(err, bus.ErrNotFound) {
		return record, err
	}
	if err := r.checkClose(ctx, manifest, window); err != nil {
		return bus.Document{}, err
	}
	_, err = bus.PutRecord(ctx, r.claims, bus.CutoffKey(window), 0, window)
	if ignore(err, bus.ErrConflict) != nil {
		return bus.Document{}, err
	}
	return r.claims.Peek(ctx, bus.CutoffKey(window))
}
