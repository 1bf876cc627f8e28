// Package aggregator is the collector's worker: it opens the batches on the core, merges them
// into a store exactly once, publishes live histograms and makes windows final.
//
// No worker owns a window or shard, so any number can run and any can be killed.
// Begin with [New] and
// [Aggregator.Run]; an [Authority] edits the manifest that they follow.
package aggregator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
)

// Store holds the sketches of open windows.
type Store = store.Store

// RedisOptions say how to reach Redis or Valkey.
type RedisOptions = store.RedisOptions

// OpenRedis returns a store that any number of workers can share.
func OpenRedis(ctx context.Context, options RedisOptions) (Store, error) {
	return store.OpenRedis(ctx, options)
}

// AwaitRedis is [OpenRedis], but waits for a server that is away, as during a failover.
func AwaitRedis(ctx context.Context, options RedisOptions, log zerolog.Logger) (opened Store, err error) {
	bus.RepeatUntil(ctx, log, "start", 500*time.Millisecond, func(ctx context.Context) (bool, error) {
		opened, err = OpenRedis(ctx, options)
		return !errors.Is(err, store.ErrUnreachable), err
	})
	return opened, err
}

// OpenEmbedded returns a store in a file, for the workers of one process.
func OpenEmbedded(path string, fsync bool) (Store, error) { return store.OpenBolt(path, fsync) }

// Options configure a worker.
type Options struct {
	Core  *bus.Conn
	Store Store
	// SignerKey is the only key whose manifests the worker follows.
	SignerKey config.SignerKey
	// KeyDir holds the keys that open reports. It is read again as keys rotate.
	KeyDir string
	// Signer, if given, lets this worker renew the manifest and complete key rotations.
	// At least one worker needs it.
	Signer *keystore.Signer
	// Versions go into the first manifest, if the core has none. Later edits go through an [Authority].
	Versions []*config.Version
	// Sources name the senders of batches. A window is final only after their watermarks have
	// passed it, and those of any other source that has ever reported to this core.
	Sources []string
	// Apart says that whoever runs this worker runs neither the edge nor a shuffler. Without it,
	// results claim nothing against the collector beyond local ε.
	Apart bool
	// Retention is how long results are kept after their window's end. Zero keeps them for ever.
	Retention time.Duration
	Sizing    bus.Sizing
	Log       zerolog.Logger
	Registry  prometheus.Registerer
}

// Aggregator is one worker.
type Aggregator struct {
	options Options
	id      string
	log     zerolog.Logger
	meters  meters
	store   store.Store
	keys    *keyring
	control *bus.Control
	batches bus.Stream
	status  bus.DocumentStore
	results bus.DocumentStore
	stale   staleWindows
	health  health
	// repairedLosses counts the losses of results that maintenance has dealt with.
	repairedLosses int
}

// New prepares a worker, without using the network.
func New(options Options) (*Aggregator, error) {
	keys := &keyring{dir: options.KeyDir}
	if err := keys.reload(); err != nil {
		return nil, err
	}
	worker := &Aggregator{
		options: options,
		id:      rand.Text(),
		log:     options.Log,
		meters:  newMeters(options.Registry),
		store:   options.Store,
		keys:    keys,
		stale:   staleWindows{windows: map[bus.MetricWindow]struct{}{}},
		control: bus.NewControl(options.Core, options.SignerKey),
		batches: options.Core.Stream(bus.BatchesStream),
		status:  options.Core.Documents(bus.StatusStream),
		results: options.Core.Documents(bus.ResultsStream),
	}
	_ = worker.health.record(startingUp, errors.New("the aggregator is starting"))
	return worker, nil
}

// Run works until the context ends, then finishes the batches that it has begun. It waits out any
// outage of the core or the store.
func (a *Aggregator) Run(ctx context.Context) error {
	started := bus.RepeatUntil(ctx, a.log, "start", 250*time.Millisecond, func(ctx context.Context) (bool, error) {
		err := a.health.record(startingUp, a.setUp(ctx))
		return err == nil, err
	})
	if !started {
		return nil
	}

	var jobs sync.WaitGroup
	jobs.Go(func() { bus.Repeat(ctx, a.log, "read batches", 250*time.Millisecond, a.consume) })
	jobs.Go(func() { a.publishLive(ctx) })
	jobs.Go(func() { a.sweep(ctx) })
	jobs.Go(func() { a.runMaintenance(ctx) })
	jobs.Wait()
	return nil
}

func (a *Aggregator) setUp(ctx context.Context) error {
	if err := a.options.Core.SetUpCore(ctx, a.options.Sizing); err != nil {
		return err
	}
	if _, err := a.consumer(ctx); err != nil {
		return err
	}
	if a.options.Signer != nil {
		err := a.authority().listMissingKeys(ctx)
		if errors.Is(err, bus.ErrNoManifest) {
			_, err = a.authority().Publish(ctx, a.options.Versions)
		}
		if err != nil {
			return err
		}
	}
	_, err := a.control.Refresh(ctx)
	return err
}

func (a *Aggregator) authority() *Authority {
	return NewAuthority(a.options.Core, a.options.Signer, a.options.KeyDir)
}

// Ready returns nil while the worker can reach the core and the store, holds every key in use,
// and can finish the windows that are due.
func (a *Aggregator) Ready() error { return a.health.failure() }

type healthCheck int

const (
	startingUp healthCheck = iota
	reachingCore
	reachingStore
	holdingKeys
	finishingWindows
	healthChecks
)

// health keeps the latest outcome of each health check.
type health struct {
	mu       sync.Mutex
	failures [healthChecks]error
}

// record stores the outcome of a check, and returns it.
func (h *health) record(check healthCheck, err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failures[check] = err
	return err
}

func (h *health) failure() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := errors.Join(h.failures[:]...); err != nil {
		return fmt.Errorf("not ready: %w", err)
	}
	return nil
}
