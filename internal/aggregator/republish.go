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
	state, err := a.results.State(ctx, "")
	if err != nil || len(state.Losses) == handled {
		return handled, err
	}
	keys, _, err := a.results.Keys(ctx, bus.FinalKey("*", "*"))
	if err != nil {
		return handled, err
	}
	var failures []error
	for _, key := range keys {
		if metricWindow, ok := bus.ParseMetricWindow(key); ok {
			failures = append(failures, a.republish(ctx, metricWindow))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return handled, err
	}
	return len(state.Losses), nil
}

func (a *Aggregator) republish(ctx context.Context, metricWindow bus.MetricWindow) error {
	latest, err := a.readPublication(ctx, metricWindow)
	if err != nil || latest.Final {
		return err
	}
	final, err := a.readTally(ctx, bus.FinalKey(metricWindow.Metric, metricWindow.Period()))
	if err != nil || final.revision == 0 {
		return err
	}
	return a.publish(ctx, metricWindow, final, latest)
}
