package system_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/streams/histogram"
)

var activity = config.Metric{Name: "activity", Values: []string{"walking", "running", "sleeping"}, Epsilon: 2}

// pipeline is a sandbox with one metric, and the means to act as each party.
type pipeline struct {
	*deploy.Sandbox
	t       *testing.T
	ctx     context.Context
	version *config.Version
	window  config.Window
	logs    *logBuffer
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func compile(t *testing.T, metric config.Metric) *config.Version {
	version, err := config.Compile(metric)
	testbed.Check(t, err)
	return version
}

func startPipeline(t *testing.T, metric config.Metric, options deploy.SandboxOptions) *pipeline {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	p := &pipeline{t: t, ctx: ctx, version: compile(t, metric), logs: new(logBuffer)}
	options.Versions, options.Log = []*config.Version{p.version}, zerolog.New(p.logs)
	var err error
	p.Sandbox, err = deploy.StartSandbox(ctx, options)
	testbed.Check(t, err)
	t.Cleanup(func() {
		if err := p.Stop(); err != nil || t.Failed() {
			t.Errorf("stopped with %v; the log:\n%s", err, p.logs)
		}
	})
	p.window = p.version.WindowAt(time.Now())
	return p
}

// sealAs makes reports of the first value, under any definition, window and key.
func (p *pipeline) sealAs(version *config.Version, window config.Window, key config.PublicKey, devices int64) ([][]byte, fleet.Tally) {
	players, err := fleet.New(version, []fleet.Group{{Value: config.Value{Text: version.Values[0]}, Count: devices}})
	testbed.Check(p.t, err)
	reports, tally, err := players.Seal(p.ctx, window, key)
	testbed.Check(p.t, err)
	return reports, tally
}

func (p *pipeline) seal(devices int64) ([][]byte, fleet.Tally) {
	return p.sealAs(p.version, p.window, p.Key, devices)
}

func (p *pipeline) subject() string {
	return report.Route{Version: p.version.Fingerprint, Window: p.window, Key: p.Key.ID}.Subject()
}

func (p *pipeline) connect(url, user string, token system.File, options ...nats.Option) *nats.Conn {
	secret, err := p.Home.Secret(token)
	testbed.Check(p.t, err)
	conn, err := nats.Connect(url, append(options, nats.UserInfo(user, secret), nats.Timeout(time.Minute))...)
	testbed.Check(p.t, err)
	p.t.Cleanup(conn.Close)
	return conn
}

func (p *pipeline) device(name string, options ...nats.Option) *nats.Conn {
	options = append(options, nats.Name(name), nats.CustomInboxPrefix(report.InboxPrefix(name)))
	return p.connect(p.Home.EdgeURL(), report.DeviceUser, system.DeviceToken, options...)
}

func (p *pipeline) operator(url, user string, token system.File) *bus.Conn {
	conn, err := p.Home.Connect(bus.Endpoint{URL: url, User: user}, token)
	testbed.Check(p.t, err)
	p.t.Cleanup(conn.Close)
	return conn
}

func (p *pipeline) edge() *bus.Conn {
	return p.operator(p.Home.EdgeURL(), bus.RelayUser, system.EdgeRelayToken)
}

func (p *pipeline) core() *bus.Conn {
	return p.operator(p.Home.CoreURL(), bus.CollectorUser, system.CollectorToken)
}

// offer publishes any bytes as a device, and returns the answers in order.
func (p *pipeline) offer(subject string, messages ...[]byte) []report.Answer {
	device := p.device(rand.Text())
	defer device.Close()
	inbox := device.NewInbox() + "."
	replies, err := device.SubscribeSync(inbox + "*")
	testbed.Check(p.t, err)
	for i, message := range messages {
		testbed.Check(p.t, device.PublishRequest(subject, inbox+strconv.Itoa(i), message))
	}
	answers := make([]report.Answer, len(messages))
	for range messages {
		reply, err := replies.NextMsgWithContext(p.ctx)
		testbed.Check(p.t, err)
		i, err := strconv.Atoi(strings.TrimPrefix(reply.Subject, inbox))
		testbed.Check(p.t, errors.Join(err, json.Unmarshal(reply.Data, &answers[i])))
	}
	return answers
}

// expect requires that each message is refused for a reason or, if that is empty, acknowledged.
func (p *pipeline) expect(reason report.Reason, subject string, messages ...[]byte) {
	p.t.Helper()
	for _, answer := range p.offer(subject, messages...) {
		if acked := answer.Sequence > 0 && answer.Error == nil; answer.Reason != reason || acked != (reason == "") {
			p.t.Fatalf("the edge answered %+v, %+v; want the reason %q", answer, answer.Error, reason)
		}
	}
}

func (p *pipeline) sendTo(subject string, messages ...[]byte) {
	p.t.Helper()
	p.expect("", subject, messages...)
}

func (p *pipeline) send(reports [][]byte) {
	p.t.Helper()
	p.sendRefused("", reports)
}

func (p *pipeline) sendRefused(reason report.Reason, reports [][]byte) {
	p.t.Helper()
	route, err := report.ParseRoute(reports[0])
	testbed.Check(p.t, err)
	p.expect(reason, route.Subject(), reports...)
}

func (p *pipeline) finish() *histogram.Histogram {
	final, err := p.Finish(p.ctx, p.version, p.window)
	testbed.Check(p.t, err)
	return final
}

// finishExactly ends the window, and checks that it holds the sum of what was sent.
func (p *pipeline) finishExactly(sent ...fleet.Tally) *histogram.Histogram {
	p.t.Helper()
	final := p.finish()
	want := make([]int64, p.version.Mechanism.Counters())
	var reports int64
	for _, tally := range sent {
		reports += tally.Reports
		for i, count := range tally.Counters {
			want[i] += count
		}
	}
	tally, err := p.Analyst.Tally(p.ctx, bus.MetricWindowOf(p.version, p.window))
	testbed.Check(p.t, err)
	if final.Reports != reports || !slices.Equal(tally.Parts[0].Counters, want) {
		p.t.Fatalf("the final result has %d reports; want %d, with the counters of those sent", final.Reports, reports)
	}
	return final
}

// meter sums a series over all workers, for one reason or, given none, for all.
func (p *pipeline) meter(name string, reason report.Reason) (total float64) {
	families, err := p.Registry.Gather()
	testbed.Check(p.t, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			matches := reason == ""
			for _, label := range series.GetLabel() {
				matches = matches || label.GetValue() == string(reason)
			}
			if matches && family.GetName() == "hushgram_"+name {
				total += series.GetCounter().GetValue()
			}
		}
	}
	return total
}

func (p *pipeline) awaitMeter(name string, reason report.Reason, want float64) {
	p.t.Helper()
	testbed.Eventually(p.t, name+" "+string(reason)+" is counted", func() bool { return p.meter(name, reason) >= want })
	if got := p.meter(name, reason); got != want {
		p.t.Errorf("%s %s is %v, want %v", name, reason, got, want)
	}
}

const (
	intakeRefused      = "intake_refused_reports_total"
	relayRejected      = "relay_rejected_reports_total"
	aggregatorRejected = "aggregator_rejected_reports_total"
	merged             = "aggregator_merged_reports_total"
)

func (p *pipeline) countBySubject(conn *bus.Conn, stream string) map[string]uint64 {
	state, err := conn.Stream(stream).State(p.ctx, ">")
	testbed.Check(p.t, err)
	return state.Counts
}

// awaitRelay waits until the edge's watermark has passed the present. By then the relay has seen
// all that was sent or requested before the call.
func (p *pipeline) awaitRelay() {
	now, status := time.Now(), p.core().Documents(bus.StatusStream)
	testbed.Eventually(p.t, "the relay has caught up", func() bool {
		mark, _, err := bus.GetRecord[bus.Watermark](p.ctx, status, bus.WatermarkKey(bus.EdgeSource))
		return err == nil && mark.Time.After(now)
	})
}

// awaitPublisher takes the previous window from its first report to its final result. By then the
// aggregator has also had several chances to publish the test's own window.
func (p *pipeline) awaitPublisher(version *config.Version) {
	before := p.meter(merged, "")
	reports, _ := p.sealAs(version, p.window-1, p.Key, 100)
	p.send(reports)
	p.awaitMeter(merged, "", before+100)
	_, err := p.Finish(p.ctx, version, p.window-1)
	testbed.Check(p.t, err)
}

// startMerged starts a pipeline on Redis, and returns once 100 reports are merged.
func startMerged(t *testing.T) (*pipeline, *redis.Client, [][]byte, fleet.Tally) {
	options, client := withRedis(t)
	p := startPipeline(t, activity, options)
	reports, sent := p.seal(100)
	p.send(reports)
	p.awaitMeter(merged, "", 100)
	return p, client, reports, sent
}
