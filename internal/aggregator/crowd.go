package aggregator

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
)

// crowdCounter counts a crowd metric. Its batches stay on the core until the window is final, and
// are then opened in memory. Only the values found are counted, logged or stored.
type crowdCounter struct {
	*Aggregator
	versionWindow
}

func (crowdCounter) addBatch(context.Context, incomingBatch, store.Committer) error { return nil }

func (crowdCounter) replayLost(context.Context, coreSnapshot) error { return nil }

// crowdWindow is a crowd's window while its batches are being opened.
type crowdWindow struct {
	crowdCounter
	manifest    *config.Manifest
	rule        *crowd.Rule
	batchesRead atomic.Uint64
	withheld    atomic.Bool

	mu sync.Mutex
	// releases has an entry for each of the collector's keys, since the shufflers threshold each key's reports separately.
	releases map[uint8]*release
}

type release struct {
	layers   *report.Layers
	key      *keystore.PrivateKey
	analyzer *crowd.Analyzer
	blinder  *crowd.Blinder
}

func (c crowdCounter) finalPart(ctx context.Context, state bus.StreamState, _ bool) (countedPart, error) {
	rule, err := c.version.Crowd.Rule()
	if err != nil {
		return countedPart{}, err
	}
	w := &crowdWindow{crowdCounter: c, manifest: c.control.Known().Manifest, rule: rule, releases: map[uint8]*release{}}
	reading, ctx := errgroup.WithContext(ctx)
	reading.SetLimit(runtime.GOMAXPROCS(0))
	for _, shard := range c.shards() {
		reading.Go(func() error { return w.readShard(ctx, shard, state) })
	}
	if err := reading.Wait(); err != nil {
		return countedPart{}, err
	}
	part := analysis.Part{Version: c.version}
	for _, id := range slices.Sorted(maps.Keys(w.releases)) {
		part.AddFound(w.releases[id].found(c.version.Crowd))
	}
	return countedPart{Part: part, batches: w.batchesRead.Load(), withheld: w.withheld.Load()}, nil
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
func (w *crowdWindow) readShard(ctx context.Context, shard bus.Shard, batches bus.StreamState) error {
	sequences, err := w.sequencesOnCore(ctx, shard, batches)
	if err != nil {
		return err
	}
	seen := map[report.ID]struct{}{}
	_, err = w.readBatches(ctx, sequences, 1, func(message bus.Message) error {
		w.batchesRead.Add(1)
		batch, err := decodeBatch(message)
		if err != nil {
			return err
		}
		for _, record := range batch.Reports {
			if err := w.add(shard, record, seen); isFailure(err) {
				return err
			}
		}
		return nil
	})
	return err
}

func (w *crowdWindow) add(shard bus.Shard, record []byte, seen map[report.ID]struct{}) error {
	release, err := w.releaseOf(record)
	if err != nil {
		return err
	}
	id, index, err := release.layers.Check(record)
	if err != nil {
		if release.layers.IsWithheld(record) {
			w.withheld.Store(true)
		}
		if blinder, isNote := release.layers.OpenNote(release.key, record); isNote {
			w.mu.Lock()
			defer w.mu.Unlock()
			release.blinder = &blinder
		}
		return nil // Anything that is not from a shuffler is a bad report, which is left out.
	}
	if _, repeated := seen[id]; repeated || index != shard.Index {
		return report.Duplicate
	}
	// A report that does not open is still added, because the shufflers counted it in its crowd.
	payload, _ := release.layers.Open(release.key, record)
	seen[id] = struct{}{}
	w.mu.Lock()
	defer w.mu.Unlock()
	release.analyzer.Add(crowd.ID(report.CrowdOf(record)), payload)
	return nil
}

func (w *crowdWindow) releaseOf(record []byte) (*release, error) {
	route, err := report.ParseRoute(record[min(len(record), crowd.IDSize):])
	if err != nil || route.Version != w.version.Fingerprint || route.Window != w.window {
		return nil, report.Misrouted
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if known := w.releases[route.Key]; known != nil {
		return known, nil
	}
	shape, key, err := w.admit(w.manifest, route)
	if err != nil {
		return nil, err
	}
	w.releases[route.Key] = &release{layers: shape.Layers(), key: key, analyzer: crowd.NewAnalyzer(shape.Layers().Scheme, w.rule)}
	return w.releases[route.Key], nil
}
