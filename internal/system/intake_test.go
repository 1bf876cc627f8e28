package system_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

// sendUntilRefused offers each report once from several devices, and counts the acknowledged
// ones and those whose fate the edge could not tell. It stops at the first refusal for good.
func (p *pipeline) sendUntilRefused(want report.Reason) (acked, unknown int64) {
	var mu sync.Mutex
	var devices sync.WaitGroup
	for range 4 {
		devices.Go(func() {
			for refused := false; !refused; {
				reports, _ := p.seal(20)
				for _, answer := range p.offer(p.subject(), reports...) {
					mu.Lock()
					switch {
					case answer.Error == nil:
						acked++
					case *answer.Retry:
						unknown++
					case answer.Reason != want:
						p.t.Errorf("a report was refused as %s", string(answer.Reason))
					}
					mu.Unlock()
					refused = refused || answer.Error != nil && !*answer.Retry
				}
			}
		})
	}
	devices.Wait()
	return acked, unknown
}

func TestExactlyTheAcknowledgedReportsCountWhenAWindowEnds(t *testing.T) {
	brief := activity
	brief.Window, brief.Late, brief.MinBatch = time.Second, time.Second, 2
	for reason, metric := range map[report.Reason]config.Metric{report.Late: brief, report.Closed: activity} {
		t.Run(string(reason), func(t *testing.T) {
			t.Parallel()
			p := startPipeline(t, metric, deploy.SandboxOptions{})
			var closing sync.WaitGroup
			if reason == report.Late {
				p.window++
			} else {
				closing.Go(func() {
					testbed.Eventually(t, "reports are counted", func() bool { return p.meter(merged, "") > 0 })
					p.finish()
				})
			}
			acked, unknown := p.sendUntilRefused(reason)
			closing.Wait()
			if final := p.finish(); final.Reports < acked || final.Reports > acked+unknown {
				t.Errorf("%d reports count, of %d acknowledged and %d in doubt", final.Reports, acked, unknown)
			}
		})
	}
}

func TestAGroupOfManyPoolsIsStoredWhole(t *testing.T) {
	t.Parallel()
	hourly := activity
	hourly.Window, hourly.MinBatch = time.Hour, 1
	p := startPipeline(t, hourly, deploy.SandboxOptions{})
	var bundles []*nats.Msg
	for back := range config.Window(30) {
		reports, _ := p.sealAs(p.version, p.window-back%15, p.Key, 3)
		bundles = append(bundles, bus.NewBundle(testbed.Must(report.ParseRoute(reports[0])), 3, slices.Concat(reports...)))
	}
	if sequences := testbed.Must(p.edge().StoreBundles(p.ctx, bundles)); sequences[0] != 1 || sequences[29] != 30 {
		t.Errorf("the sequences are %v", sequences)
	}
	p.awaitMeter(merged, "", 90)
}

func TestAnEdgeWithoutRelayOrCoreTakesReports(t *testing.T) {
	a := startApart(t)
	a.awaitEdgeManifest()
	a.stopCollector()
	testbed.Check(t, a.System.Stop())
	a.System = a.start(system.Roles{Edge: true})
	reports, sent := a.seal(100)
	a.send(reports)
	testbed.Check(t, a.System.Stop())

	a.startCore()
	a.startAggregator()
	a.startEdge()
	a.finishExactly(sent)
}

func TestNoReportIsTakenWhileAnOlderRelayRuns(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	older := testbed.Must(p.edge().NATS.QueueSubscribe(report.ManifestSubject, "relays", func(request *nats.Msg) {
		_ = request.RespondMsg(&nats.Msg{Header: nats.Header{report.ManifestSizeHeader: {"500"}}})
	}))
	reports, _ := p.seal(1)
	testbed.Eventually(t, "the intake refuses", func() bool { return p.offer(p.subject(), reports[0])[0].Reason == "not_ready" })
	testbed.Check(t, older.Unsubscribe())
	testbed.Eventually(t, "the intake accepts", func() bool { return p.offer(p.subject(), reports[0])[0].Error == nil })
}

// The first release let devices write anything into the stream.
func TestAnEdgeThatIsStuckOnJunkRecovers(t *testing.T) {
	for name, junk := range map[string]struct {
		count   int
		subject func(i int, pool string) string
		size    int
	}{
		"not UTF-8":           {2, func(i int, _ string) string { return "reports." + string([]byte{0xfe + byte(i)}) + ".1.1" }, 1},
		"wildcards":           {2, func(int, string) string { return "reports.*.*.*" }, 1},
		"long subjects":       {3000, func(i int, _ string) string { return fmt.Sprintf("reports.%s.%d.1", strings.Repeat("<", 3900), i) }, 1},
		"padded reports":      {20, func(_ int, pool string) string { return pool }, report.MaxSize},
		"random fingerprints": {2000, func(int, string) string { return fmt.Sprintf("reports.%x.1.1", rand.Text()[:12]) }, 75},
	} {
		t.Run(name, func(t *testing.T) {
			a := startApart(t)
			a.awaitEdgeManifest()
			testbed.Check(t, a.System.Stop())
			a.System = a.start(system.Roles{Edge: true})
			reports, sent := a.seal(60)
			var messages []*nats.Msg
			for _, sealed := range reports[:30] {
				messages = append(messages, &nats.Msg{Subject: "intake." + a.subject(), Data: sealed})
			}
			edge := a.edge()
			testbed.Check(t, edge.Store(a.ctx, messages))
			stream := testbed.Must(edge.JetStream.Stream(a.ctx, bus.ReportsStream))
			settings := stream.CachedInfo().Config
			settings.Subjects = append(settings.Subjects, report.Subjects)
			testbed.Must(edge.JetStream.UpdateStream(a.ctx, settings))
			for i := range junk.count {
				testbed.Check(t, edge.NATS.Publish(junk.subject(i, a.subject()), make([]byte, junk.size)))
			}
			testbed.Eventually(t, "the junk is stored", func() bool { return testbed.Must(stream.Info(a.ctx)).State.Msgs == uint64(30+junk.count) })
			a.send(reports[30:])
			testbed.Check(t, a.System.Stop())

			a.startEdge()
			a.awaitMeter(relayRejected, "", float64(junk.count))
			more, sentLater := a.seal(40)
			a.send(more)
			a.finishExactly(sent, sentLater)
			if left := a.countBySubject(a.edge(), bus.ReportsStream); len(left) > 0 {
				t.Errorf("%d subjects are left", len(left))
			}
		})
	}
}
