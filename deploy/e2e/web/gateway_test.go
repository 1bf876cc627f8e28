package web

import (
	"net/http"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
)

func TestOneReportByEveryWayCountsOnce(t *testing.T) {
	p := start(t, activity)
	relay, keys := p.rentRelay()
	sealed, sent := p.seal("activity", holding("walking", 120))
	for _, options := range []transport.Options{
		{URL: "ohttp+" + relay, GatewayKeys: keys},
		{URL: p.URL(system.HTTP), Token: p.deviceToken},
		{URL: p.URL(system.Edge), Token: p.deviceToken},
	} {
		edge := must(transport.Dial(t.Context(), options))(t)
		must(config.OpenManifest(must(edge.Manifest(t.Context()))(t), p.SignerKey))(t)
		check(t, fleet.Send(t.Context(), edge, sealed, fleet.Options{}))
		edge.Close()
	}
	p.expectCounted("activity", sent)
}

func TestAppReportsThroughARentedRelay(t *testing.T) {
	p := start(t, oneAtATime)
	relay, keys := p.rentRelay()
	device := must(producers.Open(producers.Options{
		Dir: t.TempDir(), Signer: p.SignerKey.String(), Consent: producers.On,
		Edge: producers.Edge{URL: "ohttp+" + relay, GatewayKeys: keys},
	}))(t)
	defer device.Close()
	check(t, device.Refresh(t.Context()))
	must(device.Report("activity", producers.Text("walking")))(t)
	check(t, device.Flush(t.Context()))
	p.awaitReports("activity", 1)
}

func TestReportsOfAGatewayThatWasTurnedOffStillCount(t *testing.T) {
	version := must(config.Compile(config.Metric{Name: "a", Values: activity.Values, Epsilon: 2, MinBatch: 10, Release: config.ReleaseFinal}))(t)
	home := system.Home{Accounts: deploy.Accounts(), Dir: t.TempDir(), Settings: config.Settings{CoreListen: system.AnyPort, GatewayListen: system.AnyPort, GatewayOnly: true}}
	check(t, system.Init(home.Dir, config.X25519))
	restart := func() *system.System {
		running := must(system.Start(t.Context(), home, system.Roles{Core: true, Aggregators: 1, Versions: []*config.Version{version}}, zerolog.Nop()))(t)
		t.Cleanup(func() { check(t, running.Stop()) })
		testbed.Eventually(t, "the collector is ready", func() bool { return running.Ready() == nil })
		return running
	}

	running, window := restart(), version.WindowAt(time.Now())
	keys := fetch(t, http.DefaultClient, bearing(t, "", running.URL(system.Gateway)), http.StatusOK)
	edge := must(transport.Dial(t.Context(), transport.Options{URL: "ohttp+" + running.URL(system.Gateway), GatewayKeys: keys}))(t)
	defer edge.Close()
	manifest := must(config.OpenManifest(must(edge.Manifest(t.Context()))(t), must(home.SignerKey(system.DeviceSignerKey))(t)))(t)
	key, _ := manifest.SealingKey(time.Now())
	must(must(fleet.New(version, []fleet.Group{holding("walking", 20)}))(t).Play(t.Context(), edge, window, key, fleet.Options{}))(t)
	check(t, running.Stop())

	home.Settings.GatewayListen = ""
	running = restart()
	authority, core, err := running.Home.Authority()
	check(t, err)
	defer core.Close()
	must(authority.Close(t.Context(), version.Name, version.Start(window)))(t)
	analyst := must(running.Home.Analyst())(t)
	defer analyst.Close()
	if final := must(analyst.AwaitFinal(t.Context(), bus.MetricWindowOf(version, window)))(t); final.Reports != 20 {
		t.Errorf("%d reports were counted", final.Reports)
	}
}
