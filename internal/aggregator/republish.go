package aggregator

import (
	"context"
	"errors"

	"github.com/hushgram/hushgram/internal/bus"
)

// republishAfterLoss estimates again the final histograms that damage to the results has taken.
// A window's counters and its histogram are two messages, and often only one is lost. Handled is
// the number of losses that an earlier call returned.
func (a *Aggregator) republishAfterLoss(ctx context.Context, handled int) (int, error) {
	census, err := a.results.State(ctx, "")
	if err != nil || len(census.Losses) == handled {
		return handled, err
	}
	keys, _, err := a.results.Keys(ctx, bus.FinalKey("*", "*"))
	if err != nil {
		return handled, err
	}
	var failures []error
	for _, key := range keys {
		if span, ok := bus.ParseMetricWindow(key); ok {
			failures = append(failures, a.republish(ctx, span))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return handled, err
	}
	return len(census.Losses), nil
}

func (a *Aggregator) republish(ctx context.Context, span bus.MetricWindow) error {
	latest, err := a.readAnnouncement(ctx, span)
	if err != nil || latest.Final {
		return err
	}
	final, err := a.readTally(ctx, bus.FinalKey(span.Metric, span.Period()))
	if err != nil || final.revision == 0 {
		return err
	}
	return a.announce(ctx, span, final, latest)
}
