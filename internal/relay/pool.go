package relay

import (
	"context"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// pool is the reports of one version, window and key that wait at the edge.
type pool struct {
	*report.Shape
	forwarder
	subject string
	waiting uint64
	// A report counts if it arrived between opens and deadline, by the edge's clock.
	opens, deadline time.Time
	// closed says that the deadline has passed, so the pool is forwarded whatever its size.
	closed bool
}

// forwarder is the part of relaying that differs between local metrics and crowds.
type forwarder interface {
	// forward moves some or all of a pool toward the core, and returns how long to wait before the next attempt.
	forward(ctx context.Context, pool pool, edge bus.StreamState) (time.Duration, error)
	// exposesCounts reports whether the number of reports may appear in Prometheus.
	exposesCounts() bool
}

func (r *Relay) forwarderFor(metric *config.Version) forwarder {
	if metric.IsCrowd() {
		return crowdForwarder{r}
	}
	return localForwarder{r}
}

// forwardIfReady forwards a closed pool at once, and an open one when its oldest report has waited long enough.
func (r *Relay) forwardIfReady(ctx context.Context, pool pool, edge bus.StreamState, wait time.Duration) (time.Duration, error) {
	oldest, err := r.reports.Next(ctx, pool.subject, 0)
	switch {
	case err != nil:
		return 0, ignore(err, bus.ErrNotFound)
	case oldest.Sequence > edge.Last, !pool.closed && edge.Time.Sub(oldest.Time).Abs() < wait:
		return 0, nil
	case oldest.Time.After(pool.deadline):
		// Every report is late, so they only need to be counted and removed.
		return r.forwardInMemory(ctx, pool, edge)
	}
	return pool.forward(ctx, pool, edge)
}

// check judges a report by when it reached the edge, never by when a relay read it.
func (p pool) check(message bus.Message) (report.ID, int, error) {
	switch {
	case message.Time.After(p.deadline):
		return report.ID{}, 0, report.Late
	case message.Time.Before(p.opens):
		return report.ID{}, 0, report.UnlistedWindow
	}
	return p.Check(message.Data)
}
