package bus

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// SpentStream is the edge's record of spent passes. It exists only once passes have been turned on.
const SpentStream = "SPENT"

// SpentSubject is the subject of every message in that stream.
const SpentSubject = "spent"

// SetUpSpent creates or updates the record of spent passes. It has no size limit, like the claims.
func (c *Conn) SetUpSpent(ctx context.Context, sizing Sizing) error {
	sizing.MaxBytes = unlimited
	return c.setUp(ctx, queue(SpentStream, SpentSubject, sizing))
}

// AppendSpent adds a message to the record of spent passes, and returns its sequence.
func (c *Conn) AppendSpent(ctx context.Context, message []byte) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	ack, err := c.JetStream.Publish(ctx, SpentSubject, message, jetstream.WithRetryAttempts(0))
	if err != nil {
		return 0, fmt.Errorf("stream %s: %w", SpentStream, err)
	}
	return ack.Sequence, nil
}
