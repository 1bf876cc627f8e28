package aggregator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
)

const (
	upkeepRest = 500 * time.Millisecond
	tidyEvery  = time.Minute
)

// keepHouse looks after keys, the manifest and old results.
func (a *Aggregator) keepHouse(ctx context.Context) {
	var (
		lastBeat           heartbeat
		nextBeat, nextTidy time.Time
		tidiedAt           uint64
		lossesHandled      int
	)
	bus.Repeat(ctx, a.log, "look after keys and results", upkeepRest, func(ctx context.Context) error {
		if err := a.store.TakeDamage(); err != nil {
			a.log.Error().Err(err).Msg("the sketch store was damaged; what it lost is being rebuilt from the core")
		}
		orders := a.control.Known()
		a.meters.expiry.Set(float64(orders.Manifest.Expires.Unix()))
		beat, failure := a.checkKeys(ctx, orders.Manifest)
		if time.Now().After(nextBeat) || !slices.Equal(beat.Keys, lastBeat.Keys) {
			if _, err := bus.PutRecord(ctx, a.status, bus.WorkerKey(a.id), bus.AnyRevision, beat); err != nil {
				return err
			}
			lastBeat, nextBeat = beat, time.Now().Add(heartbeatEvery)
		}
		if a.options.Signer != nil {
			failure = errors.Join(failure, a.offerStagedKey(ctx, orders.Manifest))
		}
		if time.Now().After(nextTidy) || orders.Revision != tidiedAt {
			if err := a.tidy(ctx); err != nil {
				return errors.Join(failure, err)
			}
			nextTidy, tidiedAt = time.Now().Add(tidyEvery), orders.Revision
			var err error
			lossesHandled, err = a.republishAfterLoss(ctx, lossesHandled)
			failure = errors.Join(failure, err)
		}
		return failure
	})

	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// If this fails, the heartbeat soon grows stale.
	_ = a.status.Remove(leaving, bus.WorkerKey(a.id), bus.AnyRevision)
}

func (a *Aggregator) tidy(ctx context.Context) error {
	seen, err := a.survey(ctx)
	if err != nil {
		return err
	}
	_, err = a.livingWorkers(ctx)
	failures := []error{err, a.forgetCloses(ctx, seen), a.removeLiveTallies(ctx, seen), a.expireResults(ctx, seen)}
	if a.options.Signer != nil {
		failures = append(failures, a.dropSpent(ctx, seen), a.renew(ctx))
	}
	return errors.Join(failures...)
}

func (a *Aggregator) renew(ctx context.Context) error {
	_, err := a.authority().amend(ctx, func(manifest *config.Manifest, now time.Time) (*config.Manifest, error) {
		if !manifest.NeedsRenewal(now) {
			return manifest, nil
		}
		return manifest.Renew(now), nil
	})
	return err
}

// over reports whether a span has no batches and can get none, even without an early close.
func (o overview) over(span bus.MetricWindow) bool {
	return o.spans[span] == 0 && o.settled().After(span.Deadline(o.orders.Manifest).Add(tidyEvery))
}

func (a *Aggregator) forgetCloses(ctx context.Context, seen overview) error {
	for _, span := range seen.orders.Closing {
		if seen.over(span) {
			if err := a.options.Core.Documents(bus.ControlStream).Remove(ctx, bus.CloseKey(span.Metric, span.Period()), bus.AnyRevision); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeLiveTallies removes the frozen live tallies of spans that are over.
func (a *Aggregator) removeLiveTallies(ctx context.Context, seen overview) error {
	keys, census, err := a.results.Keys(ctx, bus.LiveKey("*", "*"))
	if err != nil {
		return err
	}
	for _, key := range keys {
		span, ok := bus.ParseMetricWindow(key)
		if !ok || !seen.over(span) {
			continue
		}
		final, err := a.isFinal(ctx, span)
		switch {
		case err != nil:
		case final:
			err = a.removeResult(ctx, key, census.Last)
		default:
			// The core has lost all of the span's batches, so no sweep would come to it.
			err = a.finish(ctx, span, seen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// expireResults removes results whose retention has run out. It takes each metric's oldest first
// and stops at one that must stay, so its cost does not grow with the number that are kept.
func (a *Aggregator) expireResults(ctx context.Context, seen overview) error {
	if a.options.Retention == 0 {
		return nil
	}
	// The wildcard reaches the metrics that the manifest no longer lists.
	for _, metric := range append(seen.orders.Manifest.Metrics(), "*") {
		for _, filter := range []string{bus.HistogramKey(metric, "*"), bus.FinalKey(metric, "*")} {
			if err := a.expireOldest(ctx, seen, filter); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Aggregator) expireOldest(ctx context.Context, seen overview, filter string) error {
	cutoff := seen.orders.Time.Add(-a.options.Retention)
	for after := uint64(0); ; {
		oldest, err := a.results.PeekNext(ctx, filter, after)
		if errors.Is(err, bus.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		after = oldest.Revision
		span, ok := bus.ParseMetricWindow(oldest.Key)
		if ok && span.EndTime().Before(cutoff) && seen.over(span) {
			if err := a.removeResult(ctx, oldest.Key, oldest.Revision); err != nil {
				return err
			}
		} else if oldest.Time.After(cutoff) {
			// One that was written earlier, such as a window closed early, must not hold up the rest.
			return nil
		}
	}
}

func (a *Aggregator) removeResult(ctx context.Context, key string, revision uint64) error {
	return errors.Join(a.results.Remove(ctx, key, revision), a.results.RemoveChunks(ctx, key, revision))
}
