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
		edge := testbed.Must(transport.Dial(t.Context(), options))
		testbed.Must(config.OpenManifest(testbed.Must(edge.Manifest(t.Context())), p.SignerKey))
		testbed.Check(t, fleet.Send(t.Context(), edge, sealed, fleet.Options{}))
		edge.Close()
	}
	p.expectCounted("activity", sent)
}

func TestAppReportsThroughARentedRelay(t *testing.T) {
	p := start(t, oneAtATime)
	relay, keys := p.rentRelay()
	device := testbed.Must(producers.Open(producers.Options{
		Dir: t.TempDir(), Signer: p.SignerKey.String(), Consent: producers.On,
		Edge: producers.Edge{URL: "ohttp+" + relay, GatewayKeys: keys},
	}))
	defer device.Close()
	testbed.Check(t, device.Refresh(t.Context()))
	testbed.Must(device.Report("activity", producers.Text("walking")))
	testbed.Check(t, device.Flush(t.Context()))
	p.awaitReports("activity", 1)
}

func TestReportsOfAGatewayThatWasTurnedOffStillCount(t *testing.T) {
	version := testbed.Must(config.Compile(config.Metric{Name: "a", Values: activity.Values, Epsilon: 2, MinBatch: 10, Release: config.ReleaseFinal}))
	home := system.Home{Accounts: deploy.Accounts(), Dir: t.TempDir(), Settings: config.Settings{CoreListen: system.AnyPort, GatewayListen: system.AnyPort, GatewayOnly: true}}
	testbed.Check(t, system.Init(home.Dir, config.X25519))
	restart := func() *system.System {
		running := testbed.Must(system.Start(t.Context(), home, system.Roles{Core: true, Aggregators: 1, Versions: []*config.Version{version}}, zerolog.Nop()))
		t.Cleanup(func() { testbed.Check(t, running.Stop()) })
		testbed.Eventually(t, "the collector is ready", func() bool { return running.Ready() == nil })
		return running
	}

	running, window := restart(), version.WindowAt(time.Now())
	keys := fetch(t, http.DefaultClient, bearing(t, "", running.URL(system.Gateway)), http.StatusOK)
	edge := testbed.Must(transport.Dial(t.Context(), transport.Options{URL: "ohttp+" + running.URL(system.Gateway), GatewayKeys: keys}))
	defer edge.Close()
	manifest := testbed.Must(config.OpenManifest(testbed.Must(edge.Manifest(t.Context())), testbed.Must(home.SignerKey(system.DeviceSignerKey))))
	key, _ := manifest.SealingKey(time.Now())
	testbed.Must(testbed.Must(fleet.New(version, []fleet.Group{holding("walking", 20)})).Play(t.Context(), edge, window, key, fleet.Options{}))
	testbed.Check(t, running.Stop())

	home.Settings.GatewayListen = ""
	running = restart()
	authority, core, err := running.Home.Authority()
	testbed.Check(t, err)
	defer core.Close()
	testbed.Must(authority.Close(t.Context(), version.Name, version.Start(window)))
	analyst := testbed.Must(running.Home.Analyst())
	defer analyst.Close()
	if final := testbed.Must(analyst.AwaitFinal(t.Context(), bus.MetricWindowOf(version, window))); final.Reports != 20 {
		t.Errorf("%d reports were counted", final.Reports)
	}
}
