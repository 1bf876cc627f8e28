package relay

import (
	"bytes"
	"context"
	"errors"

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
// min_batch, because 103 of 200 reports would leave 97 to wait until the window closes.
func (r *Relay) gatherNext(ctx context.Context, pool pool, through uint64) (gathered, error) {
	if pool.closed {
		return r.gather(ctx, pool, through, pool.shuffleSize())
	}
	wholeBatches := func(reports int) int { return reports - reports%pool.Metric.MinBatch }
	found, err := r.gather(ctx, pool, through, wholeBatches(min(pool.shuffleSize(), int(pool.waiting))))
	if whole := wholeBatches(found.reports); err == nil && whole > 0 && whole < found.reports {
		// Some of the waiting messages were copies or garbage.
		return r.gather(ctx, pool, through, whole)
	}
	return found, err
}

// gather reads a pool from its oldest message, up to a sequence or a number of reports.
func (r *Relay) gather(ctx context.Context, pool pool, through uint64, limit int) (gathered, error) {
	found := gathered{byShard: make([][][]byte, pool.Metric.Shards), rejected: map[report.Reason]uint64{}}
	latest := make(map[report.ID][]byte, min(pool.waiting, uint64(pool.shuffleSize())))
	err := r.reports.Scan(ctx, bus.Range{Filter: pool.subject, Through: through}, func(message bus.Message) bool {
		found.extend(message)
		id, shard, err := pool.check(message)
		// Only an exact copy is dropped: the relay cannot tell a corrupted copy from the original.
		if err == nil && bytes.Equal(latest[id], message.Data) {
			err = report.Duplicate
		}
		if reason, rejected := errors.AsType[report.Reason](err); rejected {
			found.rejected[reason]++
			return true
		}
		latest[id] = message.Data
		found.byShard[shard] = append(found.byShard[shard], message.Data)
		found.reports++
		return found.reports < limit
	})
	return found, err
}
