package system_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/streams/histogram"
)

// apart is a pipeline whose edge, core and aggregator start and stop separately. Its System is the
// edge with a relay, and Redis is never emptied.
type apart struct {
	*pipeline
	home              system.Home
	server, collector *system.System
}

func newApart(t *testing.T) *apart {
	a := &apart{pipeline: &pipeline{Sandbox: new(deploy.Sandbox), t: t, ctx: t.Context(), version: compile(t, activity)}}
	a.window = a.version.WindowAt(time.Now())
	a.home = system.Home{Accounts: deploy.Accounts(), Dir: t.TempDir(), Settings: config.Settings{
		EdgeListen: system.AnyPort, CoreListen: testbed.FreeAddress(t), NoFsync: true,
	}}
	testbed.Check(t, system.Init(a.home.Dir, config.X25519))
	var err error
	a.SignerKey, err = a.home.SignerKey(system.DeviceSignerKey)
	testbed.Check(t, err)
	return a
}

func startApart(t *testing.T) *apart {
	t.Parallel()
	a := newApart(t)
	a.home.Settings.Redis = testbed.Redis(t)
	a.startCore()
	a.startAggregator()
	a.startEdge()
	a.Key, _ = a.manifest().SealingKey(time.Now())
	return a
}

func (a *apart) start(roles system.Roles) *system.System {
	system, err := system.Start(a.ctx, a.home, roles, zerolog.Nop())
	testbed.Check(a.t, err)
	a.t.Cleanup(func() { testbed.Check(a.t, system.Stop()) })
	return system
}

func (a *apart) startEdge() { a.System = a.start(system.Roles{Edge: true, Relays: 1}) }

func (a *apart) startCore() {
	a.server = a.start(system.Roles{Core: true, Throwaway: true})
	a.connectToCore()
}

func (a *apart) connectToCore() {
	authority, conn, err := a.home.Authority()
	testbed.Check(a.t, err)
	a.t.Cleanup(conn.Close)
	a.Authority = authority
	a.Analyst, err = a.home.Analyst()
	testbed.Check(a.t, err)
	a.t.Cleanup(a.Analyst.Close)
}

func (a *apart) startAggregator() {
	a.collector = a.start(system.Roles{Aggregators: 1, Versions: []*config.Version{a.version}})
	testbed.Eventually(a.t, "the aggregator is ready", func() bool { return a.collector.Ready() == nil })
}

func (a *apart) coreDir() string { return filepath.Join(a.home.DataDir(), "core") }

func (a *apart) stopCollector() {
	testbed.Check(a.t, a.collector.Stop())
	testbed.Check(a.t, a.server.Stop())
}

func (a *apart) loseCore() {
	a.stopCollector()
	testbed.Check(a.t, os.RemoveAll(a.coreDir()))
}

// snapshotCore copies the folder of a stopped core, and returns a function that puts the copy back.
func (a *apart) snapshotCore() (putBack func()) {
	snapshot := a.t.TempDir()
	testbed.Check(a.t, os.CopyFS(snapshot, os.DirFS(a.coreDir())))
	return func() {
		testbed.Check(a.t, os.RemoveAll(a.coreDir()))
		testbed.Check(a.t, os.CopyFS(a.coreDir(), os.DirFS(snapshot)))
	}
}

// count sends a multiple of min_batch reports, and waits until the core has them all.
func (a *apart) count(key config.PublicKey, devices int64) fleet.Tally {
	reports, sent := a.sealAs(a.version, a.window, key, devices)
	a.send(reports)
	edge := a.edge()
	testbed.Eventually(a.t, "the edge is empty", func() bool { return len(a.countBySubject(edge, bus.ReportsStream)) == 0 })
	return sent
}

func (a *apart) rotate() config.PublicKey {
	fresh, err := a.Authority.StageKey(a.ctx, config.X25519)
	testbed.Check(a.t, err)
	testbed.Eventually(a.t, "the new key is offered", func() bool {
		offered, _ := a.manifest().SealingKey(time.Now())
		return offered.ID == fresh.ID
	})
	return fresh
}

// awaitEdgeManifest waits until devices can get the core's manifest from the edge.
func (a *apart) awaitEdgeManifest() {
	edge, serial := a.edge(), a.manifest().Serial
	testbed.Eventually(a.t, "the edge has the manifest", func() bool {
		records, err := edge.EdgeRecords(a.ctx, a.SignerKey)
		return err == nil && records.Serial >= serial
	})
}

func (a *apart) backUp() string {
	file := filepath.Join(a.t.TempDir(), "backup.tar.gz")
	testbed.Check(a.t, a.home.WriteBackup(a.ctx, file, zerolog.Nop()))
	return file
}

func (a *apart) restore(file string) error {
	backup, err := system.OpenBackup(a.ctx, file)
	testbed.Check(a.t, err)
	defer backup.Close()
	_, err = backup.RestoreFiles(a.home.Dir)
	testbed.Check(a.t, err)
	_, err = backup.RestoreCore(a.ctx, a.home, zerolog.Nop())
	return err
}

func TestReportsUnderAKeyAndAVersionNewerThanTheBackupCount(t *testing.T) {
	a := startApart(t)
	backedUp := a.count(a.Key, 100)
	file := a.backUp()
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the back-up is %v (%v)", info, err)
	}
	fresh := a.rotate()
	onlyInRedis := a.count(fresh, 200)
	testbed.Eventually(t, "Redis has both", func() bool { return a.mergedByCollector() == 300 })
	added := compile(t, config.Metric{Name: "added", Values: []string{"a", "b"}, Epsilon: 2})
	onDevices, err := a.Authority.Publish(a.ctx, []*config.Version{a.version, added})
	testbed.Check(t, err)

	// The edge and its relay run throughout.
	a.awaitEdgeManifest()
	a.loseCore()
	waiting, duringOutage := a.sealAs(a.version, a.window, fresh, 120)
	a.send(waiting)
	waiting, _ = a.sealAs(added, a.window, fresh, 130)
	a.send(waiting)
	a.startCore()
	testbed.Check(t, a.restore(file))
	a.startAggregator()

	if serial := a.manifest().Serial; serial <= onDevices.Serial {
		t.Errorf("devices that have serial %d are offered %d", onDevices.Serial, serial)
	}
	if final := a.finishExactly(backedUp, onlyInRedis, duringOutage); !final.Incomplete || final.Rejected["duplicate"] != backedUp.Reports {
		t.Errorf("incomplete is %v, and rejected %v; Redis already had the back-up's reports", final.Incomplete, final.Rejected)
	}
	if final, err := a.Finish(a.ctx, added, a.window); err != nil || final.Reports != 130 {
		t.Errorf("the added metric has %+v (%v)", final, err)
	}
}

func (a *apart) mergedByCollector() float64 {
	return (&pipeline{Sandbox: &deploy.Sandbox{System: a.collector}, t: a.t}).meter(merged, "")
}

func TestAWindowThatBecameFinalAfterTheBackupIsFinishedAgain(t *testing.T) {
	a := startApart(t)
	backedUp := a.count(a.Key, 100)
	file := a.backUp()
	a.finishExactly(backedUp, a.count(a.Key, 200))
	core := a.core()
	testbed.Eventually(t, "the window is cleared away", func() bool { return len(a.countBySubject(core, bus.BatchesStream)) == 0 })
	a.loseCore()

	// As if a first attempt had been interrupted.
	a.startCore()
	_, err := bus.PutRecord(a.ctx, a.core().Documents(bus.ControlStream), aggregator.RestoringKey, 0, true)
	testbed.Check(t, err)
	if _, err := a.Authority.Publish(a.ctx, nil); err == nil || !strings.Contains(err.Error(), "restore") {
		t.Fatalf("publishing during a restore gave %v", err)
	}
	testbed.Check(t, a.restore(file))
	a.startAggregator()
	if !a.finishExactly(backedUp).Incomplete {
		t.Error("a result that lacks reports is called whole")
	}
}

func TestASumOverAWindowThatTheBackupLacksIsMarked(t *testing.T) {
	a := startApart(t)
	finishNext := func() bus.MetricWindow {
		a.window++
		a.finishExactly(a.count(a.Key, 100))
		return bus.MetricWindowOf(a.version, a.window)
	}
	a.window -= 4
	first, second := finishNext(), finishNext()
	file := a.backUp()
	lost := finishNext()
	core := a.core()
	testbed.Eventually(t, "the window is cleared away", func() bool { return len(a.countBySubject(core, bus.BatchesStream)) == 0 })
	a.loseCore()
	a.startCore()
	testbed.Check(t, a.restore(file))
	a.startAggregator()

	// The restore marks a window that was open, so only the gap can be checked here.
	afterLost := bus.MetricWindowOf(a.version, a.window+1)
	if gap := testbed.Must(a.core().Documents(bus.ResultsStream).LostBetween(a.ctx, []bus.MetricWindow{second, afterLost})); !gap {
		t.Errorf("a sum that lacks %v is called whole", lost)
	}
	if sum := testbed.Must(a.Analyst.Estimate(a.ctx, []bus.MetricWindow{first, second}, histogram.Options{})); sum.Incomplete || sum.Reports != 200 {
		t.Errorf("the back-up's windows have %d reports, and incomplete is %v", sum.Reports, sum.Incomplete)
	}
}

func TestARestoreStoresEveryMessageOfSeveralGroupsInOrder(t *testing.T) {
	a := newApart(t)
	a.startCore()
	a.System = a.server
	testbed.Must(a.Authority.Publish(a.ctx, []*config.Version{a.version}))
	// The first group ends at its number of messages, and the second at its size.
	var messages []*nats.Msg
	for i := range 1030 {
		messages = append(messages, &nats.Msg{Subject: fmt.Sprint("results.test.", i), Data: fmt.Append(nil, i)})
		if i >= 1010 && i < 1013 {
			messages[i].Data = bytes.Repeat([]byte{byte(i)}, bus.ChunkSize)
		}
	}
	core := a.core()
	for part := range slices.Chunk(messages, 200) {
		testbed.Must(core.StoreBundles(a.ctx, part))
	}
	file := a.backUp()
	testbed.Check(t, a.server.Stop())
	testbed.Check(t, os.RemoveAll(a.coreDir()))
	a.startCore()
	testbed.Check(t, a.restore(file))

	var restored []bus.Message
	testbed.Check(t, a.core().Stream(bus.ResultsStream).Scan(a.ctx, bus.Range{Through: bus.AnyRevision}, func(message bus.Message) bool {
		restored = append(restored, message)
		return true
	}))
	if !slices.EqualFunc(messages, restored, func(sent *nats.Msg, got bus.Message) bool {
		return sent.Subject == got.Subject && bytes.Equal(sent.Data, got.Data)
	}) {
		t.Errorf("the %d restored messages differ from the %d in the back-up", len(restored), len(messages))
	}
}

func TestLiveUpdatesGoOnAfterARestoreBesideANewRedis(t *testing.T) {
	a := startApart(t)
	awaitLive := func(reports int64) {
		testbed.Eventually(t, "a live update has the reports", func() bool {
			live, err := a.Analyst.Histogram(a.ctx, bus.MetricWindowOf(a.version, a.window))
			return err == nil && live.Reports == reports-a.version.HeldBack()
		})
	}
	backedUp := a.count(a.Key, 300)
	awaitLive(300)
	file := a.backUp()
	a.loseCore()
	a.home.Settings.Redis = testbed.Redis(t)
	a.startCore()
	testbed.Check(t, a.restore(file))
	// Workers pause for up to a minute after announcing a renumbered tally again, so the test does that for them.
	results, window := a.core().Documents(bus.ResultsStream), bus.MetricWindowOf(a.version, a.window)
	tally, err := results.Peek(a.ctx, bus.LiveKey(window.Metric, window.Period()))
	testbed.Check(t, err)
	_, err = results.Swap(a.ctx, bus.HistogramKey(window.Metric, window.Period()), bus.AnyRevision, fmt.Appendf(nil, `{"revision":%d}`, tally.Revision), nil)
	testbed.Check(t, err)
	a.startAggregator()
	later := a.count(a.Key, 200)
	awaitLive(500)
	a.finishExactly(backedUp, later)
}

func TestARestoreWaitsForAKeyThatDevicesUse(t *testing.T) {
	a := startApart(t)
	file := a.backUp()
	a.rotate()
	a.loseCore()
	key, aside := a.home.Path(system.CollectorKeys+"/key-2.hpke"), a.home.Path("aside")
	testbed.Check(t, os.Rename(key, aside))
	if err := a.restore(file); err == nil || !strings.Contains(err.Error(), "key 2") {
		t.Fatalf("restoring without the key gave %v", err)
	}
	testbed.Check(t, os.Rename(aside, key))
	testbed.Check(t, a.restore(file))
}

func TestADestroyedKeyIsDestroyedAgainAfterARestore(t *testing.T) {
	a := startApart(t)
	a.rotate()
	testbed.Check(t, a.collector.Stop())
	a.replaceManifest(func(manifest *config.Manifest) *config.Manifest {
		aged := manifest.Renew(time.Now())
		aged.Keys[0].Until = time.Now().AddDate(0, 0, -10)
		return aged
	})
	file := a.backUp()
	destroyed := func() bool {
		_, err := os.Stat(a.home.Path(system.CollectorKeys + "/key-1.hpke"))
		return err != nil
	}
	a.startAggregator()
	testbed.Eventually(t, "the old key is destroyed", destroyed)
	if err := a.restore(file); err == nil || !destroyed() {
		t.Fatalf("a restore over live data gave %v, or brought the key back", err)
	}

	a.loseCore()
	a.startCore()
	testbed.Check(t, a.restore(file))
	status := a.core().Documents(bus.StatusStream)
	testbed.Eventually(t, "the relay is back", func() bool {
		_, err := status.Peek(a.ctx, bus.WatermarkKey(bus.EdgeSource))
		return err == nil
	})
	a.startAggregator()
	testbed.Eventually(t, "the old key is destroyed again", destroyed)
}

// A snapshot of the core's volume puts the old manifest back, and the relay sees it first.
func TestReportsWaitAtTheEdgeWhileTheCoreHasAnOlderManifest(t *testing.T) {
	a := startApart(t)
	a.stopCollector()
	putBack := a.snapshotCore()
	a.startCore()
	a.startAggregator()
	fresh := a.rotate()
	a.awaitEdgeManifest()

	a.loseCore()
	testbed.Check(t, a.System.Stop())
	putBack()
	// Aggregators with a read-only folder leave no copy, so the key's file alone must do.
	testbed.Check(t, os.RemoveAll(a.home.Path("collector/"+aggregator.ManifestCopies)))
	a.startCore()
	a.startEdge()
	reports, sent := a.sealAs(a.version, a.window, fresh, 100)
	a.send(reports)
	testbed.Eventually(t, "the relay says why it waits", func() bool {
		err := a.Ready()
		return err != nil && strings.Contains(err.Error(), "older than one that devices have had")
	})
	a.startAggregator()
	a.finishExactly(sent)
}
