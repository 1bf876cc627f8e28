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
	surveyRest = 200 * time.Millisecond
	drainGrace = 10 * time.Second
)

// Options configure a relay.
type Options struct {
	Edge, Core *bus.Conn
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
	source     string
	apart      bool
	firstStage FirstStage
	sizing     bus.Sizing
	log        zerolog.Logger
	meters     meters

	control *bus.Control
	reports bus.Stream
	claims  bus.DocumentStore
	// trouble is why the last survey failed.
	trouble atomic.Pointer[error]

	// The survey owns these.
	cutoffs   map[bus.MetricWindow]time.Time
	announced bus.Watermark
	served    newestSerial

	turns       turns
	wholeInHand sync.Mutex
}

// New prepares a relay, without using the network.
func New(options Options) *Relay {
	relay := &Relay{
		edge:       options.Edge,
		core:       options.Core,
		source:     cmp.Or(options.Source, bus.EdgeSource),
		apart:      options.Apart,
		firstStage: options.FirstStage,
		sizing:     options.Sizing,
		log:        options.Log,
		meters:     newMeters(options.Registry, options.Source),
		control:    bus.NewControl(options.Core, options.Signer),
		reports:    options.Edge.Stream(bus.ReportsStream),
		claims:     options.Edge.Documents(bus.ClaimsStream),
		served:     newestSerial{edge: options.Edge, signer: options.Signer},
		turns:      newTurns(min(2*runtime.GOMAXPROCS(0), 8)),
	}
	_ = relay.noteTrouble(errors.New("the relay is starting"))
	return relay
}

// Run relays until the context ends, then finishes the pools in hand. It outlasts any outage
// of the edge or the core.
func (r *Relay) Run(ctx context.Context) error {
	stopServing, err := r.serveManifest()
	if err != nil {
		return err
	}
	defer stopServing()

	draining, cancel := bus.Draining(ctx, drainGrace)
	defer cancel()
	var forwarding sync.WaitGroup
	defer forwarding.Wait()

	edgeIsSetUp := false
	bus.Repeat(ctx, r.log, "relay reports", surveyRest, func(ctx context.Context) error {
		if !edgeIsSetUp {
			if err := r.edge.SetUpEdge(ctx, r.sizing); err != nil {
				return r.noteTrouble(err)
			}
			edgeIsSetUp = true
		}
		view, err := r.survey(ctx)
		if err != nil {
			edgeIsSetUp = !bus.IsMissingStream(err)
			return r.noteTrouble(err)
		}
		r.dispatch(ctx, draining, &forwarding, view)
		return r.noteTrouble(r.announce(ctx, view))
	})
	return nil
}

// Ready returns nil while the relay can reach both sides, has a manifest, and the core takes its batches.
func (r *Relay) Ready() error { return errors.Join(*r.trouble.Load(), r.core.Refusal()) }

func (r *Relay) noteTrouble(err error) error {
	r.trouble.Store(&err)
	return err
}
