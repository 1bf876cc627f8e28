package spent

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/testbed"
)

func startEdge(t testing.TB) *bus.Conn {
	nats := testbed.Must(server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: t.TempDir(), NoSigs: true}))
	nats.Start()
	t.Cleanup(nats.Shutdown)
	testbed.Eventually(t, "NATS is up", func() bool { return nats.ReadyForConnections(time.Second) })
	edge := testbed.Must(bus.Connect(bus.Endpoint{InProcess: nats}))
	t.Cleanup(edge.Close)
	return edge
}

func startRecord(t testing.TB, edge *bus.Conn) *Record {
	record := New(edge, bus.Sizing{})
	testbed.Check(t, record.Follow(t.Context(), 0))
	t.Cleanup(func() { testbed.Check(t, record.Close()) })
	return record
}

func spendOf(passNumber, metric, report int) Spend {
	var p pass.Pass
	copy(p.Nonce(), fmt.Sprint(passNumber))
	start := pass.DayOf(time.Now()).Start().Unix()
	return NewSpend(&p, bus.MetricWindow{Metric: fmt.Sprint("m", metric), Start: start, End: start + 60}, fmt.Append(nil, report))
}

func expect(t *testing.T, record *Record, spends []Spend, want ...bool) {
	t.Helper()
	if won, err := record.Spend(t.Context(), spends); err != nil || !slices.Equal(won, want) {
		t.Fatalf("got %v and %v, want %v", won, err, want)
	}
}

func TestTheFirstReportWinsAtEveryIntake(t *testing.T) {
	edge := startEdge(t)
	one, other := startRecord(t, edge), startRecord(t, edge)
	first, second := spendOf(1, 1, 1), spendOf(1, 1, 2)
	expect(t, one, []Spend{first, second, first, spendOf(1, 2, 2), spendOf(2, 1, 2)}, true, false, true, true, true)
	expect(t, other, []Spend{second, first}, false, true)
	for i := range 2 * longGap {
		expect(t, one, []Spend{spendOf(3, i, 1)}, true)
	}
	expect(t, other, []Spend{spendOf(3, 0, 2), spendOf(3, 2*longGap-1, 2)}, false, false)

	before := testbed.Must(one.stream.State(t.Context(), "")).Last
	expect(t, startRecord(t, edge), []Spend{second, first}, false, true)
	if after := testbed.Must(one.stream.State(t.Context(), "")).Last; after != before {
		t.Errorf("a retry and a refusal added %d messages", after-before)
	}
	if _, err := New(edge, bus.Sizing{}).Spend(t.Context(), []Spend{second}); err == nil {
		t.Error("an intake that has not read the record gave an answer")
	}
}

func TestAPassAdmitsEveryFragmentOfACrowdMetric(t *testing.T) {
	edge := startEdge(t)
	one, other := startRecord(t, edge), startRecord(t, edge)
	fragments := func(reports ...int) (spends []Spend) {
		for _, report := range reports {
			spends = append(spends, spendOf(1, 1, report).WithRoomFor(4))
		}
		return spends
	}
	expect(t, one, fragments(1, 2, 1), true, true, true)
	// The other intake learns only from its write that two slots are taken.
	expect(t, other, fragments(3, 4, 5), true, false, true)
	expect(t, one, fragments(1, 2, 3, 4, 5, 6), true, true, true, false, true, false)
}

// A write whose acknowledgement was lost is in the stream, and not in its writer's index.
func TestAWriteWhoseAnswerWasLostStands(t *testing.T) {
	edge := startEdge(t)
	record := startRecord(t, edge)
	testbed.Must(edge.AppendSpent(t.Context(), encode([]Spend{spendOf(1, 1, 1)})))
	expect(t, record, []Spend{spendOf(1, 1, 2), spendOf(1, 1, 1)}, false, true)
}

func TestRacingIntakesAdmitOneReportForEachSlot(t *testing.T) {
	edge := startEdge(t)
	const slots = 200
	var winners [slots]atomic.Int64
	var intakes sync.WaitGroup
	for intake := range 4 {
		record, order := startRecord(t, edge), rand.New(rand.NewPCG(1, uint64(intake))).Perm(slots)
		intakes.Go(func() {
			for group := range slices.Chunk(order, 5) {
				var spends []Spend
				for _, slot := range group {
					spends = append(spends, spendOf(slot/10, slot%10, intake))
				}
				for i, won := range testbed.Must(record.Spend(t.Context(), spends)) {
					if won {
						winners[group[i]].Add(1)
					}
				}
			}
		})
	}
	intakes.Wait()
	for slot := range winners {
		if count := winners[slot].Load(); count != 1 {
			t.Errorf("slot %d admitted %d reports", slot, count)
		}
	}
}

func TestSpendsAreKeptUntilTheirDayIsOver(t *testing.T) {
	edge := startEdge(t)
	record, today := startRecord(t, edge), pass.DayOf(time.Now())
	expect(t, record, []Spend{spendOf(1, 1, 1)}, true)
	// Tomorrow's passes may have been spent today.
	testbed.Check(t, record.Follow(t.Context(), today+1))
	expect(t, startRecord(t, edge), []Spend{spendOf(1, 1, 2)}, false)
	expect(t, record, []Spend{spendOf(1, 1, 2)}, false)

	testbed.Check(t, record.Follow(t.Context(), today+3))
	expect(t, startRecord(t, edge), []Spend{spendOf(1, 1, 2)}, true)
	expect(t, record, []Spend{spendOf(1, 1, 2)}, true)
}

func TestIntakesGoOnAfterTheStreamIsLost(t *testing.T) {
	edge := startEdge(t)
	one, other := startRecord(t, edge), startRecord(t, edge)
	for i := range 3 {
		expect(t, other, []Spend{spendOf(1, i, 1)}, true)
	}
	testbed.Check(t, edge.JetStream.DeleteStream(t.Context(), bus.SpentStream))
	testbed.Check(t, one.Follow(t.Context(), 0))
	expect(t, one, []Spend{spendOf(2, 1, 1)}, true)
	expect(t, other, []Spend{spendOf(2, 1, 2), spendOf(1, 0, 2)}, false, false)
}

func FuzzDecode(f *testing.F) {
	f.Add(encode([]Spend{spendOf(1, 1, 1)}))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, message []byte) {
		if spends, err := decode(message); err == nil && !bytes.Equal(encode(spends), message) {
			t.Errorf("%x was read as %v", message, spends)
		}
	})
}
