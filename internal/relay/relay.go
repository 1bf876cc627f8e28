// Package relay moves reports from the edge to the core: it strips everything but their
// bytes, pools them, shuffles each pool and splits it by shard. It holds no key that opens a
// value and keeps no state outside NATS, so any number can run, and any can be killed.
//
// Begin with [New] and [Relay.Run]. A relay is also the first stage of a crowd, and a [Shuffler]
// is the second.
package relay

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
)

const (
	pollInterval = 200 * time.Millisecond
	drainGrace   = 10 * time.Second
)

// Options configure a relay.
type Options struct {
	Edge, Core *bus.Conn
	// MQTT has the reports that wait for an intake. It is zero for the gateway.
	MQTT bus.MQTT
	// Signer is the only key whose manifests the relay follows.
	Signer config.SignerKey
	// Source names the edge to the collector. The default is [bus.EdgeSource].
	Source string
	// Apart says that whoever runs this relay does not run the collector. Without it, batches claim no shuffle.
	Apart      bool
	FirstStage FirstStage
	Sizing     bus.Sizing
	Log        zerolog.Logger
	Registry   prometheus.Registerer
}

// Relay is one worker.
type Relay struct {
	edge, core *bus.Conn
	mqtt       bus.MQTT
	signer     config.SignerKey
	source     string
	apart      bool
	firstStage FirstStage
	sizing     bus.Sizing
	log        zerolog.Logger
	meters     meters

	control *bus.Control
	reports bus.Stream
	claims  bus.DocumentStore
	// lastError is the outcome of the latest poll.
	lastError atomic.Pointer[error]

	// Only the polling loop uses these.
	cutoffs map[bus.MetricWindow]time.Time
	// delayedSince is when the relay learned of each early close.
	delayedSince  map[bus.MetricWindow]time.Time
	maxCloseDelay time.Duration
	lastWatermark bus.Watermark
	// hasUnchecked says that the stream may hold junk that the first release stored.
	hasUnchecked bool

	jobs          jobSet
	wholePoolLock sync.Mutex
	receiptLock   sync.Mutex
}

// New prepares a relay, without using the network.
func New(options Options) *Relay {
	relay := &Relay{
		edge:          options.Edge,
		core:          options.Core,
		mqtt:          options.MQTT,
		source:        cmp.Or(options.Source, bus.EdgeSource),
		apart:         options.Apart,
		firstStage:    options.FirstStage,
		sizing:        options.Sizing,
		log:           options.Log,
		meters:        newMeters(options.Registry, options.Source),
		control:       bus.NewControl(options.Core, options.Signer),
		reports:       options.Edge.Stream(bus.ReportsStream),
		claims:        options.Edge.Documents(bus.ClaimsStream),
		signer:        options.Signer,
		maxCloseDelay: maxCloseDelay,
		delayedSince:  map[bus.MetricWindow]time.Time{},
		jobs:          newJobSet(min(2*runtime.GOMAXPROCS(0), 8)),
	}
	_ = relay.recordError(errors.New("the relay is starting"))
	return relay
}

// Run relays until the context ends, then finishes the pools that it has started. It survives any outage
// of the edge or the core.
func (r *Relay) Run(ctx context.Context) error {
	draining, cancel := bus.Draining(ctx, drainGrace)
	defer cancel()
	var forwarding sync.WaitGroup
	defer forwarding.Wait()

	edgeIsSetUp := false
	bus.Repeat(ctx, r.log, "relay reports", pollInterval, func(ctx context.Context) error {
		if !edgeIsSetUp {
			if err := r.setUp(ctx); err != nil {
				return r.recordError(err)
			}
			edgeIsSetUp = true
		}
		if r.hasUnchecked {
			if err := r.removeUnchecked(ctx); err != nil {
				edgeIsSetUp = !bus.IsMissingStream(err)
				return r.recordError(err)
			}
			r.hasUnchecked = false
		}
		current, err := r.takeSnapshot(ctx)
		if err != nil {
			edgeIsSetUp = !bus.IsMissingStream(err)
			return r.recordError(err)
		}
		r.dispatch(ctx, draining, &forwarding, current)
		err = r.recordError(r.publishWatermark(ctx, current))
		bus.Sleep(ctx, current.pause())
		return err
	})
	return nil
}

func (r *Relay) setUp(ctx context.Context) error {
	if err := r.edge.SetUpEdge(ctx, r.sizing); err != nil {
		return err
	}
	r.hasUnchecked = true
	return r.loadCutoffs(ctx)
}

// Ready returns nil while the relay can reach both sides, has a manifest, and the core takes its batches.
func (r *Relay) Ready() error { return errors.Join(*r.lastError.Load(), r.core.Refusal()) }

func (r *Relay) recordError(err error) error {
	r.lastError.Store(&err)
	return err
}
