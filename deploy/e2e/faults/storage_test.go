package faults

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

func (tr *trial) awaitUnready(process *rig.Process) {
	tr.t.Helper()
	tr.until(process.Name+" is not ready", func() error {
		if _, err := process.Get(tr.ctx, "/readyz"); err == nil {
			return errors.New("it is ready")
		}
		return nil
	})
}

func (tr *trial) awaitLog(process *rig.Process, text string) {
	tr.t.Helper()
	tr.until(process.Name+" logs "+text, func() error {
		if !strings.Contains(process.Log(1000), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

func TestServeRecoversFromAFullDisk(t *testing.T) {
	tr := newTrial(t, 1200, rig.Options{Serve: true})
	pid := tr.Serve.PID()
	testbed.Check(t, tr.send(tr.share(0, 2), 0))
	free, err := tr.Serve.FillDisk()
	testbed.Check(t, err)
	sent := make(chan error, 1)
	go func() { sent <- tr.send(tr.share(1, 2), 0) }()
	for _, stream := range []string{bus.ReportsStream, bus.StatusStream} {
		tr.awaitLog(tr.Serve, "Filestore ["+stream+"] Critical write error")
	}
	tr.awaitUnready(tr.Serve)
	testbed.Check(t, free())
	testbed.Check(t, <-sent)
	testbed.Check(t, tr.Serve.Ready(tr.ctx))
	tr.finish()
	if log := tr.Serve.Log(1000); tr.Serve.PID() != pid || strings.Contains(log, "damaged") || strings.Contains(log, "has lost") {
		t.Error("a full disk was taken for damage")
	}
}

func TestWorkersAreUnreadyWhileAStockServerCannotStore(t *testing.T) {
	tr := newTrial(t, 1200, rig.Options{Relays: 1, Aggregators: 1})
	for i, side := range []struct{ server, worker *rig.Process }{{tr.Edge.Servers[0], tr.Relays[0]}, {tr.Core.Servers[0], tr.Aggregators[0]}} {
		free, err := side.server.FillDisk()
		testbed.Check(t, err)
		sent := make(chan error, 1)
		go func() { sent <- tr.send(tr.share(i, 2), 0) }()
		// Another stream may fail first, and a relay does not need them all.
		tr.awaitLog(side.server, "Filestore ["+[]string{bus.ReportsStream, bus.BatchesStream}[i]+"] Critical write error")
		testbed.Check(t, free())
		tr.awaitLog(side.worker, "restart it if it is a stock server")
		tr.awaitUnready(side.worker)
		tr.awaitUnready(tr.Relays[0])
		tr.restart(side.server)
		testbed.Check(t, <-sent)
		testbed.Check(t, side.worker.Ready(tr.ctx))
	}
	tr.finish()
}

// zeroWithin overwrites 512 bytes of a stream's first block, starting shortly before some text.
func zeroWithin(t *testing.T, storeDir, stream, text string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(storeDir, "jetstream", "*", "streams", stream, "msgs", "*.blk"))
	testbed.Check(t, err)
	data, err := os.ReadFile(paths[0])
	testbed.Check(t, err)
	at := bytes.Index(data, []byte(text))
	if at < 0 {
		t.Fatalf("%s does not hold %q", paths[0], text)
	}
	file, err := os.OpenFile(paths[0], os.O_WRONLY, 0)
	testbed.Check(t, err)
	_, err = file.WriteAt(make([]byte, 512), int64(at-22))
	testbed.Check(t, errors.Join(err, file.Close()))
}

func (tr *trial) awaitRecordedLoss(stream string) {
	tr.t.Helper()
	tr.until("the loss is recorded", func() error {
		state, err := tr.Collector.Stream(stream).State(tr.ctx, "")
		if err == nil && len(state.Losses) == 0 {
			err = errors.New("it is not")
		}
		return err
	})
}

func TestALossThatAStockServerReportsIsLoggedAndKept(t *testing.T) {
	tr := newTrial(t, 600, rig.Options{Relays: 1, Aggregators: 1})
	testbed.Check(t, tr.send(tr.reports, 0))
	tr.awaitLive(len(tr.reports))
	core := tr.Core.Servers[0]
	core.Kill()
	zeroWithin(t, core.Dir, bus.BatchesStream, "batches.")
	tr.restart(core)
	tr.awaitLog(tr.Aggregators[0], "NATS says that it has lost part of a stream")
	tr.awaitRecordedLoss(bus.BatchesStream)
	tr.restart(core)
	tr.awaitRecordedLoss(bus.BatchesStream)
}

func TestDamageAtTheEdgeReachesTheWatermark(t *testing.T) {
	// So few reports wait at the edge until their window closes.
	tr := newTrial(t, 20, rig.Options{Serve: true})
	testbed.Check(t, tr.send(tr.reports, 0))
	testbed.Check(t, tr.Serve.Terminate(tr.ctx))
	zeroWithin(t, filepath.Join(tr.Serve.Dir, "data", "edge"), bus.ReportsStream, "bundle1-")
	tr.restart(tr.Serve)
	tr.awaitLog(tr.Serve, "a stream is damaged")
	window := bus.MetricWindowOf(tr.version, tr.window)
	tr.until("the watermark has the loss", func() error {
		mark, _, err := bus.GetRecord[bus.Watermark](tr.ctx, tr.Collector.Documents(bus.StatusStream), bus.WatermarkKey(bus.EdgeSource))
		if err == nil && (len(mark.Losses) != 1 || !mark.Losses[0].Affects(window, window.Deadline(tr.Manifest))) {
			err = fmt.Errorf("it has %v", mark.Losses)
		}
		return err
	})
}

func TestDamageToResultsSparesLaterOnes(t *testing.T) {
	tr := newTrial(t, 600, rig.Options{Serve: true})
	testbed.Check(t, tr.send(tr.reports, 0))
	tr.awaitLive(len(tr.reports))
	tr.finish()
	testbed.Check(t, tr.Serve.Terminate(tr.ctx))
	zeroWithin(t, filepath.Join(tr.Serve.Dir, "data", "core"), bus.ResultsStream, "results.live.")
	tr.restart(tr.Serve)
	tr.awaitLog(tr.Serve, "a stream is damaged")
	tr.awaitRecordedLoss(bus.ResultsStream)
	tally, err := tr.AwaitFinal(tr.ctx, tr.version, tr.window)
	testbed.Check(t, err)
	tr.requireExact(tally)
}

func TestALostFinalHistogramIsEstimatedAgain(t *testing.T) {
	tr := newTrial(t, 600, rig.Options{Serve: true})
	testbed.Check(t, tr.send(tr.reports, 0))
	tr.finish()
	testbed.Check(t, tr.Serve.Terminate(tr.ctx))
	// The tally says that it is final too, and only the histogram has min_batch next.
	zeroWithin(t, filepath.Join(tr.Serve.Dir, "data", "core"), bus.ResultsStream, `"final":true,"min_batch"`)
	tr.restart(tr.Serve)
	tr.awaitLog(tr.Serve, "a stream is damaged")
	tally, err := tr.AwaitFinal(tr.ctx, tr.version, tr.window)
	testbed.Check(t, err)
	tr.requireExact(tally)
}

func TestDamageUnderARunningServerIsNotCut(t *testing.T) {
	tr := newTrial(t, 20, rig.Options{Serve: true})
	testbed.Check(t, tr.send(tr.reports, 0))
	// A server that has just started keeps no block in its cache past a garbage collection. Scrapes bring one about.
	testbed.Check(t, tr.Serve.Terminate(tr.ctx))
	tr.restart(tr.Serve)
	started := float64(time.Now().UnixMilli()) / 1e3
	tr.until("serve has collected its garbage", func() error {
		collected, err := tr.Serve.Metric(tr.ctx, "go_memstats_last_gc_time_seconds")
		if err == nil && collected < started {
			err = errors.New("it has not")
		}
		return err
	})
	zeroWithin(t, filepath.Join(tr.Serve.Dir, "data", "edge"), bus.ReportsStream, "bundle1-")
	tr.until("the test has reconnected, and closed the window", func() error {
		_, err := tr.Authority.Close(tr.ctx, tr.version.Name, tr.version.Start(tr.window))
		return err
	})
	tr.until("serve has ended", func() error {
		if tr.Serve.Running() {
			return errors.New("it runs")
		}
		return nil
	})
	tr.awaitLog(tr.Serve, "start again to repair it")
	tr.restart(tr.Serve)
	tr.awaitLog(tr.Serve, "every intact message in it was saved")
}

func TestAWorkerWithoutReplicasKeepsThreeCopies(t *testing.T) {
	tr := newTrial(t, 3, rig.Options{Clustered: true, Relays: 1})
	testbed.Check(t, testbed.Must(tr.AddRelay("HUSHGRAM_REPLICAS=0")).Ready(tr.ctx))
	testbed.Check(t, testbed.Must(tr.AddAggregator("HUSHGRAM_REPLICAS=0")).Ready(tr.ctx))
	for _, conn := range []*bus.Conn{tr.Collector, tr.edgeAsRelay(tr.Edge.URL())} {
		streams, listed := conn.JetStream.ListStreams(tr.ctx), 0
		for stream := range streams.Info() {
			listed++
			if stream.Config.Replicas != 3 {
				t.Errorf("%s has %d copies", stream.Config.Name, stream.Config.Replicas)
			}
		}
		if streams.Err() != nil || listed < 2 {
			t.Fatalf("listed %d streams (%v)", listed, streams.Err())
		}
	}
}
