package faults

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
)

// patience is far more than a test needs on a busy machine.
const patience = 4 * time.Minute

// TestMain runs more tests at once than there are cores, since they mostly wait for timeouts.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	m.Run()
}

func activity() config.Metric {
	metric := config.Metric{Name: "activity", Epsilon: 4}
	for i := range 100 {
		metric.Values = append(metric.Values, fmt.Sprint("value-", i))
	}
	return metric
}

func newProject(t *testing.T, metric config.Metric) *rig.Project {
	t.Helper()
	project, err := rig.NewProject(t.TempDir(), metric)
	testbed.Check(t, err)
	return project
}

// load is sealed reports for one window, and what they add up to.
type load struct {
	version *config.Version
	window  config.Window
	reports [][]byte
	sum     fleet.Tally
}

func seal(t *testing.T, project *rig.Project, at time.Time, reports int) load {
	t.Helper()
	sealed := load{version: project.Versions[0], window: project.Versions[0].WindowAt(at)}
	devices, err := fleet.New(sealed.version, []fleet.Group{
		{Value: config.Value{Text: "value-0"}, Count: int64(reports / 3)},
		{Value: config.Value{Text: "value-1"}, Count: int64(reports - reports/3)},
	})
	testbed.Check(t, err)
	sealed.reports, sealed.sum, err = devices.Seal(t.Context(), sealed.window, project.Key)
	testbed.Check(t, err)
	return sealed
}

// trial is a rig, a device's connection to it, and the reports to send.
type trial struct {
	*rig.Rig
	load
	t    *testing.T
	ctx  context.Context
	edge transport.Transport
}

// newTrial starts a rig for a new project, beside the other tests.
func newTrial(t *testing.T, reports int, options rig.Options) *trial {
	t.Helper()
	t.Parallel()
	options.Project = newProject(t, activity())
	return startTrial(t, seal(t, options.Project, time.Now(), reports), options)
}

func startTrial(t *testing.T, sealed load, options rig.Options) *trial {
	t.Helper()
	// Building the programs is not on the test's clock.
	testbed.Check(t, rig.Build())
	ctx, cancel := context.WithTimeout(t.Context(), patience+time.Duration(len(sealed.reports))*2*time.Millisecond)
	t.Cleanup(cancel)
	running, err := rig.Start(ctx, options)
	testbed.Check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(running.Logs(25))
		}
		testbed.Check(t, running.Close())
	})
	tr := &trial{Rig: running, load: sealed, t: t, ctx: ctx}
	if options.Relays > 0 || options.Serve {
		tr.edge, err = running.Device(ctx)
		testbed.Check(t, err)
	}
	return tr
}

// send delivers reports over about the given duration, or at once if that is zero.
func (tr *trial) send(reports [][]byte, over time.Duration) error {
	var pace fleet.Options
	if over > 0 {
		pace.Rate = float64(len(reports)) / over.Seconds()
	}
	return fleet.Send(tr.ctx, tr.edge, reports, pace)
}

// share is one of several even parts of the reports.
func (l load) share(part, parts int) [][]byte {
	return l.reports[len(l.reports)*part/parts : len(l.reports)*(part+1)/parts]
}

// sendDuring sends all reports, an even share of them while each step runs.
func (tr *trial) sendDuring(steps ...func()) {
	tr.t.Helper()
	for i, step := range steps {
		sent := make(chan error, 1)
		go func() { sent <- tr.send(tr.share(i, len(steps)), time.Second) }()
		step()
		testbed.Check(tr.t, <-sent)
	}
}

// The subjects that show a worker with work in progress: a relay has yet to purge what it
// forwards, and an aggregator that acknowledges one batch holds more.
const (
	forwarding = bus.BatchSubjects
	merging    = "$JS.ACK.>"
)

// midway returns a step that acts at the first sign of an activity on the core.
func (tr *trial) midway(activity string, act func()) func() {
	return func() {
		tr.t.Helper()
		seen := make(chan struct{})
		see := sync.OnceFunc(func() { close(seen) })
		watch, err := tr.Collector.NATS.Subscribe(activity, func(*nats.Msg) { see() })
		testbed.Check(tr.t, err)
		select {
		case <-seen:
			act()
		case <-tr.ctx.Done():
			tr.t.Fatalf("nothing happened on %s", activity)
		}
		testbed.Check(tr.t, watch.Unsubscribe())
	}
}

func (tr *trial) restart(process *rig.Process) {
	tr.t.Helper()
	testbed.Check(tr.t, process.Restart())
	testbed.Check(tr.t, process.Ready(tr.ctx))
}

func (tr *trial) until(what string, holds func() error) {
	tr.t.Helper()
	testbed.Check(tr.t, rig.Until(tr.ctx, what, holds))
}

// awaitLive waits until the live histogram has all that it may show of some number of reports.
func (tr *trial) awaitLive(reports int) {
	tr.t.Helper()
	tr.until("the live histogram has caught up", func() error {
		live, err := tr.Analyst.Histogram(tr.ctx, bus.MetricWindowOf(tr.version, tr.window))
		// The reserve, a step that is too small and a pool that is too small may each be missing.
		if err == nil && live.Reports <= int64(reports-3*tr.version.MinBatch) {
			err = fmt.Errorf("it has %d of %d reports", live.Reports, reports)
		}
		return err
	})
}

// finish closes the window and checks its counters.
func (tr *trial) finish() {
	tr.t.Helper()
	tally, err := tr.Finish(tr.ctx, tr.version, tr.window)
	testbed.Check(tr.t, err)
	tr.requireExact(tally)
}

func (tr *trial) requireExact(tally analysis.Tally) {
	tr.t.Helper()
	if !tally.Final || tally.Incomplete || len(tally.Parts) != 1 {
		tr.t.Fatalf("the tally has final=%v, incomplete=%v and %d parts", tally.Final, tally.Incomplete, len(tally.Parts))
	}
	if counted := tally.Parts[0]; counted.Reports != tr.sum.Reports || !slices.Equal(counted.Counters, tr.sum.Counters) {
		tr.t.Fatalf("the counters differ from the sum sent: %d of %d reports were counted, and %v rejected", counted.Reports, tr.sum.Reports, counted.Rejected)
	}
	if inOneProcess := tr.Serve != nil; tally.Parts[0].Apart == inOneProcess {
		tr.t.Errorf("the tally has apart=%v", tally.Parts[0].Apart)
	}
}

func (tr *trial) edgeAsRelay(url string) *bus.Conn {
	tr.t.Helper()
	conn, err := tr.Home.Connect(bus.Endpoint{URL: url, User: bus.RelayUser, Log: zerolog.Nop()}, system.EdgeRelayToken)
	testbed.Check(tr.t, err)
	tr.t.Cleanup(conn.Close)
	return conn
}

// stored counts the messages in a stream. With no deadline of ours, nats.go bounds each attempt.
func (tr *trial) stored(conn *bus.Conn, stream string) (messages uint64) {
	tr.t.Helper()
	tr.until(stream+" answers", func() error {
		found, err := conn.JetStream.Stream(tr.t.Context(), stream)
		if err == nil {
			messages = found.CachedInfo().State.Msgs
		}
		return err
	})
	return messages
}
