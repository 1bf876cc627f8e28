package aggregator

import (
	"context"
	"errors"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// reserve is the reports that every live update of a version's window leaves out, so that the
// final result adds at least min_batch to the last one. They are the first valid reports in the
// core's order. So every worker finds the same ones, and they need no storage, where an analyst
// might read them.
type reserve struct {
	reports int64
	sum     []store.Increment
	// sequences are the batches that the reports came in.
	sequences []uint64
	used      time.Time
}

// reserveKey names a reserve. Reports that reached the core no later than after are not part of it.
type reserveKey struct {
	versionWindow
	after time.Time
}

func (r *reserve) subtractFrom(part *analysis.Part) {
	part.Reports -= r.reports
	for _, increment := range r.sum {
		part.Counters[increment.Counter] -= int64(increment.By)
	}
}

func (p *livePublisher) reserveOf(ctx context.Context, key reserveKey) (*reserve, error) {
	if p.reserves[key] == nil {
		found, err := p.readReserve(ctx, key)
		if err != nil {
			return nil, err
		}
		p.reserves[key] = found
	}
	p.reserves[key].used = time.Now()
	return p.reserves[key], nil
}

// readReserve opens a window's first batches again. It returns errBehind if they hold too few reports.
func (a *Aggregator) readReserve(ctx context.Context, key reserveKey) (*reserve, error) {
	reserved, size := new(reserve), key.version.HeldBack()
	opener := opener{ctx: ctx, worker: a, manifest: a.control.Known().Manifest}
	partial := newPartial(key.version.Mechanism)
	defer partial.release()
	seen := map[report.ID]bool{}

	for sequence := uint64(0); reserved.reports < size; {
		message, err := a.batches.Next(ctx, bus.WindowSubjects(key.version, key.window), sequence)
		if errors.Is(err, bus.ErrNotFound) {
			return nil, errBehind
		}
		if err != nil {
			return nil, err
		}
		sequence = message.Sequence
		batch, err := bus.DecodeBatch(message.Data)
		if errors.Is(err, bus.ErrNewerBatch) {
			return nil, err
		}
		shard, _, misplaced := findShard(opener.manifest, message.Subject)
		if err != nil || misplaced != nil {
			continue
		}
		if !message.Time.After(key.after) {
			// These may be public already, so a later copy of one must not join the reserve.
			noteIDs(opener.manifest, batch.Reports, seen)
			continue
		}

		before := reserved.reports
		for i := 0; i < len(batch.Reports) && reserved.reports < size; i++ {
			id, payload, err := opener.open(shard, batch.Reports[i])
			if _, rejected := errors.AsType[report.Reason](err); err != nil && !rejected {
				return nil, err
			}
			if err == nil && !seen[id] && partial.add(payload) == nil {
				seen[id] = true
				reserved.reports++
			}
		}
		if reserved.reports > before {
			reserved.sequences = append(reserved.sequences, sequence)
		}
	}
	reserved.sum = partial.take()
	return reserved, nil
}

// noteIDs records the ids of well-formed reports, without the cost of opening them.
func noteIDs(manifest *config.Manifest, reports [][]byte, seen map[report.ID]bool) {
	var shape *report.Shape
	for _, sealed := range reports {
		route, err := report.ParseRoute(sealed)
		if err == nil && (shape == nil || shape.Route != route) {
			shape, err = report.Admit(manifest, route)
		}
		if err != nil {
			continue
		}
		if id, _, err := shape.Check(sealed); err == nil {
			seen[id] = true
		}
	}
}
