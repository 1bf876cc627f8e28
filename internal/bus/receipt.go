package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Receipt is the edge's record of the newest batch that the core has acknowledged. A stream's last
// sequence never falls, even when it is purged, so a core that is behind the receipt has lost batches.
// That shows a loss which leaves no trace on the core, such as a return to a snapshot of its volume.
type Receipt struct {
	Sequence uint64 `json:"sequence"`
	// Time is when the edge wrote the record. It tells apart two losses that end at the same sequence.
	Time time.Time `json:"time"`
	// revision stays at the edge, because it counts the writes to the claims' stream, which grow with traffic.
	revision uint64
}

// receiptKey holds the receipt's sequence in the claims' stream.
const receiptKey = "receipt"

// LossID names the loss that is recorded if the core is behind the receipt.
func (r Receipt) LossID() string { return fmt.Sprintf("receipt-%d-%d", r.Sequence, r.Time.UnixNano()) }

// FindLoss returns the loss that was recorded for the receipt, if it is among the losses.
func (r Receipt) FindLoss(losses []Loss) (Loss, bool) {
	for _, loss := range losses {
		if loss.ID == r.LossID() {
			return loss, true
		}
	}
	return Loss{}, false
}

// Receipt returns the store's receipt, which is zero if there is none.
func (s DocumentStore) Receipt(ctx context.Context) (Receipt, error) {
	sequence, document, err := GetRecord[uint64](ctx, s, receiptKey)
	if errors.Is(err, ErrNotFound) {
		return Receipt{}, nil
	}
	return Receipt{Sequence: sequence, Time: document.Time, revision: document.Revision}, err
}

// RaiseReceipt makes the receipt's sequence at least the given one.
func (s DocumentStore) RaiseReceipt(ctx context.Context, sequence uint64) error {
	for {
		receipt, err := s.Receipt(ctx)
		if err != nil || receipt.Sequence >= sequence {
			return err
		}
		if _, err := PutRecord(ctx, s, receiptKey, receipt.revision, sequence); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

// RemoveReceipt deletes a receipt, unless it has been raised since it was read.
func (s DocumentStore) RemoveReceipt(ctx context.Context, receipt Receipt) error {
	return s.Remove(ctx, receiptKey, receipt.revision)
}

var errBehindReceipt = errors.New("the core lacks batches that it acknowledged, so reports wait at the edge " +
	"until an aggregator has recorded the loss; check that one runs")

// checkReceipt fails if the core has not reached a receipt's sequence. A guest account may not ask for the stream's
// state, so this publishes on a condition that never holds: NATS stores nothing, and names its last sequence in the
// refusal. A leader that has been replaced may name an older one, so only an aggregator decides that there is a loss.
func (c *Conn) checkReceipt(ctx context.Context, sequence uint64) error {
	const neverReached = 1 << 59
	if sequence == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	_, err := c.JetStream.Publish(ctx, "batches.-.-.-.-", nil, jetstream.WithExpectLastSequence(neverReached))
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	if !refused || refusal.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence {
		return err
	}
	last, err := strconv.ParseUint(strings.TrimPrefix(refusal.Description, "wrong last sequence: "), 10, 64)
	if err == nil && last < sequence {
		return errBehindReceipt
	}
	return err
}
