package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

// AddRelay starts a relay that has only the edge's folder. It does not wait for [Process.Ready].
func (r *Rig) AddRelay(env ...string) (*Process, error) {
	settings := append(r.workerSettings(), "HUSHGRAM_EDGE_URL="+r.Edge.URL(), "HUSHGRAM_GATE=true")
	relay, err := r.startHushgram(fmt.Sprint("relay-", len(r.Relays)), "relay", append(settings, env...), "edge")
	if err == nil {
		r.Relays = append(r.Relays, relay)
	}
	return relay, err
}

// AddHTTPSRelay starts a relay that also takes reports by HTTPS, in a rig with TLS, and returns its URL.
func (r *Rig) AddHTTPSRelay(ctx context.Context) (string, error) {
	address := local(testbed.FreePort())
	relay, err := r.AddRelay("HUSHGRAM_HTTP_LISTEN="+address,
		"HUSHGRAM_TLS_CERT="+filepath.Join(r.tlsDir(), "tls.crt"), "HUSHGRAM_TLS_KEY="+filepath.Join(r.tlsDir(), "tls.key"))
	if err != nil {
		return "", err
	}
	// With a certificate, the relay's health endpoints use TLS too, so its log is read instead.
	return "https://" + address, Until(ctx, "the relay listens", func() error {
		if log := relay.Log(20); !strings.Contains(log, "health is listening") {
			return errors.New(log)
		}
		return nil
	})
}

// AddAggregator is [Rig.AddRelay] for an aggregator, which has only the collector's folder.
func (r *Rig) AddAggregator(env ...string) (*Process, error) {
	settings := append(r.workerSettings(), "HUSHGRAM_REDIS="+r.Redis.URL)
	aggregator, err := r.startHushgram(fmt.Sprint("aggregator-", len(r.Aggregators)), "aggregator", append(settings, env...), "collector", system.ProjectFile)
	if err == nil {
		r.Aggregators = append(r.Aggregators, aggregator)
	}
	return aggregator, err
}

func (r *Rig) workerSettings() []string {
	settings := []string{"HUSHGRAM_CORE_URL=" + r.Core.URL(), "HUSHGRAM_REPLICAS=" + strconv.Itoa(r.nodes())}
	if r.options.TLS {
		settings = append(settings, "HUSHGRAM_TLS_CA="+r.Home.Settings.TLSCA)
	}
	return slices.Concat(settings, r.options.Env)
}

func (r *Rig) startWorkers(ctx context.Context) error {
	for range r.options.Relays {
		if _, err := r.AddRelay(); err != nil {
			return err
		}
	}
	for range r.options.Aggregators {
		if _, err := r.AddAggregator(); err != nil {
			return err
		}
	}
	return allReady(ctx, slices.Concat(r.Relays, r.Aggregators)...)
}

func (r *Rig) startServe(ctx context.Context) (err error) {
	settings := &r.Home.Settings
	settings.EdgeListen, settings.CoreListen = local(testbed.FreePort()), local(testbed.FreePort())
	env := slices.Concat([]string{
		"HUSHGRAM_EDGE_LISTEN=" + settings.EdgeListen, "HUSHGRAM_CORE_LISTEN=" + settings.CoreListen,
		"HUSHGRAM_HTTP_LISTEN=off", "HUSHGRAM_PAGE_LISTEN=off",
		"HUSHGRAM_NO_FSYNC=" + strconv.FormatBool(r.options.NoFsync),
	}, r.options.Env)
	r.Serve, err = r.startHushgram("serve", "serve", env, "edge", "collector", system.ProjectFile)
	if err != nil {
		return err
	}
	if err := r.Serve.Ready(ctx); err != nil {
		return err
	}
	return r.connect(ctx)
}

func (r *Rig) startHushgram(name, command string, env []string, files ...string) (*Process, error) {
	process, err := r.newProcess(name)
	if err != nil {
		return nil, err
	}
	if err := r.share(process.Dir, files...); err != nil {
		return nil, err
	}
	process.command = []string{r.programs.hushgram, command}
	process.env = append([]string{"HUSHGRAM_HEALTH_LISTEN=" + process.monitorAt("/readyz")}, env...)
	return process, r.launch(process)
}

// Metric adds up a counter or gauge of a worker's /metrics over its labels. One that is absent is zero.
func (p *Process) Metric(ctx context.Context, name string) (sum float64, err error) {
	page, err := p.Get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	for _, series := range families[name].GetMetric() {
		sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
	}
	return sum, err
}
