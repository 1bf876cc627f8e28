package streams

import (
	"context"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Subscription follows one metric. It is for one goroutine. However slowly it is read, it
// buffers only a few messages and delays nobody else.
type Subscription struct{ follower *bus.Follower }

// Subscribe follows a metric's histograms.
func (c *Client) Subscribe(ctx context.Context, metric string) (*Subscription, error) {
	follower, err := c.conn.Follow(ctx, metric, c.latest.Control)
	if err != nil {
		return nil, err
	}
	return &Subscription{follower}, nil
}

// Next returns the latest window's histogram at once, if there is one, and after that each
// update. Late reports also update earlier windows, but no window ever goes back to an older
// histogram. It waits through outages, until the context ends or the client is closed.
func (s *Subscription) Next(ctx context.Context) (*histogram.Histogram, error) {
	document, err := s.follower.Next(ctx)
	if err != nil {
		return nil, err
	}
	return decodeHistogram(document)
}

// Latest is the latest of the windows that Next has returned. A display that shows one window can skip the updates of others.
func (s *Subscription) Latest() Window { return s.follower.Latest() }

// Stop ends the subscription.
func (s *Subscription) Stop() { s.follower.Stop() }
