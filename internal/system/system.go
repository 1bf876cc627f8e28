// Package system runs any combination of the edge, relays, shuffler, core and aggregators in one
// process, from a project's folder.
//
// [Init] makes such a folder, and [Start] runs it.
package system

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/pass/issuer"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/relay/gate"
)

// Roles say what runs in a process.
type Roles struct {
	// Edge and Core are embedded NATS servers.
	Edge, Core          bool
	Relays, Aggregators int
	// Shuffler is the second stage of crowd metrics, with a NATS server of its own.
	Shuffler bool
	// Issuer signs passes. A process with both servers also runs it if the settings give it an address.
	Issuer bool
	// Versions are the project's metrics. With an embedded core they are published at the
	// start; otherwise only if the core has no manifest yet.
	Versions []*config.Version
	// Caps, if set, must allow the Versions that an embedded core publishes.
	Caps *policy.Caps
	// Throwaway says that the data will be deleted, so that nothing needs to reach the disk.
	Throwaway bool
}

// Accounts holds the text of the NATS configuration that sets up each embedded server's accounts.
// Package deploy supplies it, from the same files that stock servers include.
type Accounts struct{ Edge, Core, Shuffler string }

// Service names something that listens.
type Service string

// The services that a process can offer.
const (
	Edge      Service = "edge"
	WebSocket Service = "websocket"
	MQTT      Service = "mqtt"
	HTTP      Service = "http"
	Core      Service = "core"
	Shuffler  Service = "shuffler"
	Gateway   Service = "gateway"
	Page      Service = "page"
	Health    Service = "health"
)

// System is the running parts of one process.
type System struct {
	// Home has the URLs of the embedded servers in its settings.
	Home Home
	// Registry holds what /metrics serves.
	Registry *prometheus.Registry

	roles      Roles
	log        zerolog.Logger
	edge, core *embeddedServer
	shuffler   *embeddedServer
	issuer     *issuer.Issuer
	urls       map[Service]string
	checks     []func() error
	evictor    *gate.Evictor
	// announceInbox takes the gate's word of a new device to the intakes.
	announceInbox func(prefix string, sender fair.Sender)
	// guard is shared by the HTTP listeners, so that its limits are the whole process's.
	guard fair.Guard

	ctx      context.Context
	cancel   context.CancelFunc
	workers  *errgroup.Group
	cleanUps []func()
	stopped  func() error
}

// Start runs the roles until the context ends or [System.Stop] is called. It returns once
// the listeners are up; workers wait by themselves for servers that run elsewhere.
func Start(ctx context.Context, home Home, roles Roles, log zerolog.Logger) (*System, error) {
	s := &System{Home: home, Registry: prometheus.NewRegistry(), roles: roles, log: log, urls: map[Service]string{}, guard: newGuard(home.Settings.BehindProxy)}
	ctx, s.cancel = context.WithCancel(ctx)
	s.workers, s.ctx = errgroup.WithContext(ctx)
	s.stopped = sync.OnceValue(s.shutDown)
	s.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	steps := []struct {
		wanted bool
		start  func() error
	}{
		{true, home.Settings.Check},
		{roles.Core, s.startCore},
		{roles.Issuer || roles.Edge && roles.Core && home.Settings.IssuerListen != "", s.startIssuer},
		{roles.Aggregators > 0, s.startAggregators},
		{roles.Aggregators > 0, s.listPassKeys},
		{roles.Shuffler, s.startShuffler},
		// The edge starts once the manifest is published, so that its first device gets the new one.
		{roles.Edge, s.startEdge},
		{roles.Edge || roles.Relays > 0, s.startIntake},
		{roles.Edge || roles.Relays > 0 && home.Settings.Gate, s.startGate},
		{roles.Relays > 0, s.startRelays},
		{roles.Aggregators > 0, s.startGateway},
		{roles.Edge || roles.Relays > 0, s.monitorEdge},
		{roles.Core || roles.Aggregators > 0, s.monitorCore},
		{roles.Aggregators > 0 && home.Settings.PageListen != "", s.servePage},
		{home.Settings.HealthListen != "", s.serveHealth},
	}
	for _, step := range steps {
		if !step.wanted {
			continue
		}
		if err := step.start(); err != nil {
			return nil, errors.Join(err, s.Stop())
		}
	}
	return s, nil
}

// retryTimeouts repeats a step of the start for as long as an embedded server is too slow to answer
// it, which is when its disk stalls. Any other error ends the start.
func (s *System) retryTimeouts(step func(context.Context) error) (err error) {
	bus.RepeatUntil(s.ctx, s.log, "start", 0, func(ctx context.Context) (bool, error) {
		err = step(ctx)
		return !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil, err
	})
	return err
}

// URL is where a service listens, or empty if it does not.
func (s *System) URL(service Service) string { return s.urls[service] }

// Ready returns nil while every stream can be written to, and every worker can do its job.
func (s *System) Ready() error {
	errs := []error{s.ctx.Err()}
	for _, check := range s.checks {
		errs = append(errs, check())
	}
	return errors.Join(errs...)
}

// AwaitReady returns once [System.Ready] gives nil, or with its error if the system stops first.
func (s *System) AwaitReady() error {
	for s.Ready() != nil {
		if !bus.Sleep(s.ctx, 10*time.Millisecond) {
			return s.Ready()
		}
	}
	return nil
}

// Wait returns when the context has ended, or a worker has failed, and all has stopped.
func (s *System) Wait() error { return s.stopped() }

// Stop lets the workers finish their current work, then stops the servers.
func (s *System) Stop() error {
	s.cancel()
	return s.Wait()
}

func (s *System) shutDown() error {
	<-s.ctx.Done()
	err := s.workers.Wait()
	for _, cleanUp := range slices.Backward(s.cleanUps) {
		cleanUp()
	}
	return err
}

// onStop registers a function to run once the workers have stopped. They run in reverse order.
func (s *System) onStop(cleanUp func()) { s.cleanUps = append(s.cleanUps, cleanUp) }

func (s *System) listening(service Service, url string) string {
	s.urls[service] = url
	s.log.Info().Str("url", url).Msgf("%s is listening", service)
	return url
}
