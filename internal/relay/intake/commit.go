package intake

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// A group is stored once no report has come for quietTime, or its first has waited for longestWait.
// So a lone sender hardly waits, and under load one sync serves hundreds of reports.
const (
	quietTime   = 2 * time.Millisecond
	longestWait = 30 * time.Millisecond
)

// commitGroups stores one group at a time until the context ends, and then the last one.
func (in *Intake) commitGroups(ctx context.Context) {
	// A write that has begun is finished, so that its senders need not repeat it.
	writing := context.WithoutCancel(ctx)
	var group []pending
	for {
		select {
		case <-in.admitted.filled:
		case <-ctx.Done():
			in.commit(writing, in.admitted.close())
			return
		}
		for began, size := time.Now(), 0; time.Since(began) < longestWait; {
			grown := in.admitted.size()
			if grown == size || grown > maxAdmittedBytes/4 {
				break
			}
			size = grown
			time.Sleep(quietTime)
		}
		group = in.admitted.take(group)
		in.commit(writing, group)
	}
}

// bundle is the reports of a group that share a message.
type bundle struct {
	pool    *pool
	reports []byte
	count   int
	refusal *Refusal
}

// commit stores a group, and answers each of its submissions.
func (in *Intake) commit(ctx context.Context, group []pending) {
	if len(group) == 0 {
		return
	}
	in.spendPasses(ctx, group)
	bundles, placed := pack(group)
	if err := in.store(ctx, bundles); err != nil {
		refusal := unavailable
		if bus.IsFull(err) {
			refusal = full
		}
		for _, p := range group {
			in.finish(p, Outcome{Refusal: refusal})
		}
		return
	}
	stored := 0
	for _, b := range bundles {
		// The number of a crowd's reports is a result without noise.
		if b.refusal == nil && !b.pool.crowd {
			stored += b.count
		}
	}
	in.stored.Add(float64(stored))
	for _, p := range group {
		for i, b := range placed[:len(p.Reports)] {
			if b != nil && b.refusal != nil {
				p.outcome.refuse(i, len(p.Reports), b.refusal)
			}
		}
		placed = placed[len(p.Reports):]
		p.outcome.RestStored = p.outcome.Refusal != nil
		in.finish(p, p.outcome)
	}
}

// pack sorts a group's reports into bundles. It also returns the bundle of each report in order, or nil for a refused one.
func pack(group []pending) (bundles, placed []*bundle) {
	open := map[*pool]*bundle{}
	placed = make([]*bundle, 0, len(group))
	for _, p := range group {
		for i, pool := range p.pools {
			if pool == nil {
				placed = append(placed, nil)
				continue
			}
			b := open[pool]
			if b == nil || b.count == bus.MaxBundleReports || len(b.reports)+pool.Size > report.MaxSize {
				b = &bundle{pool: pool}
				open[pool], bundles = b, append(bundles, b)
			}
			b.reports, b.count = append(b.reports, p.Reports[i][:pool.Size]...), b.count+1
			placed = append(placed, b)
		}
	}
	return bundles, placed
}

// store writes bundles, and sets the refusal of each that will not count.
//
// Only the stream's timestamp decides that, for relays and intakes alike. Admission used an estimate
// of the edge's clock, and the write may have taken any time, so the deadline may have passed or the
// window may have been closed since. The edge's state is therefore read again after the write: a
// window that is open then was open for these bundles.
func (in *Intake) store(ctx context.Context, bundles []*bundle) error {
	if len(bundles) == 0 {
		return nil
	}
	messages := make([]*nats.Msg, len(bundles))
	for i, b := range bundles {
		messages[i] = bus.NewBundle(b.pool.Route, b.count, b.reports)
	}
	before := in.edge.Load().now()
	sequences, err := in.options.Edge.StoreBundles(ctx, messages)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		in.needsSetUp.Store(true)
	}
	if err != nil {
		return err
	}
	edge, err := in.readEdge(ctx)
	if err != nil {
		return err
	}
	for i, b := range bundles {
		windowClosed := edge.isClosed(b.pool.window)
		if b.pool.refusalAt(before.Add(-edge.margin), false) != nil || b.pool.refusalAt(edge.time.Add(edge.margin), windowClosed) != nil {
			b.refusal = in.judgeStored(ctx, b.pool, sequences[i], windowClosed)
		}
	}
	return nil
}

// judgeStored reads the timestamp of a bundle that was stored close to one end of its window.
func (in *Intake) judgeStored(ctx context.Context, pool *pool, sequence uint64, windowClosed bool) *Refusal {
	// If a relay has removed the bundle already, nothing says whether it counted.
	message, err := in.reports.At(ctx, sequence)
	if err != nil {
		return unavailable
	}
	if windowClosed {
		cutoff, err := in.claims.Peek(ctx, bus.CutoffKey(pool.window))
		if err != nil {
			return unavailable
		}
		windowClosed = message.Time.After(cutoff.Time)
	}
	return pool.refusalAt(message.Time, windowClosed)
}
