package aggregator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/packed"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	// previewValues is how many values the subject carries when a histogram is too large for one message.
	previewValues = 1000
	// A histogram with more values than this, counting those of its groups, is stored only in its packed form.
	maxPlainValues = 50_000
	// onlyPacked then stands in for its JSON, so that a reader of the first release asks for an upgrade.
	onlyPacked = `{"format":2}`
)

// storedTally is a tally as read from the results stream. Its revision is zero if none is stored.
type storedTally struct {
	analysis.Tally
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
	var tally analysis.Tally
	if err := tally.UnmarshalBinary(document.Body); err != nil {
		return storedTally{}, fmt.Errorf("%s: %w", key, err)
	}
	return storedTally{Tally: tally, revision: document.Revision, written: document.Time}, nil
}

// writeTally replaces the tally at a revision, or returns bus.ErrConflict.
func (a *Aggregator) writeTally(ctx context.Context, key string, revision uint64, tally analysis.Tally) (storedTally, error) {
	body, err := tally.MarshalBinary()
	if err != nil {
		return storedTally{}, err
	}
	revision, err = a.results.Swap(ctx, key, revision, body, nil)
	return storedTally{Tally: tally, revision: revision}, err
}

func (a *Aggregator) isFinal(ctx context.Context, metricWindow bus.MetricWindow) (bool, error) {
	_, err := a.results.Peek(ctx, bus.FinalKey(metricWindow.Metric, metricWindow.Period()))
	if errors.Is(err, bus.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func emptyTally(metricWindow bus.MetricWindow, final bool) analysis.Tally {
	return analysis.Tally{Metric: metricWindow.Metric, Start: metricWindow.StartTime(), End: metricWindow.EndTime(), Final: final}
}

// publication is the histogram that subscribers have for a window.
type publication struct {
	bus.Document
	// Source is the revision of the tally that it was estimated from.
	Source uint64
	Final  bool
}

// isOlderThan reports whether a tally's histogram should replace this one. A final histogram
// replaces any live one, and is never replaced.
func (p publication) isOlderThan(tally storedTally) bool {
	return !p.Final && (tally.Final || p.Source < tally.revision)
}

func (a *Aggregator) readPublication(ctx context.Context, metricWindow bus.MetricWindow) (publication, error) {
	document, err := a.results.Peek(ctx, bus.HistogramKey(metricWindow.Metric, metricWindow.Period()))
	if errors.Is(err, bus.ErrNotFound) {
		return publication{}, nil
	}
	if err != nil {
		return publication{}, err
	}
	latest, err := packed.Decode(document.Body)
	if err != nil {
		return publication{}, fmt.Errorf("%s: %w", document.Key, err)
	}
	return publication{Document: document, Source: latest.Frame.Revision, Final: latest.Frame.Final}, nil
}

// publish estimates a tally and publishes its histogram, unless a later one is published already.
func (a *Aggregator) publish(ctx context.Context, metricWindow bus.MetricWindow, tally storedTally) error {
	latest, err := a.readPublication(ctx, metricWindow)
	if err != nil || !latest.isOlderThan(tally) {
		return err
	}
	estimated, err := analysis.Estimate([]analysis.Tally{tally.Tally}, histogram.Options{})
	if err != nil {
		return err
	}
	estimated.Revision = tally.revision
	forms, err := encodeHistogram(estimated)
	if err != nil {
		return err
	}
	for latest.isOlderThan(tally) {
		_, err := a.results.SwapPacked(ctx, bus.HistogramKey(metricWindow.Metric, metricWindow.Period()), latest.Revision, forms.plain, forms.preview, forms.packed)
		if !errors.Is(err, bus.ErrConflict) {
			return err
		}
		latest, err = a.readPublication(ctx, metricWindow)
		if err != nil {
			return err
		}
	}
	return nil
}

// histogramForms are the stored forms of a histogram. One that fits a message has only its plain JSON.
type histogramForms struct{ plain, preview, packed []byte }

func encodeHistogram(h *histogram.Histogram) (forms histogramForms, err error) {
	whole := packed.Pack(h)
	forms.plain = []byte(onlyPacked)
	if whole.Rows() <= maxPlainValues {
		forms.plain, err = whole.MarshalJSON()
		if err != nil || len(forms.plain) <= bus.InlineLimit {
			return forms, err
		}
	}
	forms.preview, err = json.Marshal(h.Top(previewValues))
	if err != nil {
		return forms, err
	}
	forms.packed, err = whole.MarshalBinary()
	return forms, err
}
