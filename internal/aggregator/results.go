package aggregator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams/histogram"
)

// previewValues is how many values the subject carries when a histogram is too large for one message.
const previewValues = 1000

// storedTally is a tally with its place on the results shelf. Revision is zero if there is none.
type storedTally struct {
	histogram.Tally
	revision uint64
	written  time.Time
}

func (a *Aggregator) readTally(ctx context.Context, key string) (storedTally, error) {
	document, err := a.results.Get(ctx, key)
	if errors.Is(err, bus.ErrNotFound) {
		return storedTally{}, nil
	}
	if err != nil {
		return storedTally{}, err
	}
	stored := storedTally{revision: document.Revision, written: document.Time}
	if err := stored.UnmarshalBinary(document.Body); err != nil {
		return storedTally{}, fmt.Errorf("%s: %w", key, err)
	}
	return stored, nil
}

// writeTally replaces the tally at a revision, or returns bus.ErrConflict.
func (a *Aggregator) writeTally(ctx context.Context, key string, revision uint64, tally histogram.Tally) (storedTally, error) {
	body, err := tally.MarshalBinary()
	if err != nil {
		return storedTally{}, err
	}
	revision, err = a.results.Swap(ctx, key, revision, body, nil)
	return storedTally{Tally: tally, revision: revision}, err
}

func emptyTally(span bus.MetricWindow, final bool) histogram.Tally {
	return histogram.Tally{Metric: span.Metric, Start: span.StartTime(), End: span.EndTime(), Final: final}
}

// announcement is the histogram that subscribers have for a span.
type announcement struct {
	bus.Document `json:"-"`
	// Source is the revision of the tally that it was estimated from.
	Source uint64 `json:"revision"`
	Final  bool   `json:"final"`
}

// yieldsTo reports whether a tally's histogram should replace this one. A final one always
// does, and is never replaced.
func (a announcement) yieldsTo(tally storedTally) bool {
	return !a.Final && (tally.Final || a.Source < tally.revision)
}

func (a *Aggregator) readAnnouncement(ctx context.Context, span bus.MetricWindow) (announcement, error) {
	document, err := a.results.Peek(ctx, bus.HistogramKey(span.Metric, span.Period()))
	if errors.Is(err, bus.ErrNotFound) {
		return announcement{}, nil
	}
	if err != nil {
		return announcement{}, err
	}
	latest := announcement{Document: document}
	return latest, json.Unmarshal(document.Body, &latest)
}

// announce estimates a tally and publishes its histogram, unless that of a later tally is out.
func (a *Aggregator) announce(ctx context.Context, span bus.MetricWindow, tally storedTally, latest announcement) error {
	if !latest.yieldsTo(tally) {
		return nil
	}
	estimated, err := histogram.Estimate([]histogram.Tally{tally.Tally}, histogram.Options{})
	if err != nil {
		return err
	}
	estimated.Revision = tally.revision
	body, err := json.Marshal(estimated)
	if err != nil {
		return err
	}
	var preview []byte
	if len(body) > bus.InlineLimit {
		if preview, err = json.Marshal(estimated.Top(previewValues)); err != nil {
			return err
		}
	}
	for latest.yieldsTo(tally) {
		_, err := a.results.Swap(ctx, bus.HistogramKey(span.Metric, span.Period()), latest.Revision, body, preview)
		if !errors.Is(err, bus.ErrConflict) {
			return err
		}
		if latest, err = a.readAnnouncement(ctx, span); err != nil {
			return err
		}
	}
	return nil
}
