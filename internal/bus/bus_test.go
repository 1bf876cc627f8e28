package bus_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

const serverBytes = 300 << 20

func startServer(t *testing.T) *server.Server {
	embedded, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, JetStreamMaxStore: serverBytes, StoreDir: t.TempDir()})
	testbed.Check(t, err)
	embedded.Start()
	t.Cleanup(func() {
		embedded.Shutdown()
		embedded.WaitForShutdown()
	})
	testbed.Eventually(t, "NATS is ready", func() bool { return embedded.ReadyForConnections(time.Second) })
	return embedded
}

func connect(t *testing.T, sizing bus.Sizing) *bus.Conn {
	conn, err := bus.Connect(bus.Endpoint{InProcess: startServer(t), Log: zerolog.Nop()})
	testbed.Check(t, err)
	t.Cleanup(conn.Close)
	testbed.Check(t, conn.SetUpEdge(t.Context(), sizing))
	return conn
}

func TestAShelfSwapsDocumentsOfAnySize(t *testing.T) {
	ctx, store := t.Context(), connect(t, bus.Sizing{}).Documents(bus.ClaimsStream)
	var revision uint64
	for round, size := range []int{10, 3 << 20, 2 << 20, 2 << 20} {
		body := bytes.Repeat([]byte{byte(round)}, size)
		if _, err := store.Swap(ctx, "key", revision+1, body, nil); !errors.Is(err, bus.ErrConflict) {
			t.Fatalf("a write at the wrong revision gave %v", err)
		}
		before, _ := store.Peek(ctx, "key")
		var err error
		revision, err = store.Swap(ctx, "key", revision, body, []byte(`{"top":1}`))
		testbed.Check(t, err)
		if document, err := store.Get(ctx, "key"); err != nil || !bytes.Equal(document.Body, body) {
			t.Fatalf("round %d: read %d bytes (%v)", round, len(document.Body), err)
		}
		if round > 1 {
			if newer, err := store.Complete(ctx, before); err != nil || newer.Revision != revision {
				t.Fatalf("a replaced preview led to revision %d (%v), want %d", newer.Revision, err, revision)
			}
		}
	}
	var preview struct{ Top int }
	if document, _ := store.Peek(ctx, "key"); json.Unmarshal(document.Body, &preview) != nil || preview.Top != 1 {
		t.Errorf("the preview is %s", document.Body)
	}
	if keys, _, _ := store.Keys(ctx, ">"); len(keys) != 1+4 {
		t.Errorf("old chunks remain: %v", keys)
	}
}

func TestAScanSeesEveryMessageWhateverItsSenderWrote(t *testing.T) {
	conn := connect(t, bus.Sizing{})
	var messages []*nats.Msg
	for i := range 9000 {
		messages = append(messages, &nats.Msg{Subject: fmt.Sprintf("intake.reports.a.b.%d", i%1000/999), Data: make([]byte, 1500)})
	}
	messages[5] = &nats.Msg{Subject: "intake.reports.a.b.0", Header: nats.Header{"Status": {"404"}, "Nats-Sequence": {"99999"}}}
	for group := range slices.Chunk(messages, 500) {
		testbed.Check(t, conn.Store(t.Context(), group))
	}
	var seen, last uint64
	testbed.Check(t, conn.Stream(bus.ReportsStream).Scan(t.Context(), bus.Range{Filter: "reports.a.b.0", Through: 8990}, func(message bus.Message) bool {
		seen, last = seen+1, message.Sequence
		return true
	}))
	if seen != 8990-8 || last != 8990 {
		t.Fatalf("saw %d messages, up to %d", seen, last)
	}
}

func TestDiscardingAWildcardSubjectSparesTheRest(t *testing.T) {
	conn := connect(t, bus.Sizing{})
	testbed.Check(t, conn.Store(t.Context(), []*nats.Msg{{Subject: "intake.reports.a.b.c"}, {Subject: "intake.reports.*.*.*"}, {Subject: "intake.reports.x.y.z"}}))
	reports := conn.Stream(bus.ReportsStream)
	if removed, err := reports.Discard(t.Context(), []string{"reports.*.*.*", "reports.x.y.z"}, 3); err != nil || len(removed) != 2 {
		t.Fatalf("removed %v (%v)", removed, err)
	}
	if state, err := reports.State(t.Context(), ">"); err != nil || len(state.Counts) != 1 || state.Counts["reports.a.b.c"] != 1 {
		t.Fatalf("left %v (%v)", state.Counts, err)
	}
}

func TestAFullStreamRefusesTheNewAndKeepsTheOld(t *testing.T) {
	conn := connect(t, bus.Sizing{MaxBytes: 4096})
	var stored uint64
	for stored < 100 && conn.Store(t.Context(), []*nats.Msg{{Subject: "intake.reports.a.b.c", Data: make([]byte, 100)}}) == nil {
		stored++
	}
	if state, _ := conn.Stream(bus.ReportsStream).State(t.Context(), ">"); stored == 100 || state.Counts["reports.a.b.c"] != stored {
		t.Fatalf("%d were acknowledged, and the stream has %v", stored, state.Counts)
	}
}

func TestABatchSurvivesItsEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 1300).Draw(t, "size")
		batch := bus.Batch{Pool: rapid.IntRange(0, 1<<30).Draw(t, "pool")}
		for i := range rapid.IntRange(0, 5000).Draw(t, "reports") {
			batch.Reports = append(batch.Reports, bytes.Repeat([]byte{byte(i)}, size))
		}
		var reports [][]byte
		for _, message := range batch.Encode() {
			decoded, err := bus.DecodeBatch(message)
			if err != nil || decoded.Pool != batch.Pool || len(message) > 1<<20 {
				t.Fatalf("a message of %d bytes gave pool %d (%v)", len(message), decoded.Pool, err)
			}
			reports = append(reports, decoded.Reports...)
		}
		if !slices.EqualFunc(reports, batch.Reports, bytes.Equal) {
			t.Fatal("the reports differ")
		}
	})
}

func TestTheBatchFormatIsStable(t *testing.T) {
	const stored = "HGB\x01\x00\x00\x00\x64\x00\x00\x00\x02abcd"
	if encoded := (bus.Batch{Pool: 100, Reports: [][]byte{[]byte("ab"), []byte("cd")}}).Encode(); string(encoded[0]) != stored {
		t.Errorf("got %q", encoded)
	}
	if _, err := bus.DecodeBatch([]byte("HGB\x02" + stored[4:])); !errors.Is(err, bus.ErrNewerBatch) {
		t.Errorf("a newer format gave %v", err)
	}
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte("HGB\x01\x00\x00\x00\x64\x00\x00\x00\x02abcde"))
	f.Add([]byte("HGB\x01\x00\x00\x00\x64\x00\x00\x00\x00a"))
	f.Fuzz(func(t *testing.T, message []byte) {
		if batch, err := bus.DecodeBatch(message); err == nil && (len(batch.Reports) > bus.MaxBatchReports || !bytes.HasSuffix(message, bytes.Join(batch.Reports, nil))) {
			t.Fatalf("decoded %d reports that are not the message's", len(batch.Reports))
		}
	})
}

func FuzzSubjects(f *testing.F) {
	f.Add(bus.Shard{Metric: "m", Window: 9, Index: 3}.Subject())
	f.Add(bus.FinalKey("m", "0-86400"))
	f.Fuzz(func(t *testing.T, subject string) {
		if shard, ok := bus.ParseShard(subject); ok && shard.Subject() != subject {
			t.Fatalf("%q passed for %q", subject, shard.Subject())
		}
		if window, ok := bus.ParseMetricWindow(subject); ok && !bytes.HasSuffix([]byte(subject), []byte(window.Key())) {
			t.Fatalf("%q passed for %q", subject, window.Key())
		}
	})
}

func TestAQueueLeavesRoomOnItsServerAndKeepsItsSize(t *testing.T) {
	conn := connect(t, bus.Sizing{})
	for range 2 {
		testbed.Check(t, conn.SetUpEdge(t.Context(), bus.Sizing{}))
		stream, err := conn.JetStream.Stream(t.Context(), bus.ReportsStream)
		testbed.Check(t, err)
		if size := stream.CachedInfo().Config.MaxBytes; size <= serverBytes/4 || size > serverBytes/2 {
			t.Fatalf("the queue takes %d of the server's %d bytes", size, serverBytes)
		}
	}
}
