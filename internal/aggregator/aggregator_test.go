package aggregator

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

const testMinBatch = 10

// rig is a worker on a real core. The worker does not run: tests call its steps one at a time.
type rig struct {
	*Aggregator
	versionWindow
	t       *testing.T
	ctx     context.Context
	key     config.PublicKey
	analyst *streams.Client
}

func newRig(t *testing.T, dimensions ...config.Dimension) *rig {
	t.Parallel()
	core, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	testbed.Check(t, err)
	core.Start()
	t.Cleanup(func() {
		core.Shutdown()
		core.WaitForShutdown()
	})
	testbed.Eventually(t, "the core listens", func() bool { return core.ReadyForConnections(time.Second) })
	conn, err := bus.Connect(bus.Endpoint{URL: core.ClientURL(), Log: zerolog.Nop()})
	testbed.Check(t, err)
	t.Cleanup(conn.Close)

	version, err := config.Compile(config.Metric{Name: "m", Values: []string{"a", "b"}, Epsilon: 2, MinBatch: testMinBatch, Shards: 1, Dimensions: dimensions})
	testbed.Check(t, err)
	signer, err := keystore.GenerateSigner()
	testbed.Check(t, err)
	key, err := keystore.GenerateKey(1, config.X25519)
	testbed.Check(t, err)
	keyDir := t.TempDir() + "/keys"
	testbed.Check(t, key.Save(keyDir))
	worker, err := New(Options{
		Core: conn, SignerKey: signer.Public(), Signer: signer, KeyDir: keyDir, Versions: []*config.Version{version},
		Apart: true, Log: zerolog.Nop(), Registry: prometheus.NewRegistry(),
	})
	testbed.Check(t, err)
	testbed.Check(t, worker.setUp(t.Context()))
	r := &rig{Aggregator: worker, t: t, ctx: t.Context(), key: key.Public(), analyst: streams.NewClient(conn)}
	r.versionWindow = versionWindow{version, version.WindowAt(time.Now())}
	r.emptyStore()
	return r
}

func (r *rig) emptyStore() {
	empty, err := store.OpenBolt(r.t.TempDir()+"/sketches.db", false)
	testbed.Check(r.t, err)
	r.t.Cleanup(func() { testbed.Check(r.t, empty.Close()) })
	r.store = empty
}

// deliver stores a batch on the core, merges it, and returns its sequence.
func (r *rig) deliver(reports [][]byte) uint64 {
	subject := r.shards()[0].Subject()
	batch := &nats.Msg{Subject: subject, Data: bus.Batch{Pool: len(reports), Reports: reports}.Encode()[0]}
	testbed.Check(r.t, r.options.Core.Store(r.ctx, []*nats.Msg{batch}))
	message, err := r.batches.Last(r.ctx, subject)
	testbed.Check(r.t, err)
	testbed.Check(r.t, r.merge(r.ctx, message, r.store, false))
	return message.Sequence
}

// newReports returns sealed reports, and the counters that they add up to.
func (r *rig) newReports(devices int64) ([][]byte, []int64) { return r.newReportsIn(0, devices) }

func (r *rig) newReportsIn(publicGroup int, devices int64) ([][]byte, []int64) {
	shape, err := report.NewShape(r.version, r.window, r.key)
	testbed.Check(r.t, err)
	item, err := r.version.Item(config.Value{Text: "a"})
	testbed.Check(r.t, err)
	reports, counters := make([][]byte, devices), make([]int64, r.version.Counters())
	for i := range reports {
		payload, err := r.version.Mechanism.Randomize(privacy.NewRand(), item, new(privacy.Memo))
		testbed.Check(r.t, err)
		payload = r.version.Payload(publicGroup, payload)
		cells, err := r.version.Increments(nil, payload)
		testbed.Check(r.t, err)
		for _, cell := range cells {
			counters[cell]++
		}
		reports[i], err = shape.Seal(payload)
		testbed.Check(r.t, err)
	}
	return reports, counters
}

func (r *rig) deliverNew(devices int64) uint64 {
	reports, _ := r.newReports(devices)
	return r.deliver(reports)
}

// updateLive publishes the window's first live update.
func (r *rig) updateLive() *histogram.Histogram {
	_, err := newLivePublisher(r.Aggregator).refresh(r.ctx, r.metricWindow())
	testbed.Check(r.t, err)
	return r.published()
}

func (r *rig) snapshot() coreSnapshot {
	snapshot, err := r.takeSnapshot(r.ctx)
	testbed.Check(r.t, err)
	return snapshot
}

func (r *rig) finishWindow() *histogram.Histogram {
	testbed.Check(r.t, r.finish(r.ctx, r.metricWindow(), r.snapshot()))
	return r.published()
}

func (r *rig) published() *histogram.Histogram {
	h, err := r.analyst.Histogram(r.ctx, r.metricWindow())
	testbed.Check(r.t, err)
	return h
}

func (r *rig) counters() []int64 {
	tally, err := r.analyst.Tally(r.ctx, r.metricWindow())
	testbed.Check(r.t, err)
	return tally.Parts[0].Counters
}

func TestEachReportCountsOnceThoughTheStoreIsEmptied(t *testing.T) {
	r := newRig(t)
	reports, sent := r.newReports(30)
	r.deliver(slices.Concat(reports[:20], reports[:1], [][]byte{[]byte("not a report")}))
	r.emptyStore()
	r.deliver(reports[10:])
	final := r.finishWindow()
	if !slices.Equal(r.counters(), sent) || final.Incomplete || final.Rejected["duplicate"] != 11 || final.Rejected["malformed"] != 1 {
		t.Errorf("got %v in %+v; want %v", r.counters(), final, sent)
	}
	if again := r.finishWindow(); again.Revision != final.Revision {
		t.Errorf("finishing again changed the result to %+v", again)
	}
}

func TestALiveUpdateLeavesOutTheFirstValidReports(t *testing.T) {
	r := newRig(t)
	first, _ := r.newReports(testMinBatch)
	rest, shown := r.newReports(12)
	r.deliver(slices.Concat(first[:4], first[:4], [][]byte{[]byte("not a report")}))
	r.deliver(slices.Concat(first, rest))
	if live := r.updateLive(); live.Reports != 12 || !slices.Equal(r.counters(), shown) {
		t.Errorf("the update has %d reports and the counters %v; want 12 and %v", live.Reports, r.counters(), shown)
	}
	if final := r.finishWindow(); final.Reports != 22 || final.Guarantee.Analyst.Reports != testMinBatch {
		t.Errorf("the final result has %d reports and the guarantee %+v", final.Reports, final.Guarantee)
	}
}
