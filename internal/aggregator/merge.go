package aggregator

import (
	"context"
	"errors"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
)

// merge opens one batch and commits it. A bad report is counted and left out; an error means
// that the batch must come again.
func (a *Aggregator) merge(ctx context.Context, message bus.Message, into store.Committer, replay bool) error {
	batch, err := bus.DecodeBatch(message.Data)
	if errors.Is(err, bus.ErrNewerBatch) {
		return err
	}
	if err != nil {
		batch.Reports = [][]byte{nil} // one malformed report
	}

	opener := opener{ctx: ctx, worker: a, manifest: a.control.Known().Manifest}
	shard, version, err := opener.place(message.Subject)
	if reason, rejected := errors.AsType[report.Reason](err); rejected {
		a.meters.reject(reason, int64(len(batch.Reports)))
		return nil
	}
	if err != nil {
		return err
	}

	if version.Crowd != nil {
		return nil // its batches wait on the core until the window is final
	}

	commit := store.Commit{Sequence: message.Sequence, Pool: batch.Pool, Rejected: map[report.Reason]int64{}, Replay: replay}
	partial := newPartial(version.Mechanism)
	defer partial.release()
	var payloads [][]byte
	seen := make(map[report.ID]struct{}, len(batch.Reports))
	for _, sealed := range batch.Reports {
		id, payload, err := opener.open(shard, sealed)
		if _, repeated := seen[id]; err == nil && repeated {
			err = report.Duplicate
		}
		if err == nil && partial.add(payload) != nil {
			err = report.OutOfRange
		}
		if reason, rejected := errors.AsType[report.Reason](err); rejected {
			commit.Rejected[reason]++
			continue
		}
		if err != nil {
			return err
		}
		// Only a report that opened has an id, so a spoilt copy cannot shut out the real one.
		seen[id] = struct{}{}
		commit.IDs, payloads = append(commit.IDs, id), append(payloads, payload)
	}

	for {
		commit.Increments = partial.take()
		duplicates, err := into.Commit(ctx, shard, commit)
		switch {
		case errors.Is(err, store.ErrDropped):
			a.meters.reject(report.Late, int64(len(batch.Reports)))
			return nil
		case errors.Is(err, store.ErrFrozen), errors.Is(err, store.ErrChanged):
			return err
		case a.health.record(reachingStore, err) != nil:
			return err
		case len(duplicates) == 0:
			a.meters.merged.Add(float64(len(commit.IDs)))
			for reason, reports := range commit.Rejected {
				a.meters.reject(reason, reports)
			}
			a.stale.mark(bus.MetricWindowOf(version, shard.Window))
			return nil
		}
		commit.Rejected[report.Duplicate] += int64(len(duplicates))
		for _, position := range duplicates {
			commit.Duplicates = append(commit.Duplicates, commit.IDs[position])
		}
		commit.IDs, payloads = without(commit.IDs, duplicates), without(payloads, duplicates)
		for _, payload := range payloads {
			if err := partial.add(payload); err != nil {
				return err
			}
		}
	}
}

// without drops the items at ascending positions.
func without[Item any](items []Item, positions []int) []Item {
	kept := items[:0]
	for position, item := range items {
		if _, dropped := slices.BinarySearch(positions, position); !dropped {
			kept = append(kept, item)
		}
	}
	return kept
}

// opener opens the reports of one batch. It rejects only what the newest manifest does not list.
type opener struct {
	ctx       context.Context
	worker    *Aggregator
	manifest  *config.Manifest
	refreshed bool

	// A batch nearly always has one route.
	shape *report.Shape
	key   *keystore.PrivateKey
}

// lookUp runs a search of the manifest, and if it fails, again on the newest manifest.
func (o *opener) lookUp(search func() error) error {
	err := search()
	if err == nil || o.refreshed {
		return err
	}
	control, err := o.worker.control.Refresh(o.ctx)
	if err != nil {
		return err
	}
	o.manifest, o.refreshed = control.Manifest, true
	return search()
}

func (o *opener) place(subject string) (shard bus.Shard, version *config.Version, err error) {
	err = o.lookUp(func() error {
		shard, version, err = findShard(o.manifest, subject)
		return err
	})
	return shard, version, err
}

// findShard finds the shard that a subject names. Its error is a [report.Reason].
func findShard(manifest *config.Manifest, subject string) (bus.Shard, *config.Version, error) {
	shard, ok := bus.ParseShard(subject)
	if !ok {
		return bus.Shard{}, nil, report.Misrouted
	}
	listed, ok := manifest.Version(shard.Version)
	if !ok {
		return bus.Shard{}, nil, report.UnknownMetric
	}
	if listed.Name != shard.Metric || shard.Index >= listed.Shards {
		return bus.Shard{}, nil, report.Misrouted
	}
	if listed.Start(shard.Window).After(listed.Until) {
		return bus.Shard{}, nil, report.UnlistedWindow
	}
	return shard, listed.Version, nil
}

func (o *opener) open(shard bus.Shard, sealed []byte) (report.ID, []byte, error) {
	route, err := report.ParseRoute(sealed)
	if err != nil {
		return report.ID{}, nil, report.Malformed
	}
	if route.Version != shard.Version || route.Window != shard.Window {
		return report.ID{}, nil, report.Misrouted
	}
	if o.shape == nil || o.shape.Route != route {
		if err := o.admit(route); err != nil {
			return report.ID{}, nil, err
		}
	}
	id, index, err := o.shape.Check(sealed)
	if err != nil {
		return report.ID{}, nil, err
	}
	// Ids are kept per shard, so a copy in another shard would count twice.
	if index != shard.Index {
		return report.ID{}, nil, report.Misrouted
	}
	payload, err := o.shape.Open(o.key, sealed)
	return id, payload, err
}

func (o *opener) admit(route report.Route) error {
	var shape *report.Shape
	err := o.lookUp(func() (err error) {
		shape, err = report.Admit(o.manifest, route)
		return err
	})
	if err != nil {
		return err
	}
	listed, _ := o.manifest.Key(route.Key)
	key, err := o.worker.keys.find(listed.PublicKey)
	if err != nil {
		return o.worker.health.record(holdingKeys, err)
	}
	o.shape, o.key = shape, key
	return nil
}
