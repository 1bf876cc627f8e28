package relay

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/bus"
)

// batchSink stores batches in the core, and returns once all are acknowledged.
type batchSink func(ctx context.Context, batches []*nats.Msg) error

// storeBatches is the relay's [batchSink]. It raises the edge's receipt before it returns, so the
// receipt covers every report that has left the edge.
func (r *Relay) storeBatches(ctx context.Context, batches []*nats.Msg) error {
	receipt, err := r.claims.Receipt(ctx)
	if err != nil {
		return err
	}
	sequence, err := r.core.StoreBatches(ctx, receipt, batches)
	if err != nil {
		return err
	}
	// Jobs wait for each other here, so that they do not conflict and one write often covers several.
	r.receiptLock.Lock()
	defer r.receiptLock.Unlock()
	return r.claims.RaiseReceipt(ctx, sequence)
}

// currentReceipt returns the receipt for the watermark. Once an aggregator has recorded that the core is behind
// it, the receipt is removed, so that forwarding goes on. The edge keeps the loss, since the core may go back again.
func (r *Relay) currentReceipt(ctx context.Context, control *bus.ControlState) (bus.Receipt, error) {
	receipt, err := r.claims.Receipt(ctx)
	loss, recorded := receipt.FindLoss(control.Losses)
	if err != nil || !recorded {
		return receipt, err
	}
	if err := r.reports.RecordLoss(ctx, loss); err != nil {
		return bus.Receipt{}, fmt.Errorf("record that the core has lost batches: %w", err)
	}
	return receipt, r.claims.RemoveReceipt(ctx, receipt)
}
