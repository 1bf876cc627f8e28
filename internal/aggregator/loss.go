package aggregator

import (
	"context"
	"errors"
	"slices"

	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
)

// hasLoss reports whether damage to a stream, or a restore, may have taken messages about a window.
func (a *Aggregator) hasLoss(ctx context.Context, stream bus.Stream, metricWindow bus.MetricWindow) (bool, error) {
	state, err := stream.State(ctx, "")
	return a.affects(state.Losses, metricWindow), err
}

func (a *Aggregator) affects(losses []bus.Loss, metricWindow bus.MetricWindow) bool {
	deadline := metricWindow.Deadline(a.control.Known().Manifest)
	return slices.ContainsFunc(losses, func(loss bus.Loss) bool { return loss.Affects(metricWindow, deadline) })
}

// limitClaims leaves in a tally only the guarantees from shuffling that are known to hold.
func (a *Aggregator) limitClaims(tally *analysis.Tally, resultsLost bool) {
	for i := range tally.Parts {
		part := &tally.Parts[i]
		part.Apart = a.options.Apart
		if tally.Incomplete || resultsLost {
			// Analysts may have an update that the core has lost, and it may differ by a single report.
			part.SmallestStep = 0
		}
		if tally.Incomplete {
			// Nobody knows how many of a pool's lost reports were valid, or whether a part of it was sent twice.
			part.SmallestPool = 0
		}
	}
}

// repairResults deals with the final windows that damage has left with only a tally or only a
// histogram. It is given the number of losses that it has dealt with, and returns the new number.
func (a *Aggregator) repairResults(ctx context.Context, handled int) (int, error) {
	state, err := a.results.State(ctx, "")
	if err != nil || len(state.Losses) == handled {
		return handled, err
	}
	tallies, _, talliesErr := a.results.Keys(ctx, bus.FinalKey("*", "*"))
	histograms, _, histogramsErr := a.results.Keys(ctx, bus.HistogramKey("*", "*"))
	failures := []error{talliesErr, histogramsErr}
	for _, key := range slices.Concat(tallies, histograms) {
		if metricWindow, ok := bus.ParseMetricWindow(key); ok {
			failures = append(failures, a.repairResult(ctx, metricWindow))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return handled, err
	}
	return len(state.Losses), nil
}

// repairResult estimates a lost histogram again. In place of a lost tally it stores an empty one
// that is marked incomplete, so that every sum over the window is marked too.
func (a *Aggregator) repairResult(ctx context.Context, metricWindow bus.MetricWindow) error {
	// The histogram is read first, because it is written last.
	latest, err := a.readPublication(ctx, metricWindow)
	if err != nil {
		return err
	}
	hasTally, err := a.isFinal(ctx, metricWindow)
	if err != nil || hasTally == latest.Final {
		return err
	}
	key := bus.FinalKey(metricWindow.Metric, metricWindow.Period())
	if hasTally {
		final, err := a.readTally(ctx, key)
		if err != nil {
			return err
		}
		return a.publish(ctx, metricWindow, final)
	}
	a.log.Error().Str("metric", metricWindow.Metric).Time("window", metricWindow.StartTime()).
		Msg("a final window's counters are lost, so sums over it are marked incomplete; only a back-up has them")
	empty := emptyTally(metricWindow, true)
	empty.Incomplete = true
	_, err = a.writeTally(ctx, key, 0, empty)
	return err
}
