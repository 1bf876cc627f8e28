package bus

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hushgram/hushgram/config"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A subscriber that falls further behind than this skips to the latest of each window.
	announcementBuffer = 4
	// Announcements can be lost unnoticed when a cluster changes leader.
	catchUpEvery = 15 * time.Second
	outagePause  = 250 * time.Millisecond
)

// Follower follows the stored histograms of one metric. It is for one goroutine, and buffers only a few messages.
type Follower struct {
	results       DocumentStore
	metric        string
	subscription  *nats.Subscription
	announcements chan *nats.Msg

	// current is the window to begin with.
	current *MetricWindow
	// latest is the one that chooser picks among the windows delivered so far.
	chooser Latest
	latest  MetricWindow
	// Every revision up to caughtUp has been handled. For each key, delivered has the last revision after that.
	caughtUp  uint64
	delivered map[string]uint64
	// gaps counts the reconnections and drops that have already led to a catch-up.
	gaps        uint64
	nextCatchUp time.Time
}

// HistogramWindows lists a metric's windows that have histograms and overlap [from, to), oldest first.
// A zero time leaves that side open.
func (s DocumentStore) HistogramWindows(ctx context.Context, metric string, from, to time.Time) ([]MetricWindow, error) {
	if err := config.CheckName(metric); err != nil {
		return nil, err
	}
	keys, _, err := s.Keys(ctx, HistogramKey(metric, "*"))
	if err != nil {
		return nil, err
	}
	var windows []MetricWindow
	for _, key := range keys {
		if window, ok := ParseMetricWindow(key); ok && window.Overlaps(from, to) {
			windows = append(windows, window)
		}
	}
	slices.SortFunc(windows, CompareWindows)
	return windows, nil
}

// Follow begins to follow a metric's histograms. The control is that of [Latest].
func (c *Conn) Follow(ctx context.Context, metric string, control *Control) (*Follower, error) {
	f := &Follower{
		results: c.Documents(ResultsStream), metric: metric, announcements: make(chan *nats.Msg, announcementBuffer),
		delivered: map[string]uint64{}, nextCatchUp: time.Now(),
	}
	f.chooser = Latest{Results: f.results, Control: control}
	state, err := f.results.State(ctx, "")
	if err != nil {
		return nil, err
	}
	f.caughtUp = state.Last
	windows, err := f.results.HistogramWindows(ctx, metric, time.Time{}, time.Time{})
	if err != nil {
		return nil, err
	}
	if len(windows) > 0 {
		latest, err := f.chooser.Among(ctx, windows)
		if err != nil {
			return nil, err
		}
		f.current = &latest
	}
	f.subscription, err = c.NATS.ChanSubscribe(HistogramSubject(metric), f.announcements)
	return f, err
}

// Next returns the latest window's whole document at once, if there is one, and after that each update.
// It waits through outages, until the context ends or the connection is closed.
func (f *Follower) Next(ctx context.Context) (Document, error) {
	for {
		document, err := f.nextDocument(ctx)
		if err == nil && document.Revision <= f.delivered[document.Key] {
			continue
		}
		if err == nil {
			document, err = f.results.Complete(ctx, document)
		}
		if err == nil {
			err = f.noteWindow(ctx, document.Key)
		}
		switch {
		case err == nil:
			f.delivered[document.Key], f.current = document.Revision, nil
			return document, nil
		case ctx.Err() != nil:
			return Document{}, ctx.Err()
		case !f.subscription.IsValid():
			return Document{}, nats.ErrConnectionClosed
		case errors.Is(err, ErrNotFound):
			f.current = nil
		default:
			f.nextCatchUp = time.Now()
			Sleep(ctx, outagePause)
		}
	}
}

// Latest is the latest of the windows that Next has returned.
func (f *Follower) Latest() MetricWindow { return f.latest }

func (f *Follower) noteWindow(ctx context.Context, key string) error {
	window, _ := ParseMetricWindow(key)
	windows := []MetricWindow{window, cmp.Or(f.latest, window)}
	slices.SortFunc(windows, CompareWindows)
	latest, err := f.chooser.Among(ctx, windows)
	if err == nil {
		f.latest = latest
	}
	return err
}

// nextDocument may return one that was delivered already.
func (f *Follower) nextDocument(ctx context.Context) (Document, error) {
	if f.current != nil {
		return f.results.Peek(ctx, HistogramKey(f.metric, f.current.Period()))
	}
	for {
		dropped, err := f.subscription.Dropped()
		if err != nil {
			return Document{}, err
		}
		if gaps := f.results.conn.NATS.Stats().Reconnects + uint64(dropped); gaps != f.gaps {
			f.gaps, f.nextCatchUp = gaps, time.Now()
		}
		if !time.Now().Before(f.nextCatchUp) {
			if document, err := f.catchUp(ctx); !errors.Is(err, ErrNotFound) {
				return document, err
			}
			f.nextCatchUp = time.Now().Add(catchUpEvery)
		}
		select {
		case announcement := <-f.announcements:
			revision, err := strconv.ParseUint(announcement.Header.Get(jetstream.SequenceHeader), 10, 64)
			if err == nil && revision > f.caughtUp {
				return f.results.Announced(announcement.Header.Get(jetstream.SubjectHeader), revision, announcement.Data), nil
			}
		case <-time.After(time.Second):
		case <-ctx.Done():
			return Document{}, ctx.Err()
		}
	}
}

// catchUp returns the oldest write that has not been delivered, or ErrNotFound.
func (f *Follower) catchUp(ctx context.Context) (Document, error) {
	for {
		document, err := f.results.PeekNext(ctx, HistogramKey(f.metric, "*"), f.caughtUp)
		if err != nil || document.Revision > f.delivered[document.Key] {
			return document, err
		}
		f.caughtUp = document.Revision
		maps.DeleteFunc(f.delivered, func(_ string, revision uint64) bool { return revision <= f.caughtUp })
	}
}

// Stop ends the subscription.
func (f *Follower) Stop() { _ = f.subscription.Unsubscribe() }
