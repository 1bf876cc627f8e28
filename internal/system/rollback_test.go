package system_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
)

// rollback is a pipeline whose collector is stopped, and whose core and store have one pool of reports.
type rollback struct {
	*apart
	first fleet.Tally
	// putBack returns the core's folder to that state, in which the batches' only block has blockSize bytes.
	putBack   func()
	blockSize int64
}

func startRollback(t *testing.T, redis bool) *rollback {
	t.Parallel()
	r, metric := &rollback{apart: newApart(t)}, activity
	metric.Shards = 1 // A pool is then a single batch, which is the smallest possible loss.
	r.version = compile(t, metric)
	if redis {
		r.home.Settings.Redis = testbed.Redis(t)
	}
	r.startCollector()
	r.startEdge()
	r.Key, _ = r.manifest().SealingKey(time.Now())
	r.first = r.merge(100)
	r.stopCollector()
	r.putBack, r.blockSize = r.snapshotCore(), testbed.Must(os.Stat(r.block())).Size()
	return r
}

// startCollector runs the core and an aggregator in one process, which may use either store.
func (r *rollback) startCollector() {
	r.server = r.start(system.Roles{Core: true, Aggregators: 1, Versions: []*config.Version{r.version}, Throwaway: true})
	r.collector = r.server
	r.connectToCore()
}

// merge is count for a collector that has just started, and also waits until its store has the reports.
func (r *rollback) merge(devices int64) fleet.Tally {
	sent := r.count(r.Key, devices)
	testbed.Eventually(r.t, "the store has the pool", func() bool { return r.mergedByCollector() == float64(devices) })
	return sent
}

// forwardUnseen forwards a pool while no aggregator runs, so that only the edge and the batches know of it.
func (r *rollback) forwardUnseen() fleet.Tally {
	r.startCore()
	defer r.stopCollector()
	return r.count(r.Key, 100)
}

// sendToEdge sends reports that wait for the core, and would then take the sequences of lost batches.
func (r *rollback) sendToEdge() fleet.Tally {
	reports, sent := r.sealAs(r.version, r.window, r.Key, 300)
	r.send(reports)
	return sent
}

func (r *rollback) block() string {
	blocks := testbed.Must(filepath.Glob(filepath.Join(r.coreDir(), "jetstream/*/streams/BATCHES/msgs/*.blk")))
	if len(blocks) != 1 {
		r.t.Fatalf("the blocks are %v", blocks)
	}
	return blocks[0]
}

// crash removes what only a clean stop leaves, and from which a loss of batches could be told.
func (r *rollback) crash() {
	testbed.Check(r.t, os.Remove(filepath.Join(r.coreDir(), "stopped")))
	testbed.Check(r.t, os.Remove(filepath.Join(filepath.Dir(r.block()), "index.db")))
}

func (r *rollback) finishIncomplete(counted ...fleet.Tally) {
	r.t.Helper()
	if !r.finishExactly(counted...).Incomplete {
		r.t.Error("the result is called whole")
	}
}

func withEachStore(t *testing.T, test func(*testing.T, *rollback)) {
	t.Parallel()
	for name, redis := range map[string]bool{"embedded": false, "Redis": true} {
		t.Run(name, func(t *testing.T) { test(t, startRollback(t, redis)) })
	}
}

func TestACoreThatSilentlyLosesItsNewestBatches(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*rollback) error{
		"a snapshot is put back":     func(r *rollback) error { r.putBack(); return nil },
		"the folder is deleted":      func(r *rollback) error { return os.RemoveAll(r.coreDir()) },
		"the block ends at a record": func(r *rollback) error { return os.Truncate(r.block(), r.blockSize) },
		"the block is missing":       func(r *rollback) error { return os.Remove(r.block()) },
	} {
		t.Run(name, func(t *testing.T) {
			withEachStore(t, func(t *testing.T, r *rollback) {
				r.forwardUnseen()
				r.crash()
				testbed.Check(t, lose(r))
				waiting := r.sendToEdge()
				r.startCollector()
				r.finishIncomplete(r.first, waiting)
			})
		})
	}
}

func TestACrashOfTheCoreThatLosesNothingMarksNothing(t *testing.T) {
	r := startRollback(t, false)
	second := r.forwardUnseen()
	r.crash()
	waiting := r.sendToEdge()
	r.startCollector()
	if r.finishExactly(r.first, second, waiting).Incomplete {
		t.Error("the result is marked incomplete")
	}
}

// The store takes the new batch's sequence for one that it has merged.
func TestTheStoreNeedNotBeEmptiedAfterASnapshotIsPutBack(t *testing.T) {
	withEachStore(t, func(_ *testing.T, r *rollback) {
		r.startCollector()
		onlyInStore := r.merge(100)
		r.stopCollector()
		r.putBack()
		waiting := r.sendToEdge()
		r.startCollector()
		r.finishIncomplete(r.first, onlyInStore, waiting)
	})
}

func TestReportsWaitAtTheEdgeUntilTheCoresLossIsRecorded(t *testing.T) {
	r := startRollback(t, false)
	r.forwardUnseen()
	r.putBack()
	r.startCore()
	waiting := r.sendToEdge()
	testbed.Eventually(t, "the relay says why it waits", func() bool {
		err := r.Ready()
		return err != nil && strings.Contains(err.Error(), "lacks batches that it acknowledged")
	})
	r.stopCollector()
	r.startCollector()
	r.finishIncomplete(r.first, waiting)

	// The loss is recorded once, so later windows are whole. Sums learn of it from the results.
	for _, stream := range []string{bus.BatchesStream, bus.ResultsStream} {
		if losses := testbed.Must(r.core().Stream(stream).State(r.ctx, "")).Losses; len(losses) != 1 {
			t.Errorf("%s has the losses %v", stream, losses)
		}
	}
}

func TestPuttingASnapshotBackAgainDoesNotEraseTheLoss(t *testing.T) {
	r := startRollback(t, false)
	r.forwardUnseen()
	r.putBack()
	r.startCollector()
	claims := r.edge().Documents(bus.ClaimsStream)
	testbed.Eventually(t, "the edge has given up its receipt", func() bool {
		receipt, err := claims.Receipt(r.ctx)
		return err == nil && receipt == bus.Receipt{}
	})
	r.stopCollector()
	r.putBack()
	r.startCollector()
	r.finishIncomplete(r.first)
}

func TestTheReceiptCoversACrowdsBatches(t *testing.T) {
	t.Parallel()
	for name, public := range map[string]bool{"blinded": false, "public label": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			metric := crashes
			metric.PublicLabel = public
			p := startPipeline(t, metric, deploy.SandboxOptions{})
			p.sendTo(p.subject(), p.sealCrowd("common-crash", 20)...)
			if p.finish().Incomplete {
				t.Error("the result is marked incomplete")
			}
			receipt := testbed.Must(p.edge().Documents(bus.ClaimsStream).Receipt(p.ctx))
			if last := testbed.Must(p.core().Stream(bus.BatchesStream).State(p.ctx, "")).Last; last == 0 || receipt.Sequence != last {
				t.Errorf("the receipt is %+v, and the last batch %d", receipt, last)
			}
		})
	}
}
