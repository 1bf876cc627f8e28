package system

import (
	"cmp"
	"net/url"
	"time"

	"github.com/hushgram/hushgram/internal/aggregator/dashboard"
	"github.com/hushgram/hushgram/internal/aggregator/gateway"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/relay"
	"github.com/hushgram/hushgram/internal/relay/ingress"
)

// CollectorGatewayKeys is the folder of the gateway's keys. It is made when a gateway first starts.
const CollectorGatewayKeys File = "collector/gateway"

const gatewaySearchRest = 5 * time.Second

// PageLink is the page's URL with the analyst's token in its fragment, which a browser sends to
// no server. It is a secret, and is empty if there is no page.
func (s *System) PageLink() string {
	token, err := s.Home.Secret(CollectorAnalystToken)
	if err != nil || s.URL(Page) == "" {
		return ""
	}
	return s.URL(Page) + "/#token=" + url.QueryEscape(token)
}

func (s *System) serveIngress() (err error) {
	options := ingress.Options{RateLimit: s.Home.Settings.RateLimit, Log: s.log, Registry: s.registry(string(HTTP))}
	if options.Signer, err = s.Home.SignerKey(EdgeSignerKey); err != nil {
		return err
	}
	if options.Token, err = s.Home.Secret(EdgeDeviceToken); err != nil {
		return err
	}
	if options.Edge, err = s.connectEdge(bus.RelayUser, EdgeRelayToken); err != nil {
		return err
	}
	if options.Core, err = s.ConnectCore(bus.RelayUser, EdgeCoreToken); err != nil {
		return err
	}
	handler := ingress.New(options)
	s.run(handler)
	return s.serveHTTP(HTTP, s.Home.Settings.HTTPListen, handler)
}

// startGateway serves the gateway if it has an address. Its reports wait in streams of the
// collector's own account, and one more relay pools and shuffles them like the edge's.
func (s *System) startGateway() error {
	signer, err := s.Home.SignerKey(CollectorSignerKey)
	if err != nil {
		return err
	}
	core, err := s.ConnectCore(bus.CollectorUser, CollectorToken)
	if err != nil {
		return err
	}
	registry, settings := s.registry(string(Gateway)), s.Home.Settings
	shuffler := relay.New(relay.Options{
		Edge: core, Core: core, Signer: signer, Source: bus.GatewaySource, Sizing: s.Home.sizing(), Log: s.log, Registry: registry,
	})
	if settings.GatewayListen == "" {
		s.workers.Go(func() error { return s.relayForAbsentGateway(core, shuffler) })
		return nil
	}

	keys, err := gateway.LoadKeys(s.Home.Path(CollectorGatewayKeys))
	if err != nil {
		return err
	}
	perSecond := cmp.Or(settings.RateLimit, ingress.DefaultRateLimit)
	// Until the relay's watermark is on the core, a window could become final without these reports.
	target := ingress.New(ingress.Options{
		Edge: core, Core: core, Signer: signer, Accepting: shuffler.Ready, RefuseCrowds: true,
		RateLimit: perSecond, Log: s.log, Registry: registry,
	})
	handler, err := gateway.New(gateway.Options{Keys: keys, Target: target, RateLimit: perSecond, Registry: registry})
	if err != nil {
		return err
	}
	s.run(shuffler)
	s.run(target)
	return s.serveHTTP(Gateway, settings.GatewayListen, handler)
}

// relayForAbsentGateway runs the gateway's relay once the project has had a gateway. Otherwise
// turning that off would strand its reports, and its watermark would hold every window open.
func (s *System) relayForAbsentGateway(core *bus.Conn, shuffler *relay.Relay) error {
	for {
		if _, err := core.Documents(bus.StatusStream).Peek(s.ctx, bus.WatermarkKey(bus.GatewaySource)); err == nil {
			return shuffler.Run(s.ctx)
		}
		if !bus.Sleep(s.ctx, gatewaySearchRest) {
			return nil
		}
	}
}

func (s *System) servePage() (err error) {
	options := dashboard.Options{Ready: s.Ready}
	if options.Signer, err = s.Home.SignerKey(CollectorSignerKey); err != nil {
		return err
	}
	if options.Token, err = s.Home.Secret(CollectorAnalystToken); err != nil {
		return err
	}
	if options.Core, err = s.ConnectCore(bus.CollectorUser, CollectorToken); err != nil {
		return err
	}
	handler, err := dashboard.New(s.ctx, options)
	if err != nil {
		return err
	}
	return s.serveHTTP(Page, s.Home.Settings.PageListen, handler)
}
