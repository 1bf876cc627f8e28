package streams

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	// A subscriber that falls further behind than this skips to the latest of each window.
	announcementBuffer = 4
	// Announcements can be lost unnoticed when a cluster changes leader.
	catchUpEvery = 15 * time.Second
	outagePause  = 250 * time.Millisecond
)

// Subscription follows one metric. It is for one goroutine. However slowly it is read, it
// buffers only a few messages and delays nobody else.
type Subscription struct {
	client        *Client
	metric        string
	subscription  *nats.Subscription
	announcements chan *nats.Msg

	// current is the window to begin with.
	current *Window
	// Every revision up to caughtUp has been handled. For each key, delivered has the last revision after that.
	caughtUp  uint64
	delivered map[string]uint64
	// gaps counts the reconnections and drops that have already led to a catch-up.
	gaps        uint64
	nextCatchUp time.Time
}

// Subscribe follows a metric's histograms.
func (c *Client) Subscribe(ctx context.Context, metric string) (*Subscription, error) {
	s := &Subscription{
		client: c, metric: metric, announcements: make(chan *nats.Msg, announcementBuffer),
		delivered: map[string]uint64{}, nextCatchUp: time.Now(),
	}
	state, err := c.results.State(ctx, "")
	if err != nil {
		return nil, err
	}
	s.caughtUp = state.Last
	windows, err := c.Windows(ctx, metric, time.Time{}, time.Time{})
	if err != nil {
		return nil, err
	}
	if len(windows) > 0 {
		s.current = &windows[len(windows)-1]
	}
	s.subscription, err = c.conn.NATS.ChanSubscribe(bus.HistogramSubject(metric), s.announcements)
	return s, err
}

// Next returns the newest window's histogram at once, if there is one, and after that each
// update. Late reports also update earlier windows, but no window ever goes back to an older
// histogram. It waits through outages, until the context ends or the client is closed.
func (s *Subscription) Next(ctx context.Context) (*histogram.Histogram, error) {
	for {
		document, err := s.nextDocument(ctx)
		if err == nil && document.Revision <= s.delivered[document.Key] {
			continue
		}
		if err == nil {
			document, err = s.client.results.Complete(ctx, document)
		}
		switch {
		case err == nil:
			s.delivered[document.Key], s.current = document.Revision, nil
			return decodeHistogram(document)
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !s.subscription.IsValid():
			return nil, nats.ErrConnectionClosed
		case errors.Is(err, bus.ErrNotFound):
			s.current = nil
		default:
			s.nextCatchUp = time.Now()
			bus.Sleep(ctx, outagePause)
		}
	}
}

// nextDocument may return one that was delivered already.
func (s *Subscription) nextDocument(ctx context.Context) (bus.Document, error) {
	if s.current != nil {
		return s.client.results.Peek(ctx, bus.HistogramKey(s.metric, s.current.Period()))
	}
	for {
		dropped, err := s.subscription.Dropped()
		if err != nil {
			return bus.Document{}, err
		}
		if gaps := s.client.conn.NATS.Stats().Reconnects + uint64(dropped); gaps != s.gaps {
			s.gaps, s.nextCatchUp = gaps, time.Now()
		}
		if !time.Now().Before(s.nextCatchUp) {
			if document, err := s.catchUp(ctx); !errors.Is(err, bus.ErrNotFound) {
				return document, err
			}
			s.nextCatchUp = time.Now().Add(catchUpEvery)
		}
		select {
		case announcement := <-s.announcements:
			revision, err := strconv.ParseUint(announcement.Header.Get(jetstream.SequenceHeader), 10, 64)
			if err == nil && revision > s.caughtUp {
				return s.client.results.Announced(announcement.Header.Get(jetstream.SubjectHeader), revision, announcement.Data), nil
			}
		case <-time.After(time.Second):
		case <-ctx.Done():
			return bus.Document{}, ctx.Err()
		}
	}
}

// catchUp returns the oldest write that has not been delivered, or bus.ErrNotFound.
func (s *Subscription) catchUp(ctx context.Context) (bus.Document, error) {
	for {
		document, err := s.client.results.PeekNext(ctx, bus.HistogramKey(s.metric, "*"), s.caughtUp)
		if err != nil || document.Revision > s.delivered[document.Key] {
			return document, err
		}
		s.caughtUp = document.Revision
		maps.DeleteFunc(s.delivered, func(_ string, revision uint64) bool { return revision <= s.caughtUp })
	}
}

// Stop ends the subscription.
func (s *Subscription) Stop() { _ = s.subscription.Unsubscribe() }
