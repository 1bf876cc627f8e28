package faults

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
)

func TestWorkersKilledMidStreamLoseNothing(t *testing.T) {
	tr := newTrial(t, 8000, rig.Options{Relays: 1, Aggregators: 1})
	tr.sendDuring(
		tr.midway(merging, func() { tr.restart(tr.Aggregators[0]) }),
		tr.midway(forwarding, func() { tr.restart(tr.Relays[0]) }),
		tr.midway(merging, func() {
			tr.Relays[0].Kill()
			tr.restart(tr.Aggregators[0])
			tr.restart(tr.Relays[0])
		}),
	)
	tr.finish()
}

func TestServeKilledMidStreamLosesNothing(t *testing.T) {
	tr := newTrial(t, 3000, rig.Options{Serve: true})
	kill := func() {
		tr.restart(tr.Serve)
		tr.until("the test has reconnected", func() error { return tr.Collector.NATS.Flush() })
	}
	tr.sendDuring(tr.midway(merging, kill), tr.midway(forwarding, kill))
	tr.finish()

	kill()
	tally, err := tr.AwaitFinal(tr.ctx, tr.version, tr.window)
	testbed.Check(t, err)
	tr.requireExact(tally)
}

func TestWorkersJoinAndDrainUnderLoad(t *testing.T) {
	tr := newTrial(t, 12000, rig.Options{Relays: 1, Aggregators: 1, NoFsync: true})
	join := func() {
		testbed.Check(t, testbed.Must(tr.AddRelay()).Ready(tr.ctx))
		testbed.Check(t, testbed.Must(tr.AddAggregator()).Ready(tr.ctx))
	}
	tr.sendDuring(
		tr.midway(forwarding, func() {
			testbed.Check(t, tr.Relays[0].Terminate(tr.ctx))
			requireNoClaim(tr)
			join()
		}),
		tr.midway(merging, func() { testbed.Check(t, tr.Aggregators[0].Terminate(tr.ctx)) }),
		join,
		func() {
			testbed.Check(t, tr.Relays[1].Terminate(tr.ctx))
			testbed.Check(t, tr.Aggregators[1].Terminate(tr.ctx))
		},
	)
	tr.finish()
}

// requireNoClaim shows that the only relay finished its current pool before it ended.
func requireNoClaim(tr *trial) {
	tr.t.Helper()
	claims, _, err := tr.edgeAsRelay(tr.Edge.URL()).Documents(bus.ClaimsStream).Keys(tr.ctx, report.Subjects)
	if err != nil || len(claims) > 0 {
		tr.t.Fatalf("the relay left the claims %v behind (%v)", claims, err)
	}
}

func TestAWorkerDownPastTheLatePeriodLosesNothing(t *testing.T) {
	workers := map[string]func(*trial) *rig.Process{
		"relay":      func(tr *trial) *rig.Process { return tr.Relays[0] },
		"aggregator": func(tr *trial) *rig.Process { return tr.Aggregators[0] },
	}
	t.Parallel()
	for name, choose := range workers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			metric := activity()
			metric.Window, metric.Late = time.Second, time.Second
			project := newProject(t, metric)
			tr := startTrial(t, load{}, rig.Options{Project: project, Relays: 1, Aggregators: 1, NoFsync: true})
			if name == "aggregator" {
				choose(tr).Kill()
			}

			// A busy machine may miss the deadline, and then tries a window further off.
			lead := time.Second
			tr.until("the reports are in time", func() error {
				tr.load, lead = seal(t, project, time.Now().Add(lead), 1050), 2*lead
				return tr.send(tr.reports, 0)
			})
			// The relay had to take the reports first. At least the 50 that fill no batch are still at the edge.
			choose(tr).Kill()
			time.Sleep(time.Until(tr.version.Deadline(tr.window)) + 3*time.Second)

			tr.restart(choose(tr))
			err := tr.send(seal(t, project, tr.version.Start(tr.window), 200).reports, 0)
			if _, refused := errors.AsType[*transport.RejectedError](err); !refused {
				t.Errorf("late reports gave %v", err)
			}
			tally, err := tr.AwaitFinal(tr.ctx, tr.version, tr.window)
			testbed.Check(t, err)
			tr.requireExact(tally)
		})
	}
}

// With no relay to answer its callout, a stock server turns a device away. That must not pass for a wrong token.
func TestDevicesKeepTryingWhileNoRelayAdmitsThem(t *testing.T) {
	tr := newTrial(t, 500, rig.Options{Relays: 1, Aggregators: 1, NoFsync: true})
	tr.Relays[0].Kill()
	tr.restart(tr.Edge.Servers[0])
	var failures int
	testbed.Check(t, fleet.Send(tr.ctx, tr.edge, tr.reports, fleet.Options{Retrying: func(error) {
		// The first failure may be that of the old connection.
		failures++
		if failures == 2 {
			if err := tr.Relays[0].Restart(); err != nil {
				t.Error(err)
			}
		}
	}}))
	tr.finish()
}

func TestAStockEdgeWithTheFirstReleasesAccountsTakesReports(t *testing.T) {
	tr := newTrial(t, 600, rig.Options{Relays: 1, Aggregators: 1})
	accounts := testbed.Must(os.ReadFile("testdata/first-release-edge.conf"))
	testbed.Check(t, os.WriteFile(filepath.Join(tr.Dir, "nats", "edge.conf"), accounts, 0o600))
	tr.restart(tr.Edge.Servers[0])
	tr.restart(tr.Relays[0])
	testbed.Check(t, tr.send(tr.reports, 0))
	testbed.Must(tr.edge.Manifest(tr.ctx))
	tr.finish()
}
