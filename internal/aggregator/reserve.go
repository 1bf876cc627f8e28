package aggregator

import (
	"context"
	"errors"
	"time"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// reserve is the reports that every live update of a version's window leaves out, so that the
// final result adds at least min_batch to the last one. They are the first valid reports in the
// core's order. Every worker therefore finds the same ones, and they are never stored where an
// analyst could read them.
type reserve struct {
	reports int64
	sum     []store.Increment
	// sequences are the batches that the reports came in.
	sequences []uint64
	used      time.Time
}

// reserveKey names a reserve. Only reports that reached the core after its time can be in it.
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
	opener, seen := a.newOpener(ctx), map[report.ID]bool{}
	sum := newPartial(key.version)
	defer sum.release()

	for sequence := uint64(0); reserved.reports < size; {
		message, err := a.batches.Next(ctx, key.subjects(), sequence)
		if errors.Is(err, bus.ErrNotFound) {
			return nil, errBehind
		}
		if err != nil {
			return nil, err
		}
		sequence = message.Sequence
		batch, err := decodeBatch(message)
		if err != nil {
			return nil, err
		}
		shard, _, err := findShard(opener.manifest, message.Subject)
		if err != nil {
			continue
		}
		before := reserved.reports
		for i := 0; i < len(batch.Reports) && reserved.reports < size; i++ {
			var id report.ID
			if message.Time.After(key.after) {
				id, _, err = opener.openInto(sum, seen, shard, batch.Reports[i])
				if err == nil {
					reserved.reports++
				}
			} else {
				// This report may be public already, so a later copy of it must not join the reserve.
				id, err = opener.identify(shard, batch.Reports[i])
			}
			if isFailure(err) {
				return nil, err
			}
			seen[id] = seen[id] || err == nil
		}
		if reserved.reports > before {
			reserved.sequences = append(reserved.sequences, sequence)
		}
	}
	reserved.sum = sum.take()
	return reserved, nil
}
