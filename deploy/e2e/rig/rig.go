// Package rig runs Hushgram as it is deployed, for system tests and benchmarks: stock NATS
// servers and Redis on the shipped configuration, and each worker as a process of its own,
// all on loopback. It needs Linux.
//
// Begin with [Start], and end with [Rig.Close].
package rig

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/producers/transport"
	"github.com/hushgram/hushgram/streams"
)

// Options describe a rig. Only Project is needed.
type Options struct {
	Project *Project
	// Relays and Aggregators may be zero; more can be added later. Relays admit devices,
	// so a device can connect only while one runs.
	Relays, Aggregators int
	// Env is added to the environment of those workers.
	Env []string
	// Clustered runs three servers on each side, in place of one.
	Clustered bool
	// NoFsync lets the edge acknowledge before it writes to disk. The core always waits.
	NoFsync bool
	Redis   Topology
	// RedisOptions are added to redis-server's command line, such as "--maxmemory", "4gb".
	RedisOptions []string
	// TLS protects every connection to NATS and Redis. Routes always have it.
	TLS bool
	// Proxied puts a [Proxy] before every server.
	Proxied bool
	// Issuer, if set, turns passes on.
	Issuer *Issuer
	// Serve runs `hushgram serve` alone, in place of all the above.
	Serve bool
}

// Rig is a running deployment.
type Rig struct {
	*Project
	// Dir holds each process's folder and log.
	Dir        string
	Edge, Core *NATS
	Redis      *Redis
	// Serve is the only process, when the options ask for it.
	Serve *Process
	// Relays and Aggregators list every worker that was started.
	Relays, Aggregators []*Process

	// Home has the credentials of all parties, and the addresses of this rig.
	Home      system.Home
	Analyst   *streams.Client
	Authority *aggregator.Authority
	// Collector is the connection behind Authority.
	Collector *bus.Conn
	Manifest  *config.Manifest

	options  Options
	programs programs

	mu        sync.Mutex
	processes []*Process
	proxies   []*Proxy
	cleanUps  []func()
}

// Start returns once every process is ready. The context bounds only that wait.
func Start(ctx context.Context, options Options) (*Rig, error) {
	built, err := findPrograms()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "hushgram-rig-")
	if err != nil {
		return nil, err
	}
	r := &Rig{Project: options.Project, Dir: dir, Home: system.Home{Dir: options.Project.dir}, options: options, programs: built}
	start := r.startApart
	if options.Serve {
		start = r.startServe
	}
	if err := start(ctx); err != nil {
		err = errors.Join(err, errors.New(r.Logs(10)))
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Rig) startApart(ctx context.Context) error {
	if err := errors.Join(writeCertificates(r.tlsDir()), os.CopyFS(filepath.Join(r.Dir, "nats"), os.DirFS(Shipped("nats")))); err != nil {
		return err
	}
	if r.options.TLS {
		r.Home.Settings.TLSCA = filepath.Join(r.tlsDir(), "ca.crt")
	}
	servers, starting := errgroup.WithContext(ctx)
	servers.Go(func() (err error) {
		r.Edge, err = r.startNATS(starting, "edge", r.Home.EdgeVariables)
		return err
	})
	servers.Go(func() (err error) {
		r.Core, err = r.startNATS(starting, "core", r.Home.CoreVariables)
		return err
	})
	servers.Go(func() (err error) {
		r.Redis, err = r.startRedis(starting)
		return err
	})
	if err := servers.Wait(); err != nil {
		return err
	}
	// A device takes one address, so a cluster needs a load balancer.
	r.Home.Settings.EdgeURL, r.Home.Settings.CoreURL = r.Edge.URL(), r.Core.URL()
	if r.options.Clustered {
		balancer, err := r.proxy(r.Edge.fronts...)
		if err != nil {
			return err
		}
		r.Home.Settings.EdgeURL = r.Edge.scheme + balancer
	}
	if err := r.connect(ctx); err != nil {
		return err
	}
	if r.options.Issuer == nil {
		return r.startWorkers(ctx)
	}
	r.options.Env = append(slices.Clone(r.options.Env), "HUSHGRAM_ISSUER_URL="+r.options.Issuer.url)
	if err := r.startWorkers(ctx); err != nil {
		return err
	}
	return r.awaitPasses(ctx)
}

// connect opens the clients of the core, and publishes the project's metrics if nobody has.
func (r *Rig) connect(ctx context.Context) (err error) {
	r.Authority, r.Collector, err = r.Home.Authority()
	if err != nil {
		return err
	}
	r.onClose(r.Collector.Close)
	r.Analyst, err = r.Home.Analyst()
	if err != nil {
		return err
	}
	r.onClose(r.Analyst.Close)
	return Until(ctx, "the manifest is published", func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, bus.RequestTimeout)
		defer cancel()
		err = r.Collector.SetUpCore(ctx, bus.Sizing{Replicas: r.nodes()})
		if err == nil {
			r.Manifest, err = r.Authority.Publish(ctx, r.Versions)
		}
		return err
	})
}

// Device opens a device's connection to the edge. It is closed with the rig.
func (r *Rig) Device(ctx context.Context) (transport.Transport, error) {
	options, err := r.Home.Device()
	if err != nil {
		return nil, err
	}
	var edge transport.Transport
	err = Until(ctx, "the edge admits a device", func() (err error) {
		edge, err = transport.Dial(ctx, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	r.onClose(edge.Close)
	return edge, nil
}

// Finish ends a window early, and returns its final tally.
func (r *Rig) Finish(ctx context.Context, version *config.Version, window config.Window) (analysis.Tally, error) {
	err := Until(ctx, "the core takes the request to close", func() error {
		// nats.go would wait for a lost reply until the context's own deadline.
		ctx, cancel := context.WithTimeout(ctx, bus.RequestTimeout)
		defer cancel()
		_, err := r.Authority.Close(ctx, version.Name, version.Start(window))
		return err
	})
	if err != nil {
		return analysis.Tally{}, err
	}
	return r.AwaitFinal(ctx, version, window)
}

// AwaitFinal returns a window's tally once it is final.
func (r *Rig) AwaitFinal(ctx context.Context, version *config.Version, window config.Window) (tally analysis.Tally, err error) {
	metricWindow := bus.MetricWindowOf(version, window)
	err = Until(ctx, "the window is final", func() (err error) {
		_, err = r.Analyst.AwaitFinal(ctx, metricWindow)
		if err == nil {
			tally, err = r.Analyst.Tally(ctx, metricWindow)
		}
		return err
	})
	return tally, err
}

// Processes lists every process that was started, servers included.
func (r *Rig) Processes() []*Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.processes)
}

// Proxies lists the proxies and load balancers.
func (r *Rig) Proxies() []*Proxy {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.proxies)
}

// Logs returns the last lines of every process's log.
func (r *Rig) Logs(lines int) (logs string) {
	for _, process := range r.Processes() {
		logs += "--- " + process.Name + "\n" + process.Log(lines)
	}
	return logs
}

// Close kills every process and removes the rig's folder. The project stays.
func (r *Rig) Close() error {
	for _, process := range r.Processes() {
		process.Kill()
	}
	for _, cleanUp := range slices.Backward(r.cleanUps) {
		cleanUp()
	}
	return os.RemoveAll(r.Dir)
}

func (r *Rig) onClose(cleanUp func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanUps = append(r.cleanUps, cleanUp)
}

func (r *Rig) tlsDir() string { return filepath.Join(r.Dir, "tls") }

func (r *Rig) nodes() int {
	if r.options.Clustered {
		return 3
	}
	return 1
}

// Until calls a check until it returns nil. If the context ends first, it says what it waited for.
func Until(ctx context.Context, what string, check func() error) error {
	var last error
	for {
		err := check()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			last = err
		}
		if !bus.Sleep(ctx, 50*time.Millisecond) {
			return errors.Join(errors.New("gave up waiting until "+what), cmp.Or(last, err))
		}
	}
}
