package aggregator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
)

// crowdResult opens a crowd's window from its batches. Nothing of it goes through the store, and
// nothing is counted, logged or kept but the values found.
type crowdResult struct {
	*Aggregator
	versionWindow
	manifest *config.Manifest
	rule     *crowd.Rule

	batchesRead atomic.Uint64

	mu sync.Mutex
	// releases has one entry for each of the collector's keys, since each was thresholded apart.
	releases map[uint8]*release
}

type release struct {
	layers   *report.Layers
	key      *keystore.PrivateKey
	analyzer *crowd.Analyzer
	blinder  *crowd.Blinder
}

// analyze gives the values that a crowd's window found, and the number of batches that it read.
func (a *Aggregator) analyze(ctx context.Context, window versionWindow, batches bus.StreamState) (analysis.Part, uint64, error) {
	rule, err := window.version.Crowd.Rule()
	if err != nil {
		return analysis.Part{}, 0, err
	}
	an := &crowdResult{Aggregator: a, versionWindow: window, manifest: a.control.Known().Manifest, rule: rule, releases: map[uint8]*release{}}
	cores, ctx := errgroup.WithContext(ctx)
	cores.SetLimit(runtime.GOMAXPROCS(0))
	for _, shard := range window.shards() {
		cores.Go(func() error { return an.readShard(ctx, shard, batches) })
	}
	if err := cores.Wait(); err != nil {
		return analysis.Part{}, 0, err
	}
	part := analysis.Part{Version: window.version}
	for _, id := range slices.Sorted(maps.Keys(an.releases)) {
		part.AddFound(an.releases[id].found(window.version.Crowd))
	}
	return part, an.batchesRead.Load(), nil
}

func (r *release) found(parameters *config.Crowd) map[string]int64 {
	idOf := r.layers.Scheme.PlainID
	if parameters.Blinded() {
		if r.blinder == nil {
			return nil
		}
		idOf = func(value string) crowd.ID { return r.blinder.ID(r.layers.Scheme, value) }
	}
	found, encoder := r.analyzer.Found(idOf), parameters.Encoder()
	maps.DeleteFunc(found, func(value string, _ int64) bool { return !encoder.Sends(value) })
	return found
}

// readShard counts each report once, however often a shuffler that crashed sent it.
func (an *crowdResult) readShard(ctx context.Context, shard bus.Shard, batches bus.StreamState) error {
	sequences, err := an.sequencesOnCore(ctx, shard, batches)
	if err != nil {
		return err
	}
	seen := map[report.ID]struct{}{}
	for _, sequence := range sequences {
		message, err := an.batchAt(ctx, sequence)
		if errors.Is(err, bus.ErrNotFound) {
			continue
		}
		if err != nil {
			return fmt.Errorf("read a batch: %w", err)
		}
		an.batchesRead.Add(1)
		batch, err := bus.DecodeBatch(message.Data)
		if errors.Is(err, bus.ErrNewerBatch) {
			return err
		}
		for _, record := range batch.Reports {
			err := an.add(shard, record, seen)
			if _, rejected := errors.AsType[report.Reason](err); err != nil && !rejected {
				return err
			}
		}
	}
	return nil
}

func (an *crowdResult) add(shard bus.Shard, record []byte, seen map[report.ID]struct{}) error {
	release, err := an.releaseOf(record)
	if err != nil {
		return err
	}
	id, index, err := release.layers.Check(record)
	if err != nil {
		if blinder, isNote := release.layers.OpenNote(release.key, record); isNote {
			an.mu.Lock()
			defer an.mu.Unlock()
			release.blinder = &blinder
		}
		return nil // anything else is a bad report, which is left out
	}
	if _, repeated := seen[id]; repeated || index != shard.Index {
		return report.Duplicate
	}
	// One that does not open was still part of its crowd when that was thinned.
	payload, _ := release.layers.Open(release.key, record)
	seen[id] = struct{}{}
	an.mu.Lock()
	defer an.mu.Unlock()
	release.analyzer.Add(crowd.ID(report.CrowdOf(record)), payload)
	return nil
}

func (an *crowdResult) releaseOf(record []byte) (*release, error) {
	route, err := report.ParseRoute(record[min(len(record), crowd.IDSize):])
	if err != nil || route.Version != an.version.Fingerprint || route.Window != an.window {
		return nil, report.Misrouted
	}
	an.mu.Lock()
	defer an.mu.Unlock()
	if known := an.releases[route.Key]; known != nil {
		return known, nil
	}
	shape, err := report.Admit(an.manifest, route)
	if err != nil {
		return nil, err
	}
	listed, _ := an.manifest.Key(route.Key)
	key, err := an.keys.find(listed.PublicKey)
	if err != nil {
		return nil, an.health.record(holdingKeys, err)
	}
	an.releases[route.Key] = &release{layers: shape.Layers(), key: key, analyzer: crowd.NewAnalyzer(shape.Layers().Scheme, an.rule)}
	return an.releases[route.Key], nil
}
