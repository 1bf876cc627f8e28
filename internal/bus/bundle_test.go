package bus_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

func FuzzParseBundle(f *testing.F) {
	tokens := strings.TrimPrefix(report.Route{Window: 7, Key: 1}.Subject(), "reports")
	for _, seed := range []string{"reports" + tokens, "bundle1-12" + tokens, "bundle2-12" + tokens, "bundle1-0" + tokens, "reports.\xff.1.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, subject string) {
		route, count, err := bus.ParseBundle(subject)
		if err == nil && (count < 1 || !strings.HasSuffix(subject, bus.PoolFilter(route)[1:])) {
			t.Errorf("%q was read as %d of %+v", subject, count, route)
		}
		if errors.Is(err, report.Misrouted) && strings.HasPrefix(subject, "bundle") {
			t.Errorf("%q would be removed as junk", subject)
		}
	})
}

func TestAFullStreamRefusesAWholeGroup(t *testing.T) {
	conn := connect(t, bus.Sizing{MaxBytes: 4096})
	var bundles []*nats.Msg
	for window := range config.Window(20) {
		bundles = append(bundles, bus.NewBundle(report.Route{Window: window}, 1, make([]byte, 300)))
	}
	_, err := conn.StoreBundles(t.Context(), bundles)
	if state := testbed.Must(conn.Stream(bus.ReportsStream).State(t.Context(), ">")); !bus.IsFull(err) || state.Last != 0 {
		t.Errorf("got %v, with %d messages stored", err, state.Last)
	}
}

// NATS lists at most 100,000 subjects in one answer, and a partial list holds every window open.
func TestAStateOfManySubjectsIsWhole(t *testing.T) {
	conn := connect(t, bus.Sizing{})
	messages := make([]*nats.Msg, 100_500)
	for i := range messages {
		messages[i] = &nats.Msg{Subject: fmt.Sprintf("intake.reports.%d.1.1", i)}
	}
	for part := range slices.Chunk(messages, 2000) {
		testbed.Check(t, conn.Store(t.Context(), part))
	}
	// Under the race detector, a busy machine can take longer over one answer than a request may wait.
	var state bus.StreamState
	testbed.Eventually(t, "the server answers", func() bool {
		var err error
		state, err = conn.Stream(bus.ReportsStream).State(t.Context(), bus.BundleSubjects)
		if !errors.Is(err, context.DeadlineExceeded) {
			testbed.Check(t, err)
		}
		return err == nil
	})
	if state.Partial || len(state.Counts) != len(messages) {
		t.Errorf("%d subjects are listed, and Partial is %v", len(state.Counts), state.Partial)
	}
}
