package relay

import (
	"context"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// pool is the reports of one version, window and key that wait at the edge.
type pool struct {
	*report.Shape
	forwarder
	// subject names the pool in claims, and filter matches its bundles.
	subject, filter string
	// waiting is the number of reports, and messages the number of bundles that hold them.
	waiting, messages uint64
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
	oldest, err := r.reports.Next(ctx, pool.filter, 0)
	age := edge.Time.Sub(oldest.Time).Abs()
	switch {
	case err != nil:
		return 0, ignore(err, bus.ErrNotFound)
	case oldest.Sequence > edge.Last:
		return 0, nil
	case !pool.closed && age < wait:
		// The number of pools may fall meanwhile, and the wait with it.
		return min(wait-age, longestWait/4), nil
	case oldest.Time.After(pool.deadline):
		// Every report is late, so they only need to be counted and removed.
		return r.forwardInMemory(ctx, pool, edge)
	}
	return pool.forward(ctx, pool, edge)
}

// unpack passes each well-formed, timely report of a bundle to use, and counts the others in rejected.
// It judges them by when they reached the edge, never by when a relay read them.
func (p pool) unpack(bundle bus.Message, rejected map[report.Reason]uint64, use func(sealed []byte) error) error {
	_, count, err := bus.ParseBundle(bundle.Subject)
	if err != nil {
		return err
	}
	switch {
	case bundle.Time.After(p.deadline):
		rejected[report.Late] += uint64(count)
	case bundle.Time.Before(p.opens):
		rejected[report.UnlistedWindow] += uint64(count)
	case len(bundle.Data) != count*p.Size:
		rejected[report.Malformed] += uint64(count)
	default:
		for sealed := range slices.Chunk(bundle.Data, p.Size) {
			if p.Matches(sealed) != nil {
				rejected[report.Misrouted]++
				continue
			}
			if err := use(sealed); err != nil {
				return err
			}
		}
	}
	return nil
}
