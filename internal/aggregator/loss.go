package aggregator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
)

// knownDamage lists the recorded losses that may have taken some of a window's reports.
func (a *Aggregator) knownDamage(metricWindow bus.MetricWindow, snapshot coreSnapshot) (causes []string) {
	if a.affects(snapshot.batches.Losses, metricWindow) {
		causes = append(causes, "the core's stream of batches was damaged, or went back to an earlier state")
	}
	if slices.ContainsFunc(snapshot.watermarks, func(mark bus.Watermark) bool { return a.affects(mark.Losses, metricWindow) }) {
		causes = append(causes, "the edge knows of lost reports")
	}
	if slices.ContainsFunc(snapshot.watermarks, func(mark bus.Watermark) bool { return slices.Contains(mark.Missed, metricWindow) }) {
		causes = append(causes, "no intake took an MQTT report before the window ended")
	}
	if a.affects(snapshot.resultLosses, metricWindow) && snapshot.open[metricWindow] == 0 {
		causes = append(causes, "the window may have been final before the core's stream of results was damaged")
	}
	return causes
}

// finishMissed gives a result to each window whose only reports were missed. No sweep would finish it, and sums would pass over it.
func (a *Aggregator) finishMissed(ctx context.Context, snapshot coreSnapshot) error {
	for _, mark := range snapshot.watermarks {
		for _, metricWindow := range mark.Missed {
			expired := a.options.Retention > 0 && snapshot.control.Time.Sub(metricWindow.EndTime()) > a.options.Retention
			if expired || snapshot.open[metricWindow] > 0 || !snapshot.passed(metricWindow) {
				continue
			}
			latest, err := a.readPublication(ctx, metricWindow)
			if err == nil && !latest.Final {
				err = a.finish(ctx, metricWindow, snapshot)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// checkReceipts records a loss for each source whose receipt the core is behind. It then fails, so that
// the next snapshot has the loss.
func (a *Aggregator) checkReceipts(ctx context.Context, snapshot coreSnapshot) error {
	for _, mark := range snapshot.watermarks {
		_, inBatches := mark.Receipt.FindLoss(snapshot.batches.Losses)
		_, inControl := mark.Receipt.FindLoss(snapshot.control.Losses)
		if snapshot.batches.Last >= mark.Receipt.Sequence || inBatches && inControl {
			continue
		}
		if err := a.batches.Confirm(ctx, snapshot.batches); err != nil {
			return err
		}
		// Whole windows may be gone, which sums learn from the results. The control stream
		// comes last, because relays forward again once they see the loss there.
		loss := bus.Loss{ID: mark.Receipt.LossID(), To: snapshot.batches.Time}
		for _, stream := range []string{bus.ResultsStream, bus.BatchesStream, bus.ControlStream} {
			if err := a.options.Core.Stream(stream).RecordLoss(ctx, loss); err != nil {
				return fmt.Errorf("record that the core has lost batches: %w", err)
			}
		}
		a.log.Error().Msg("the core has lost batches that it acknowledged to the edge, so the open windows are marked incomplete; " +
			"unless its volume was restored, check the disks of its NATS servers")
		return errors.New("the core has just been found to lack batches")
	}
	return nil
}

// affects reports whether damage or a restore may have taken messages about a window.
func (a *Aggregator) affects(losses []bus.Loss, metricWindow bus.MetricWindow) bool {
	return !a.lastLoss(losses, metricWindow).IsZero()
}

// lastLoss is when the last loss that affects a window ended, or zero if there is none.
func (a *Aggregator) lastLoss(losses []bus.Loss, metricWindow bus.MetricWindow) (last time.Time) {
	deadline := metricWindow.Deadline(a.control.Known().Manifest)
	for _, loss := range losses {
		if loss.Affects(metricWindow, deadline) && loss.To.After(last) {
			last = loss.To
		}
	}
	return last
}

// coreDamage is a window's [Aggregator.lastLoss] in each of two streams.
type coreDamage struct{ batches, results time.Time }

func (a *Aggregator) readDamage(ctx context.Context, metricWindow bus.MetricWindow) (coreDamage, error) {
	batches, batchesErr := a.batches.State(ctx, "")
	results, resultsErr := a.results.State(ctx, "")
	return coreDamage{a.lastLoss(batches.Losses, metricWindow), a.lastLoss(results.Losses, metricWindow)}, errors.Join(batchesErr, resultsErr)
}

// limitClaims leaves in a tally only the guarantees from shuffling that are known to hold.
func (a *Aggregator) limitClaims(tally *analysis.Tally, resultsLost bool) {
	for i := range tally.Parts {
		part := &tally.Parts[i]
		part.Apart = a.options.Apart
		if tally.Incomplete || resultsLost {
			// Analysts may have updates that the core has lost, and nobody knows the steps between those.
			part.SmallestStep = 0
		}
		if tally.Incomplete {
			// Nobody knows how many of a pool's lost reports were valid, or whether a part of it was sent twice.
			part.SmallestPool = 0
		}
	}
}

// repairResults deals with the final windows that damage has left with only a tally or only a histogram.
func (a *Aggregator) repairResults(ctx context.Context, snapshot coreSnapshot) error {
	if len(snapshot.resultLosses) == a.repairedLosses {
		return nil
	}
	tallies, _, talliesErr := a.results.Keys(ctx, bus.FinalKey("*", "*"))
	histograms, _, histogramsErr := a.results.Keys(ctx, bus.HistogramKey("*", "*"))
	failures := []error{talliesErr, histogramsErr}
	for _, key := range slices.Concat(tallies, histograms) {
		if metricWindow, ok := bus.ParseMetricWindow(key); ok {
			failures = append(failures, a.repairResult(ctx, metricWindow))
		}
	}
	err := errors.Join(failures...)
	if err == nil {
		a.repairedLosses = len(snapshot.resultLosses)
	}
	return err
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
	withWindow(a.log.Error(), metricWindow).
		Msg("a final window's counters are lost, so sums over it are marked incomplete; only a back-up has them")
	empty := emptyTally(metricWindow, true)
	empty.Incomplete = true
	_, err = a.writeTally(ctx, key, 0, empty)
	return err
}
