package aggregator

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// maxReserveSearch bounds the reports that a worker opens again in search of rare public groups.
// A group that has not filled its reserve by then appears only in the final result.
const maxReserveSearch = 100_000

// reserve is the reports that every live update of a version's window leaves out, so that the
// final result adds at least min_batch to the last one. They are the first valid reports of each
// public group in the core's order. Every worker therefore finds the same ones, and they are never
// stored where an analyst could read them.
type reserve struct {
	// wanted is how many more reports each public group needs.
	wanted  []int64
	reports int64
	sum     map[uint32]int64
	// sequences are the batches that the reports came in.
	sequences []uint64
	// The search has passed over these reports, in the batches up to the sequence through.
	seen    map[report.ID]bool
	through uint64
	used    time.Time
}

// reserveKey names a reserve. Only reports that reached the core after its time can be in it.
type reserveKey struct {
	versionWindow
	after time.Time
}

func (r *reserve) lacks(group int) bool { return r.wanted[group] > 0 }

func (r *reserve) subtractFrom(part *analysis.Part) {
	part.Reports -= r.reports
	for counter, count := range r.sum {
		part.Counters[counter] -= count
	}
}

// reserveOf opens a window's first batches again, until the groups have their reserves or the
// search is at its limit. It returns errBehind if the core holds too few reports.
func (p *livePublisher) reserveOf(ctx context.Context, key reserveKey, groups []int) (*reserve, error) {
	r, v := p.reserves[key], key.version
	if r == nil {
		r = &reserve{wanted: slices.Repeat([]int64{v.HeldBack()}, v.PublicGroups()), sum: map[uint32]int64{}, seen: map[report.ID]bool{}}
	}
	// A search that fails may stop within a batch, so it must start again.
	delete(p.reserves, key)
	opener := p.newOpener(ctx)
	for slices.ContainsFunc(groups, r.lacks) && (v.PublicGroups() == 1 || int64(len(r.seen))-r.reports < maxReserveSearch) {
		message, err := p.batches.Next(ctx, key.subjects(), r.through)
		if errors.Is(err, bus.ErrNotFound) {
			return nil, errBehind
		}
		if err == nil {
			err = r.search(opener, key, message)
		}
		if err != nil {
			return nil, err
		}
	}
	r.used, p.reserves[key] = time.Now(), r
	return r, nil
}

// search takes the reports of one batch whose groups still want them.
func (r *reserve) search(opener *opener, key reserveKey, message bus.Message) error {
	r.through = message.Sequence
	batch, err := decodeBatch(message)
	if err != nil {
		return err
	}
	shard, version, _ := findShard(opener.manifest, message.Subject)
	if version == nil {
		return nil // No report of a misrouted batch is counted.
	}
	one, before := newPartial(key.version), r.reports
	defer one.release()
	for _, sealed := range batch.Reports {
		if slices.Max(r.wanted) == 0 {
			break
		}
		var id report.ID
		var payload []byte
		if message.Time.After(key.after) {
			id, payload, err = opener.openInto(one, r.seen, shard, sealed)
		} else {
			// This report may be public already, so a later copy of it must not join the reserve.
			id, err = opener.identify(shard, sealed)
		}
		if isFailure(err) {
			return err
		}
		if err != nil {
			continue
		}
		r.seen[id] = true
		if payload != nil {
			r.offer(key.version.PayloadGroup(payload), one.take())
		}
	}
	if r.reports > before {
		r.sequences = append(r.sequences, message.Sequence)
	}
	return nil
}

// offer adds one report, unless its group has enough.
func (r *reserve) offer(group int, increments []store.Increment) {
	if !r.lacks(group) {
		return
	}
	r.wanted[group]--
	r.reports++
	for _, increment := range increments {
		r.sum[increment.Counter] += int64(increment.By)
	}
}
