package system

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hushgram/hushgram/internal/aggregator/dashboard"
	"github.com/hushgram/hushgram/internal/aggregator/gateway"
	"github.com/hushgram/hushgram/internal/audit"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/relay"
	"github.com/hushgram/hushgram/internal/relay/ingress"
	"github.com/hushgram/hushgram/internal/relay/intake"
)

const gatewayPollInterval = 5 * time.Second

// PageLink is the page's URL with the analyst's token in its fragment, which a browser sends to
// no server. It is a secret, and is empty if there is no page.
func (s *System) PageLink() string {
	token, err := s.Home.Secret(CollectorAnalystToken)
	if err != nil || s.URL(Page) == "" {
		return ""
	}
	return s.URL(Page) + "/#token=" + url.QueryEscape(token)
}

// startGateway serves the gateway if it has an address. Its reports wait in streams of the
// collector's own account, and one more relay pools and shuffles them like the edge's.
func (s *System) startGateway() error {
	signer, signerErr := s.Home.SignerKey(CollectorSignerKey)
	core, coreErr := s.ConnectCore(bus.CollectorUser, CollectorToken)
	if err := cmp.Or(signerErr, coreErr); err != nil {
		return err
	}
	registry, settings := s.registry(string(Gateway)), s.Home.Settings
	gatewayRelay := relay.New(relay.Options{
		Edge: core, Core: core, Signer: signer, Source: bus.GatewaySource, Sizing: s.Home.sizing(), Log: s.log, Registry: registry,
	})
	if settings.GatewayListen == "" {
		s.workers.Go(func() error { return s.relayForAbsentGateway(core, gatewayRelay) })
		return nil
	}

	keys, err := gateway.LoadKeys(s.Home.Path(CollectorGatewayKeys))
	if err != nil {
		return err
	}
	perSecond := cmp.Or(settings.RateLimit, ingress.DefaultRateLimit)
	// Until the relay's watermark is on the core, a window could become final without these reports.
	in := intake.New(intake.Options{
		Edge: core, Core: core, Signer: signer, Accepting: gatewayRelay.Ready, Gateway: true, Sizing: s.Home.sizing(), Log: s.log, Registry: registry,
	})
	target := ingress.NewHTTP(ingress.HTTPOptions{Intake: in, RateLimit: perSecond, Registry: registry})
	handler, err := gateway.New(gateway.Options{Keys: keys, Target: target, RateLimit: perSecond, Registry: registry})
	if err != nil {
		return err
	}
	s.run(gatewayRelay)
	s.run(in)
	return s.serveHTTP(Gateway, settings.GatewayListen, handler)
}

// relayForAbsentGateway runs the gateway's relay if the project has ever had a gateway. Otherwise turning
// the gateway off would leave its reports unsent, and its old watermark would keep every window open.
func (s *System) relayForAbsentGateway(core *bus.Conn, gatewayRelay *relay.Relay) error {
	for {
		if _, err := core.Documents(bus.StatusStream).Peek(s.ctx, bus.WatermarkKey(bus.GatewaySource)); err == nil {
			return gatewayRelay.Run(s.ctx)
		}
		if !bus.Sleep(s.ctx, gatewayPollInterval) {
			return nil
		}
	}
}

func (s *System) servePage() error {
	signer, signerErr := s.Home.SignerKey(CollectorSignerKey)
	token, tokenErr := s.Home.Secret(CollectorAnalystToken)
	core, coreErr := s.ConnectCore(bus.CollectorUser, CollectorToken)
	if err := cmp.Or(signerErr, tokenErr, coreErr); err != nil {
		return err
	}
	handler, err := dashboard.New(s.ctx, dashboard.Options{
		Core: core, Signer: signer, Token: token, Ready: s.Ready,
		Deployment: audit.Deployment{Apart: !s.runsShuffle(), Caps: audit.Caps(cmp.Or(s.Home.AppCaps, new(policy.Caps)).WithDefaults())},
	})
	if err != nil {
		return err
	}
	return s.serveHTTP(Page, s.Home.Settings.PageListen, handler)
}

func (s *System) serveHealth() error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	s.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "hushgram_ready", Help: "1 while /readyz says ok, and otherwise 0."}, func() float64 {
		if s.Ready() != nil {
			return 0
		}
		return 1
	}))
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.Registry, promhttp.HandlerOpts{}))
	return s.serveHTTP(Health, s.Home.Settings.HealthListen, mux)
}
