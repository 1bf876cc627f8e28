package relay

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// One shuffle holds at most this much in memory, unless min_batch asks for more.
const (
	maxPoolReports = 1 << 16
	maxPoolBytes   = 16 << 20
)

// gathered holds the distinct, well-formed and timely reports of an extent. Only their bytes
// are kept: no header, subject, sequence or time of arrival goes further.
type gathered struct {
	extent
	byShard  [][][]byte
	reports  int
	rejected map[report.Reason]uint64
	// surplus is the rest of the bundle in which the extent ends.
	surplus [][]byte
}

// shuffleSize is how many reports to shuffle at once. A backlog is cut into equal parts, so
// that the last one is not small.
func (p pool) shuffleSize() int {
	most := uint64(max(min(maxPoolReports, maxPoolBytes/p.Size), 2*p.Metric.MinBatch))
	parts := (p.waiting + most - 1) / most
	if parts <= 1 {
		return int(most)
	}
	return int((p.waiting + parts - 1) / parts)
}

// gatherNext reads the next reports to shuffle. Of an open pool it takes a whole multiple of
// min_batch, because taking 103 of 200 reports would leave 97 to wait until the window closes.
func (r *Relay) gatherNext(ctx context.Context, pool pool, through uint64) (gathered, error) {
	limit := pool.shuffleSize()
	wholeBatches := func(reports int) int { return reports - reports%pool.Metric.MinBatch }
	if !pool.closed {
		limit = wholeBatches(min(limit, int(pool.waiting)))
	}
	found, err := r.gather(ctx, pool, through, limit)
	if whole := wholeBatches(found.reports); err == nil && !pool.closed && whole > 0 && whole < found.reports {
		// Some of the waiting reports were duplicates or junk.
		found, err = r.gather(ctx, pool, through, whole)
	}
	if err != nil || len(found.surplus) == 0 || !pool.closed && r.putBack(ctx, pool, found.surplus) {
		return found, err
	}
	for _, sealed := range found.surplus {
		_, shard, _ := pool.Check(sealed) // It has passed this check already.
		found.byShard[shard] = append(found.byShard[shard], sealed)
	}
	found.reports, found.Reports, found.surplus = found.reports+len(found.surplus), 0, nil
	return found, nil
}

// putBack stores reports again as a new bundle, since only whole bundles can be purged. It reports
// whether that bundle is sure to count. If not, the reports go with this shuffle, and at worst the
// new bundle is late or holds duplicates.
func (r *Relay) putBack(ctx context.Context, pool pool, reports [][]byte) bool {
	sequences, err := r.edge.StoreBundles(ctx, []*nats.Msg{bus.NewBundle(pool.Route, len(reports), slices.Concat(reports...))})
	if err != nil {
		return false
	}
	stored, err := r.reports.At(ctx, sequences[0])
	if err != nil || stored.Time.After(pool.deadline) || stored.Time.Before(pool.opens) {
		return false
	}
	_, err = r.claims.Peek(ctx, bus.CutoffKey(bus.MetricWindowOf(pool.Metric, pool.Window)))
	return errors.Is(err, bus.ErrNotFound)
}

// gather reads a pool from its oldest bundle, up to a sequence or a number of reports.
func (r *Relay) gather(ctx context.Context, pool pool, through uint64, limit int) (gathered, error) {
	found := gathered{byShard: make([][][]byte, pool.Metric.Shards), rejected: map[report.Reason]uint64{}}
	latest := make(map[report.ID][]byte, min(pool.waiting, uint64(pool.shuffleSize())))
	add := func(sealed []byte) error {
		id, shard, err := pool.Check(sealed)
		if err != nil {
			return err
		}
		// Only an exact copy is dropped: the relay cannot tell a corrupted copy from the original.
		if bytes.Equal(latest[id], sealed) {
			found.rejected[report.Duplicate]++
			return nil
		}
		latest[id] = sealed
		if found.reports == limit {
			found.Reports, found.surplus = limit, append(found.surplus, sealed)
			return nil
		}
		found.byShard[shard] = append(found.byShard[shard], sealed)
		found.reports++
		return nil
	}
	var failure error
	err := r.reports.Scan(ctx, bus.Range{Filter: pool.filter, Through: through}, func(bundle bus.Message) bool {
		found.extend(bundle)
		failure = pool.unpack(bundle, found.rejected, add)
		return failure == nil && found.reports < limit
	})
	return found, errors.Join(err, failure)
}
