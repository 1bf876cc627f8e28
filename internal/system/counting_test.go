package system_test

import (
	"bytes"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

func withRedis(t *testing.T) (deploy.SandboxOptions, *redis.Client) {
	url := testbed.Redis(t)
	client := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(url, "redis://")})
	t.Cleanup(func() { client.Close() })
	return deploy.SandboxOptions{Relays: 2, Aggregators: 2, Settings: config.Settings{Redis: url}}, client
}

// spoilt has the header and length of a report, and noise for the rest.
func spoilt(model []byte) []byte {
	garbage := bytes.Clone(model)
	rand.Read(garbage[report.HeaderSize:])
	return garbage
}

func TestBadReportsAreCountedByReasonAndSpoilNothing(t *testing.T) {
	for _, kem := range []config.KEM{config.X25519, config.XWing} {
		t.Run(kem.String(), func(t *testing.T) {
			t.Parallel()
			p := startPipeline(t, activity, deploy.SandboxOptions{KEM: kem})
			reports, sent := p.seal(120)
			var cut [][]byte
			for length := range reports[0] {
				cut = append(cut, reports[0][:length])
			}
			shape, err := report.NewShape(p.version, p.window, p.Key)
			testbed.Check(t, err)
			outOfRange, err := shape.Seal(bytes.Repeat([]byte{0xff}, p.version.Mechanism.ReportSize()))
			testbed.Check(t, err)
			yesterdays, _ := p.sealAs(p.version, p.window-1, p.Key, 1)
			sameEnc := bytes.Clone(reports[1])
			sameEnc[len(sameEnc)-1]++

			p.expect(report.Malformed, p.subject(), cut...)
			p.expect(report.Misrouted, p.subject(), yesterdays[0])
			p.expect(report.Misrouted, "reports.*.*.*", reports[0])
			p.expect(report.Misrouted, "reports.what.is.this", reports[0])
			p.send(slices.Concat([][]byte{sameEnc, spoilt(reports[0]), outOfRange}, reports))
			final := p.finishExactly(sent)

			p.awaitMeter(intakeRefused, report.Malformed, float64(len(cut)))
			p.awaitMeter(intakeRefused, report.Misrouted, 3)
			if final.Rejected[string(report.Undecryptable)] != 2 || final.Rejected[string(report.OutOfRange)] != 1 {
				t.Errorf("the result lists as rejected: %v", final.Rejected)
			}
		})
	}
}

func TestADeviceWithOtherParametersIsRejected(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	louder, wider := activity, activity
	louder.Epsilon, wider.Values = 4, append(slices.Clone(activity.Values), "cycling")
	for _, metric := range []config.Metric{louder, wider} {
		reports, _ := p.sealAs(compile(t, metric), p.window, p.Key, 5)
		p.sendRefused(report.UnknownMetric, reports)
		// Claiming the right fingerprint does not help: it is bound into the ciphertext.
		copy(reports[0][2:], p.version.Fingerprint[:])
		p.send(reports[:1])
	}
	stranger, err := keystore.GenerateKey(9, config.X25519)
	testbed.Check(t, err)
	reports, _ := p.sealAs(p.version, p.window, stranger.Public(), 3)
	p.sendRefused(report.UnknownKey, reports)

	reports, sent := p.seal(100)
	p.send(reports)
	p.finishExactly(sent)
	p.awaitMeter(intakeRefused, report.UnknownMetric, 10)
	p.awaitMeter(intakeRefused, report.UnknownKey, 3)
	p.awaitMeter(aggregatorRejected, report.Undecryptable, 2)
}

func TestTheAggregatorTrustsNoBatch(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	reports, sent := p.seal(100)
	everything := bus.Batch{Pool: 100, Reports: slices.Concat(reports, reports[:1])}.Encode()[0]
	var batches []*nats.Msg
	for index := range p.version.Shards + 1 {
		subject := bus.Shard{Metric: p.version.Name, Version: p.version.Fingerprint, Window: p.window, Index: index}.Subject()
		batches = append(batches, &nats.Msg{Subject: subject, Data: []byte("garbage")}, &nats.Msg{Subject: subject, Data: everything})
	}
	batches = append(batches, &nats.Msg{Subject: "batches.*.*.*.*", Data: everything})
	core := p.core()
	testbed.Check(t, core.Store(p.ctx, batches))

	final := p.finishExactly(sent)
	if final.Rejected[string(report.Misrouted)] != 15*101 || final.Rejected[string(report.Duplicate)] != 1 || final.Rejected[string(report.Malformed)] != 16 {
		t.Errorf("the result lists as rejected: %v", final.Rejected)
	}
	testbed.Eventually(t, "the core is empty", func() bool { return len(p.countBySubject(core, bus.BatchesStream)) == 0 })
}

func TestResentReportsCountOnce(t *testing.T) {
	t.Parallel()
	p, client, reports, sent := startMerged(t)
	more, sentLater := p.seal(30)
	p.send(slices.Concat(reports, more, reports))
	p.finishExactly(sent, sentLater)

	core := p.core()
	testbed.Eventually(t, "ids and batches are deleted", func() bool {
		return len(client.Keys(p.ctx, "*:ids").Val()) == 0 && len(p.countBySubject(core, bus.BatchesStream)) == 0
	})
}

func TestWhatRedisLosesIsReplayed(t *testing.T) {
	t.Parallel()
	p, client, _, sent := startMerged(t)
	testbed.Check(t, client.FlushAll(p.ctx).Err())
	p.awaitMeter(merged, "", 200)

	testbed.Check(t, client.FlushAll(p.ctx).Err())
	p.finishExactly(sent)
}

func TestAFastClockCountsAndAFarFutureDoesNot(t *testing.T) {
	t.Parallel()
	minutely := activity
	minutely.Window = time.Minute
	options, client := withRedis(t)
	p := startPipeline(t, minutely, options)
	for _, future := range []time.Time{time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC), time.Now().Add(24 * time.Hour)} {
		reports, _ := p.sealAs(p.version, p.version.WindowAt(future), p.Key, 100)
		p.sendRefused(report.Early, reports)
	}
	if keys, batches := client.DBSize(p.ctx).Val(), p.countBySubject(p.core(), bus.BatchesStream); keys != 0 || len(batches) != 0 {
		t.Fatalf("reports from the future made %d keys and the batches %v", keys, batches)
	}

	p.window = p.version.WindowAt(time.Now().Add(90 * time.Second))
	reports, sent := p.seal(100)
	p.send(reports)
	p.finishExactly(sent)
}

func TestAFinalResultNeverMoves(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	reports, sent := p.seal(103)
	p.send(reports)
	before := p.finishExactly(sent)
	core := p.core()
	testbed.Eventually(t, "the core is empty", func() bool { return len(p.countBySubject(core, bus.BatchesStream)) == 0 })

	late, _ := p.seal(3)
	p.sendRefused(report.Closed, late)
	shard := bus.Shard{Metric: p.version.Name, Version: p.version.Fingerprint, Window: p.window}
	testbed.Check(t, core.Store(p.ctx, []*nats.Msg{{Subject: shard.Subject(), Data: bus.Batch{Reports: late}.Encode()[0]}}))
	p.awaitMeter(aggregatorRejected, report.Late, 3)
	if after := p.finishExactly(sent); after.Revision != before.Revision {
		t.Errorf("the histogram went from revision %d to %d", before.Revision, after.Revision)
	}
}

func TestAWindowBecomesFinalByItself(t *testing.T) {
	t.Parallel()
	brief := activity
	brief.Window, brief.Late, brief.MinBatch = time.Second, time.Second, 2
	p := startPipeline(t, brief, deploy.SandboxOptions{})
	// A window a little ahead leaves a busy machine time to send.
	p.window = p.version.WindowAt(time.Now().Add(8 * time.Second))
	reports, _ := p.seal(3)
	p.send(reports)
	final, err := p.Analyst.AwaitFinal(p.ctx, bus.MetricWindowOf(p.version, p.window))
	if err != nil || final.Reports != 3 || time.Now().Before(p.version.Deadline(p.window)) {
		t.Fatalf("got %+v (%v)", final, err)
	}
}

func TestALongerLatePeriodDoesNotReopenAFinalWindow(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	reports, sent := p.seal(100)
	p.send(reports)
	before := p.finishExactly(sent)
	// As time would: the marker that stops live updates and the request to close are both cleared away.
	core, window := p.core(), bus.MetricWindowOf(p.version, p.window)
	testbed.Eventually(t, "the core is empty", func() bool { return len(p.countBySubject(core, bus.BatchesStream)) == 0 })
	testbed.Check(t, core.Documents(bus.ResultsStream).Remove(p.ctx, bus.LiveKey(window.Metric, window.Period()), bus.AnyRevision))
	testbed.Check(t, core.Documents(bus.ControlStream).Remove(p.ctx, bus.CloseKey(window.Metric, window.Period()), bus.AnyRevision))
	edge := p.edge()
	testbed.Eventually(t, "the edge forgets its cutoff", func() bool {
		records, err := edge.EdgeRecords(p.ctx, p.SignerKey)
		return err == nil && len(records.Closed) == 0
	})

	longer := activity
	longer.Late = 100 * time.Hour
	edited := compile(t, longer)
	_, err := p.Authority.Publish(p.ctx, []*config.Version{edited})
	testbed.Check(t, err)
	reports, _ = p.sealAs(edited, p.window, p.Key, 100)
	p.send(reports)
	p.awaitMeter(merged, "", 200)
	p.awaitPublisher(edited)
	if after, err := p.Analyst.Histogram(p.ctx, window); err != nil || after.Revision != before.Revision {
		t.Fatalf("the final histogram became %+v (%v)", after, err)
	}
}

func TestANearlyFullCoreKeepsRoomToFinishWindows(t *testing.T) {
	t.Parallel()
	oneShard := activity
	oneShard.Shards = 1
	p := startPipeline(t, oneShard, deploy.SandboxOptions{})
	core := p.core()
	testbed.Check(t, core.SetUpCore(p.ctx, bus.Sizing{MaxBytes: 45_000}))
	reports, sent := p.seal(500)
	p.send(reports)
	control := bus.NewControl(core, p.SignerKey)
	testbed.Eventually(t, "the core asks for closed windows only", func() bool {
		state, err := control.Refresh(p.ctx)
		return err == nil && state.ClosedOnly
	})
	p.awaitRelay()

	others, sentNext := p.sealAs(p.version, p.window-1, p.Key, 300)
	remainder, sentLast := p.seal(30)
	p.send(others)
	p.send(remainder)
	p.finishExactly(sent, sentLast)
	p.window--
	p.awaitMeter(merged, "", 830)
	p.finishExactly(sentNext)
}
