package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// snapshot is the state of the edge at one moment.
type snapshot struct {
	bus.StreamState
	pools []pool
	junk  []junk
	// closed lists the windows that were closed early, before the stream's state was read.
	closed []bus.MetricWindow
	// receipt was read after the stream's state, so it covers every report that the state lacks.
	receipt bus.Receipt
	// closedOnly says that the core has no room for the pools of open windows.
	closedOnly bool
	// blocked, if not nil, says why some reports can be neither forwarded nor dropped yet.
	blocked error
}

// takeSnapshot counts what waits at the edge. It reads the manifest after the stream's state, so that
// no report is judged by a manifest older than the one that its device used.
func (r *Relay) takeSnapshot(ctx context.Context) (snapshot, error) {
	state, err := r.reports.State(ctx, bus.BundleSubjects)
	if err != nil {
		return snapshot{}, err
	}
	backlogs, newer := r.countBacklogs(state)
	control, err := r.control.Refresh(ctx)
	// Reports pile up while the core is away, so the gauge uses the last known manifest.
	if known := r.control.Known(); known != nil {
		r.meters.waiting.Set(float64(r.countWaiting(backlogs, known.Manifest)))
	}
	if err != nil {
		return snapshot{}, err
	}
	if err := r.setCutoffs(ctx, control, state.Replicated); err != nil {
		return snapshot{}, err
	}
	receipt, err := r.currentReceipt(ctx, control)
	if err != nil {
		return snapshot{}, err
	}

	current := snapshot{StreamState: state, receipt: receipt, closedOnly: control.ClosedOnly, blocked: newer}
	for _, window := range control.Closing {
		if cutoff, set := r.cutoffs[window]; set && state.Time.After(cutoff) {
			current.closed = append(current.closed, window)
		}
	}
	for route, waiting := range backlogs {
		pool, err := r.poolOf(route, control.Manifest, state.Time)
		if reason, rejected := errors.AsType[report.Reason](err); rejected {
			current.junk = append(current.junk, junk{route: route, reports: waiting.reports, reason: reason, opens: pool.opens})
			continue
		}
		if err != nil {
			return snapshot{}, err
		}
		pool.waiting, pool.messages = waiting.reports, waiting.messages
		current.pools = append(current.pools, pool)
	}
	r.keepUnlisted(ctx, &current, control.Manifest)
	return current, nil
}

// pause is how much longer to wait before the next snapshot. Snapshots of many pools are costly, and
// those pools wait for seconds anyway, unless one has closed or is more than one shuffle.
func (s snapshot) pause() time.Duration {
	const perPool, longest = 4 * time.Millisecond, watermarkInterval - pollInterval
	if slices.ContainsFunc(s.pools, func(p pool) bool { return p.closed || p.waiting > uint64(p.shuffleSize()) }) {
		return 0
	}
	return min(time.Duration(len(s.pools))*perPool, longest)
}

// backlog is what waits on one route.
type backlog struct{ reports, messages uint64 }

// countBacklogs adds up the bundles of each route. Its error is that of a bundle in a newer format.
func (r *Relay) countBacklogs(state bus.StreamState) (backlogs map[report.Route]backlog, newer error) {
	backlogs = map[report.Route]backlog{}
	for subject, messages := range state.Counts {
		route, count, err := bus.ParseBundle(subject)
		switch {
		case errors.Is(err, report.Misrouted):
			r.hasUnchecked = true
		case err != nil:
			newer = err
		default:
			sum := backlogs[route]
			backlogs[route] = backlog{reports: sum.reports + messages*uint64(count), messages: sum.messages + messages}
		}
	}
	return backlogs, newer
}

func (r *Relay) countWaiting(backlogs map[report.Route]backlog, manifest *config.Manifest) (total uint64) {
	for route, waiting := range backlogs {
		if listed, ok := manifest.Version(route.Version); !ok || r.forwarderFor(listed.Version).exposesCounts() {
			total += waiting.reports
		}
	}
	return total
}

func (r *Relay) poolOf(route report.Route, manifest *config.Manifest, now time.Time) (pool, error) {
	shape, err := report.Admit(manifest, route)
	if err != nil {
		return pool{}, err
	}
	if shape.Metric.IsCrowd() && r.source == bus.GatewaySource {
		return pool{}, report.Misrouted // only the edge can open a crowd's outer layer
	}
	opens := report.Opens(shape.Metric, route.Window)
	if now.Before(opens) {
		return pool{opens: opens}, report.UnlistedWindow
	}
	deadline := shape.Metric.Deadline(route.Window)
	if cutoff, early := r.cutoffs[bus.MetricWindowOf(shape.Metric, route.Window)]; early && cutoff.Before(deadline) {
		deadline = cutoff
	}
	return pool{
		Shape: shape, forwarder: r.forwarderFor(shape.Metric), subject: route.Subject(), filter: bus.PoolFilter(route),
		opens: opens, deadline: deadline, closed: now.After(deadline),
	}, nil
}
