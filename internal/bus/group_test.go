package bus_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

func poolOfBatches(window config.Window) (batches []*nats.Msg) {
	for index := range 16 {
		batches = append(batches, &nats.Msg{Subject: bus.Shard{Metric: "m", Window: window, Index: index}.Subject(), Data: make([]byte, 300)})
	}
	return batches
}

func TestCombinedWritesStoreEachBatchOnce(t *testing.T) {
	for name, atomic := range map[string]bool{"this release's stream": true, "the first release's stream": false} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t, bus.Sizing{})
			testbed.Check(t, conn.SetUpCore(t.Context(), bus.Sizing{}))
			stream := testbed.Must(conn.JetStream.Stream(t.Context(), bus.BatchesStream))
			if settings := stream.CachedInfo().Config; !atomic {
				settings.AllowAtomicPublish = false
				testbed.Must(conn.JetStream.UpdateStream(t.Context(), settings))
			}
			const pools = 70 // These have more messages than one atomic batch may.
			var writing sync.WaitGroup
			for window := range config.Window(pools) {
				writing.Go(func() {
					if _, err := conn.StoreBatches(t.Context(), bus.Receipt{}, poolOfBatches(window)); err != nil {
						t.Error(err)
					}
				})
			}
			writing.Wait()
			state := testbed.Must(conn.Stream(bus.BatchesStream).State(t.Context(), bus.BatchSubjects))
			if len(state.Counts) != 16*pools || state.Last != 16*pools {
				t.Errorf("%d messages are stored on %d subjects", state.Last, len(state.Counts))
			}
			if first := testbed.Must(stream.GetMsg(t.Context(), 1)); (first.Header.Get("Nats-Batch-Id") != "") != atomic {
				t.Errorf("the first message has the header %v", first.Header)
			}
		})
	}
}

func TestAFullCoreRefusesACombinedWrite(t *testing.T) {
	conn := connect(t, bus.Sizing{MaxBytes: 4096})
	testbed.Check(t, conn.SetUpCore(t.Context(), bus.Sizing{MaxBytes: 4096}))
	if _, err := conn.StoreBatches(t.Context(), bus.Receipt{}, poolOfBatches(1)); !bus.IsFull(err) {
		t.Errorf("got %v", err)
	}
}

func TestNoBatchIsStoredWhileTheCoreIsBehindTheReceipt(t *testing.T) {
	ctx, conn := t.Context(), connect(t, bus.Sizing{})
	testbed.Check(t, conn.SetUpCore(ctx, bus.Sizing{}))
	stream, large := conn.Stream(bus.BatchesStream), poolOfBatches(1)
	large[0].Data = make([]byte, bus.ChunkSize)
	var last uint64
	for _, batches := range [][]*nats.Msg{poolOfBatches(1), large, poolOfBatches(1)} {
		if _, err := conn.StoreBatches(ctx, bus.Receipt{Sequence: last + 1}, batches); err == nil || !strings.Contains(err.Error(), "lacks batches") {
			t.Fatalf("a core that is behind gave %v", err)
		}
		highest, err := conn.StoreBatches(ctx, bus.Receipt{Sequence: last}, batches)
		last += uint64(len(batches))
		if err != nil || highest != last {
			t.Fatalf("the highest sequence is %d (%v); want %d", highest, err, last)
		}
		// A purge is no loss.
		testbed.Check(t, stream.Purge(ctx, bus.BatchSubjects, last))
	}
}
