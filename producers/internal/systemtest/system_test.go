// Package systemtest has the tests of the SDK and its transports that need real servers. No package
// imports it, so "go mod tidy" in an app does not download those servers.
package systemtest

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/internal/edgetest"
	"github.com/hushgram/hushgram/producers/transport"
)

var must = edgetest.Must

// exactMetric has so little noise that a hundred reports all tell the truth, except once in a million runs.
// Its window is long, so that a test almost certainly runs within one.
func exactMetric(values ...string) config.Metric {
	return config.Metric{Name: "activity", Values: values, Mechanism: "grr", Epsilon: 20, MinBatch: 2, Shards: 2, Window: config.MaxDuration}
}

func startSandbox(t *testing.T, metric config.Metric) (*deploy.Sandbox, *config.Version) {
	versions := edgetest.Compile(t, metric)
	sandbox, err := deploy.StartSandbox(t.Context(), deploy.SandboxOptions{
		Versions: versions,
		Settings: config.Settings{HTTPListen: system.AnyPort, WebSocketListen: system.AnyPort},
	})
	must(t, err)
	t.Cleanup(func() { must(t, sandbox.Stop()) })
	return sandbox, versions[0]
}

func edgeOf(t *testing.T, sandbox *deploy.Sandbox, service system.Service) producers.Edge {
	edge, err := sandbox.Home.Device()
	must(t, err)
	edge.URL = sandbox.URL(service)
	return edge
}

func expectFinal(t *testing.T, sandbox *deploy.Sandbox, version *config.Version, want string) {
	t.Helper()
	final, err := sandbox.Finish(t.Context(), version, version.WindowAt(time.Now()))
	must(t, err)
	got := fmt.Sprint(final.Reports, ":")
	for _, value := range final.Values {
		got += fmt.Sprintf(" %s=%.0f", value.Value, math.Abs(value.Estimate))
	}
	if got != want {
		t.Errorf("the result is %q, want %q", got, want)
	}
}

func TestDevicesAndAFleetAreCountedByTheRealPipeline(t *testing.T) {
	t.Setenv("CI", "true") // A device that trusts a sandbox works in CI too.
	sandbox, version := startSandbox(t, exactMetric("walking", "running"))
	for _, service := range []system.Service{system.Edge, system.WebSocket, system.HTTP} {
		edge := edgeOf(t, sandbox, service)
		device, err := producers.Open(producers.Options{
			Dir: t.TempDir(), Edge: edge, Signer: sandbox.SignerKey.String(), Consent: producers.On, Caps: producers.Caps{Report: 20, Daily: 20},
		})
		must(t, err)
		receipt, err := device.Report("activity", producers.Text("running"))
		must(t, err)
		must(t, device.Flush(t.Context()))
		must(t, device.Close())
		if record, err := receipt.Record(); err != nil || record.Outcome != producers.Acknowledged {
			t.Errorf("%s: the record is %+v: %v", service, record, err)
		}

		link, err := transport.Dial(t.Context(), edge)
		must(t, err)
		walkers, err := fleet.New(version, []fleet.Group{{Value: config.Value{Text: "walking"}, Count: 20}})
		must(t, err)
		_, err = walkers.Play(t.Context(), link, version.WindowAt(time.Now()), sandbox.Key, fleet.Options{})
		must(t, err)
		link.Close()
	}
	expectFinal(t, sandbox, version, "63: walking=60 running=3")
}

func TestTheBackgroundSendsWithoutBeingAsked(t *testing.T) {
	activity := config.Metric{Name: "activity", Values: []string{"walking", "running"}, Epsilon: 2}
	fast := config.Metric{Name: "used", Type: config.TypeBoolean, Epsilon: 2, Window: time.Second, Late: time.Hour}
	edge := edgetest.New(t, time.Now(), activity, fast)
	server := edge.ServeNATS(0, nil)
	d, err := producers.Open(producers.Options{
		Dir: t.TempDir(), Edge: producers.Edge{URL: server.ClientURL(), Token: edgetest.Token}, Signer: edge.Signer.Public().String(),
		Consent: producers.On, AllowCI: true, Observed: map[string]producers.Rule{"used": producers.Any}, Caps: producers.Caps{Daily: 1000},
	})
	must(t, err)
	defer d.Close()
	_, err = d.Report("activity", producers.Text("walking"))
	must(t, err)
	testbed.Eventually(t, "both metrics have arrived", func() bool {
		d.Observe("used", producers.Bool(true))
		arrived := map[config.Fingerprint]bool{}
		for _, message := range server.Messages() {
			shape, _ := edge.Open(message.Data, edge.Key)
			arrived[shape.Version] = true
		}
		return len(arrived) == 2
	})
}
