package bus_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

func reportsConfig(t *testing.T, conn *bus.Conn) jetstream.StreamConfig {
	t.Helper()
	stream, err := conn.JetStream.Stream(t.Context(), bus.ReportsStream)
	testbed.Check(t, err)
	return stream.CachedInfo().Config
}

func TestDefaultsKeepWhatAnOperatorSet(t *testing.T) {
	conn := connect(t, bus.Sizing{})
	tuned := reportsConfig(t, conn)
	tuned.MaxBytes, tuned.MaxMsgSize, tuned.Compression = 200<<20, 1<<20, jetstream.S2Compression
	tuned.Description, tuned.Metadata["owner"] = "tuned", "operations"
	_, err := conn.JetStream.UpdateStream(t.Context(), tuned)
	testbed.Check(t, err)

	testbed.Check(t, conn.SetUpEdge(t.Context(), bus.Sizing{}))
	if after := reportsConfig(t, conn); !reflect.DeepEqual(after, tuned) {
		t.Fatalf("the stream went from\n%+v to\n%+v", tuned, after)
	}
}

func TestSetUpRemovesLimitsThatWouldDropReports(t *testing.T) {
	conn := connect(t, bus.Sizing{})
	lossy := reportsConfig(t, conn)
	lossy.MaxAge, lossy.MaxMsgs, lossy.Discard = time.Hour, 10, jetstream.DiscardOld
	_, err := conn.JetStream.UpdateStream(t.Context(), lossy)
	testbed.Check(t, err)

	testbed.Check(t, conn.SetUpEdge(t.Context(), bus.Sizing{}))
	if after := reportsConfig(t, conn); after.MaxAge != 0 || after.MaxMsgs != -1 || after.Discard != jetstream.DiscardNew {
		t.Fatalf("the stream has %+v", after)
	}
}

func TestAStreamIsNotShrunkBelowItsContent(t *testing.T) {
	conn := connect(t, bus.Sizing{})
	for range 10 {
		testbed.Check(t, conn.Store(t.Context(), []*nats.Msg{{Subject: "intake.reports.a.b.c", Data: make([]byte, 1000)}}))
	}
	if err := conn.SetUpEdge(t.Context(), bus.Sizing{MaxBytes: 4096}); err == nil || !strings.Contains(err.Error(), "max_stream_gb") {
		t.Errorf("shrinking gave %v", err)
	}
	if state, err := conn.Stream(bus.ReportsStream).State(t.Context(), ">"); err != nil || state.Counts["reports.a.b.c"] != 10 {
		t.Fatalf("left %v (%v)", state.Counts, err)
	}
}

func TestALossOutlastsSetUpAndAffectsOnlyItsWindows(t *testing.T) {
	conn := connect(t, bus.Sizing{})
	reports := conn.Stream(bus.ReportsStream)
	testbed.Check(t, reports.RecordLoss(t.Context(), bus.Loss{ID: "a", From: time.Unix(125, 0), To: time.Unix(135, 0)}))
	testbed.Check(t, conn.SetUpEdge(t.Context(), bus.Sizing{MaxBytes: 1 << 20}))
	state, err := reports.State(t.Context(), "")
	if err != nil || len(state.Losses) != 1 {
		t.Fatalf("the state has %v (%v)", state.Losses, err)
	}
	for start, want := range map[int64]bool{100: false, 110: true, 120: true, 130: true, 140: false} {
		window := bus.MetricWindow{Start: start, End: start + 10}
		if got := state.Losses[0].Affects(window, window.EndTime().Add(10*time.Second)); got != want {
			t.Errorf("the window from %d is affected: %v", start, got)
		}
	}
}

func TestAfterALossOnlyLaterWindowsCanBePinned(t *testing.T) {
	store := connect(t, bus.Sizing{}).Documents(bus.ClaimsStream)
	pin := func(pool string, start int64, input string) (string, error) {
		pinned, err := store.PinRelease(t.Context(), pool, bus.MetricWindow{Start: start, End: start + 10}, []byte(input))
		return string(pinned.Input), err
	}
	_, err := pin("survivor", 100, "first")
	testbed.Check(t, err)
	testbed.Check(t, store.RecordLoss(t.Context(), bus.Loss{ID: "a", To: time.Unix(135, 0)}))

	if input, err := pin("survivor", 100, "second"); err != nil || input != "first" {
		t.Errorf("the pin that survived holds %q (%v)", input, err)
	}
	for start, allowed := range map[int64]bool{100: false, 130: false, 140: true} {
		if _, err := pin(fmt.Sprint(start), start, "first"); (err == nil) != allowed {
			t.Errorf("pinning the window from %d gives %v", start, err)
		}
	}
}
