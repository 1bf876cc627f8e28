package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

// A window becomes final when the state of the edge's stream shows nothing due. A server that missed
// some reports must therefore never be believed, though NATS lets it answer.
func TestALeaderThatWasFrozenIsNotBelieved(t *testing.T) {
	tr := newTrial(t, 10, rig.Options{Clustered: true, NoFsync: true})
	behind := setUpEdge(tr)
	conn := tr.edgeAsRelay(edgeURLs(tr)[behind])
	tr.Edge.Servers[behind].Pause()
	storeWithout(tr, behind)
	// The request waits in its socket, and is among the first things that it reads.
	time.AfterFunc(200*time.Millisecond, tr.Edge.Servers[behind].Resume)
	reports := conn.Stream(bus.ReportsStream)
	state, err := reports.State(tr.ctx, bus.BundleSubjects)
	if err == nil && state.Last < uint64(len(tr.reports)) && reports.Confirm(tr.ctx, state) == nil {
		t.Fatalf("the state shows %d of %d acknowledged reports", state.Last, len(tr.reports))
	}

	tr.until("the state is whole, and confirmed", func() error {
		state, err := reports.State(tr.ctx, bus.BundleSubjects)
		if err == nil && state.Last < uint64(len(tr.reports)) {
			err = fmt.Errorf("it shows %d reports", state.Last)
		}
		return cmp.Or(err, reports.Confirm(tr.ctx, state))
	})
}

func edgeURLs(tr *trial) []string { return strings.Split(tr.Edge.URL(), ",") }

// setUpEdge makes the edge's streams, and says which server leads that of reports.
func setUpEdge(tr *trial) int {
	conn := tr.edgeAsRelay(tr.Edge.URL())
	tr.until("the edge has its streams", func() error { return conn.SetUpEdge(tr.t.Context(), bus.Sizing{Replicas: len(tr.Edge.Servers)}) })
	for _, server := range tr.Edge.Servers {
		testbed.Check(tr.t, server.Ready(tr.ctx))
	}
	leader, err := awaitLeader(tr, tr.Edge, bus.ReportsStream)
	testbed.Check(tr.t, err)
	return slices.Index(tr.Edge.Servers, leader)
}

// storeWithout has the other servers acknowledge the reports.
func storeWithout(tr *trial, absent int) {
	conn := tr.edgeAsRelay(strings.Join(slices.Delete(edgeURLs(tr), absent, absent+1), ","))
	route, err := report.ParseRoute(tr.reports[0])
	testbed.Check(tr.t, err)
	tr.until("two servers store the reports", func() error {
		var messages []*nats.Msg
		for _, sealed := range tr.reports {
			messages = append(messages, bus.NewBundle(route, 1, sealed))
		}
		return conn.Store(tr.ctx, messages)
	})
}
