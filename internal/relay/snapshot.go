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

// snapshot is the state of the edge at one moment.
type snapshot struct {
	bus.StreamState
	pools []pool
	junk  []junk
	// closed lists the windows that were closed early, before the stream's state was read.
	closed []bus.MetricWindow
	// closedOnly says that the core has no room for the pools of open windows.
	closedOnly bool
	// blocked, if not nil, says why some reports can be neither forwarded nor dropped yet.
	blocked error
}

// junk is the messages on a subject that the manifest does not list.
type junk struct {
	subject string
	reason  report.Reason
	// opens is set for a window that lies ahead. Its reports are junk only if they came before then.
	opens time.Time
}

// takeSnapshot counts what waits at the edge. It reads the manifest after the stream's state, so that
// no report is judged by a manifest older than the one that its device used.
func (r *Relay) takeSnapshot(ctx context.Context) (snapshot, error) {
	state, err := r.reports.State(ctx, report.Subjects)
	if err != nil {
		return snapshot{}, err
	}
	control, err := r.control.Refresh(ctx)
	// Reports pile up while the core is away, so the gauge uses the last known manifest.
	if known := r.control.Known(); known != nil {
		r.meters.waiting.Set(float64(r.countWaiting(state, known.Manifest)))
	}
	if err != nil {
		return snapshot{}, err
	}
	if err := r.setCutoffs(ctx, control.Closing); err != nil {
		return snapshot{}, err
	}

	current := snapshot{StreamState: state, closedOnly: control.ClosedOnly}
	for _, window := range control.Closing {
		if state.Time.After(r.cutoffs[window]) {
			current.closed = append(current.closed, window)
		}
	}
	for subject, waiting := range state.Counts {
		pool, err := r.poolOn(subject, control.Manifest, state.Time)
		if reason, rejected := errors.AsType[report.Reason](err); rejected {
			current.junk = append(current.junk, junk{subject: subject, reason: reason, opens: pool.opens})
			continue
		}
		if err != nil {
			return snapshot{}, err
		}
		pool.waiting = waiting
		current.pools = append(current.pools, pool)
	}
	r.keepUnlisted(ctx, &current, control.Manifest)
	return current, nil
}

func (r *Relay) countWaiting(state bus.StreamState, manifest *config.Manifest) (total uint64) {
	for subject, waiting := range state.Counts {
		route, _ := report.ParseSubject(subject)
		if listed, ok := manifest.Version(route.Version); !ok || r.forwarderFor(listed.Version).exposesCounts() {
			total += waiting
		}
	}
	return total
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
	if shape.Metric.IsCrowd() && r.source == bus.GatewaySource {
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
	return pool{Shape: shape, forwarder: r.forwarderFor(shape.Metric), subject: subject, opens: opens, deadline: deadline, closed: now.After(deadline)}, nil
}

// setCutoffs gives each window that the collector closed early a deadline on the edge's clock. That is
// the time of a create-only record, so all relays agree on it.
func (r *Relay) setCutoffs(ctx context.Context, closing []bus.MetricWindow) error {
	cutoffs := make(map[bus.MetricWindow]time.Time, len(closing))
	for _, window := range closing {
		if cutoff, known := r.cutoffs[window]; known {
			cutoffs[window] = cutoff
			continue
		}
		if _, err := bus.PutRecord(ctx, r.claims, cutoffKey(window), 0, window); err != nil && !errors.Is(err, bus.ErrConflict) {
			return err
		}
		record, err := r.claims.Peek(ctx, cutoffKey(window))
		if err != nil {
			return err
		}
		cutoffs[window] = record.Time
	}
	for window := range r.cutoffs {
		if _, needed := cutoffs[window]; !needed {
			if err := r.claims.Remove(ctx, cutoffKey(window), bus.AnyRevision); err != nil {
				return err
			}
		}
	}
	r.cutoffs = cutoffs
	return nil
}

func cutoffKey(window bus.MetricWindow) string { return "cutoff." + window.Key() }
