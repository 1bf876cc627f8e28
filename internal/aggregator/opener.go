package aggregator

import (
	"context"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
)

// opener opens the reports of local metrics. Before it rejects one as unlisted, it fetches the
// newest manifest, once in its life.
type opener struct {
	ctx       context.Context
	worker    *Aggregator
	manifest  *config.Manifest
	refreshed bool

	// These belong to the last report's route, since a batch nearly always has only one.
	shape *report.Shape
	key   *keystore.PrivateKey
}

func (a *Aggregator) newOpener(ctx context.Context) *opener {
	return &opener{ctx: ctx, worker: a, manifest: a.control.Known().Manifest}
}

// lookUp runs a search of the manifest, and repeats it on the newest manifest if it ends in a rejection.
func (o *opener) lookUp(search func() error) error {
	err := search()
	if err == nil || isFailure(err) || o.refreshed {
		return err
	}
	control, err := o.worker.control.Refresh(o.ctx)
	if err != nil {
		return err
	}
	o.manifest, o.refreshed = control.Manifest, true
	return search()
}

func (o *opener) findShard(subject string) (shard bus.Shard, version *config.Version, err error) {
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

// identify checks a report from the outside and returns its id, without the cost of opening it.
func (o *opener) identify(shard bus.Shard, sealed []byte) (report.ID, error) {
	route, err := report.ParseRoute(sealed)
	if err != nil {
		return report.ID{}, report.Malformed
	}
	if route.Version != shard.Version || route.Window != shard.Window {
		return report.ID{}, report.Misrouted
	}
	if o.shape == nil || o.shape.Route != route {
		err := o.lookUp(func() (err error) {
			o.shape, o.key, err = o.worker.admit(o.manifest, route)
			return err
		})
		if err != nil {
			return report.ID{}, err
		}
	}
	id, index, err := o.shape.Check(sealed)
	if err == nil && index != shard.Index {
		// Ids are kept per shard, so a copy in another shard would count twice.
		return report.ID{}, report.Misrouted
	}
	return id, err
}

// openInto adds a report to a sum and its id to seen, unless the id is there already. A report
// that does not open leaves no id, so a corrupt copy cannot shut out the real one.
func (o *opener) openInto(sum *partial, seen map[report.ID]bool, shard bus.Shard, sealed []byte) (report.ID, []byte, error) {
	id, err := o.identify(shard, sealed)
	if err != nil {
		return id, nil, err
	}
	payload, err := o.shape.Open(o.key, sealed)
	if err != nil {
		return id, nil, err
	}
	if seen[id] {
		return id, nil, report.Duplicate
	}
	if err := sum.add(payload); err != nil {
		return id, nil, report.OutOfRange
	}
	seen[id] = true
	return id, payload, nil
}

// admit returns the shape and the private key of a route that the manifest lists.
func (a *Aggregator) admit(manifest *config.Manifest, route report.Route) (*report.Shape, *keystore.PrivateKey, error) {
	shape, err := report.Admit(manifest, route)
	if err != nil {
		return nil, nil, err
	}
	listed, _ := manifest.Key(route.Key)
	key, err := a.keys.find(listed.PublicKey)
	if err != nil {
		return nil, nil, a.health.record(holdingKeys, err)
	}
	return shape, key, nil
}
