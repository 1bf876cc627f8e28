package relay

import (
	"context"
	"errors"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// clockSkew is how long before its window a report may arrive, for devices whose clocks run fast.
const clockSkew = time.Hour

// view is the edge at one moment.
type view struct {
	bus.StreamState
	pools []pool
	junk  []junk
	// closed lists the spans whose cutoffs were set before the census.
	closed []bus.MetricWindow
	// closedOnly says that the core has no room for the pools of open windows.
	closedOnly bool
	// held says why some reports can be neither forwarded nor dropped yet. It is usually nil.
	held error
}

// pool is the reports that wait on one route.
type pool struct {
	*report.Shape
	subject string
	waiting uint64
	// Arrivals count from opens to deadline, on the edge's clock.
	opens, deadline time.Time
	// closed says that the deadline has passed, so the pool goes whatever its size.
	closed bool
}

// junk is the messages on a subject that the manifest gives no meaning.
type junk struct {
	subject string
	reason  report.Reason
	// opens is set for a window that lies ahead. Its reports are junk only if they came before then.
	opens time.Time
}

// survey counts what waits at the edge. It reads the manifest after the census, so that a
// report is junk only by a manifest newer than any that its device can have seen.
func (r *Relay) survey(ctx context.Context) (view, error) {
	census, err := r.reports.State(ctx, report.Subjects)
	if err != nil {
		return view{}, err
	}
	orders, err := r.control.Refresh(ctx)
	// Reports pile up while the core is away, so the last known manifest has to do for the gauge.
	if known := r.control.Known(); known != nil {
		r.meters.noteWaiting(census, known.Manifest)
	}
	if err != nil {
		return view{}, err
	}
	if err := r.setCutoffs(ctx, orders.Closing); err != nil {
		return view{}, err
	}

	seen := view{StreamState: census, closedOnly: orders.ClosedOnly}
	for _, span := range orders.Closing {
		if census.Time.After(r.cutoffs[span]) {
			seen.closed = append(seen.closed, span)
		}
	}
	for subject, waiting := range census.Counts {
		pool, err := r.poolOn(subject, orders.Manifest, census.Time)
		if reason, rejected := errors.AsType[report.Reason](err); rejected {
			seen.junk = append(seen.junk, junk{subject: subject, reason: reason, opens: pool.opens})
			continue
		}
		if err != nil {
			return view{}, err
		}
		pool.waiting = waiting
		seen.pools = append(seen.pools, pool)
	}
	r.holdUnlisted(ctx, &seen, orders.Manifest)
	return seen, nil
}

func (r *Relay) poolOn(subject string, manifest *config.Manifest, now time.Time) (pool, error) {
	route, ok := report.ParseSubject(subject)
	if !ok {
		return pool{}, report.Misrouted
	}
	shape, err := report.Admit(manifest, route)
	if err != nil {
		return pool{}, err
	}
	if shape.Metric.Crowd != nil && r.source == bus.GatewaySource {
		return pool{}, report.Misrouted // only the edge can open a crowd's outer layer
	}
	opens := shape.Metric.Start(route.Window).Add(-clockSkew)
	if now.Before(opens) {
		return pool{opens: opens}, report.UnlistedWindow
	}
	deadline := shape.Metric.Deadline(route.Window)
	if cutoff, early := r.cutoffs[bus.MetricWindowOf(shape.Metric, route.Window)]; early && cutoff.Before(deadline) {
		deadline = cutoff
	}
	return pool{Shape: shape, subject: subject, opens: opens, deadline: deadline, closed: now.After(deadline)}, nil
}

// setCutoffs gives each span that the collector ended early a deadline on the edge's clock:
// the time of a record that only the first relay to try can write.
func (r *Relay) setCutoffs(ctx context.Context, closing []bus.MetricWindow) error {
	cutoffs := make(map[bus.MetricWindow]time.Time, len(closing))
	for _, span := range closing {
		if cutoff, known := r.cutoffs[span]; known {
			cutoffs[span] = cutoff
			continue
		}
		if _, err := bus.PutRecord(ctx, r.claims, cutoffKey(span), 0, span); err != nil && !errors.Is(err, bus.ErrConflict) {
			return err
		}
		record, err := r.claims.Peek(ctx, cutoffKey(span))
		if err != nil {
			return err
		}
		cutoffs[span] = record.Time
	}
	for span := range r.cutoffs {
		if _, needed := cutoffs[span]; !needed {
			if err := r.claims.Remove(ctx, cutoffKey(span), bus.AnyRevision); err != nil {
				return err
			}
		}
	}
	r.cutoffs = cutoffs
	return nil
}

func cutoffKey(span bus.MetricWindow) string { return "cutoff." + span.Key() }
