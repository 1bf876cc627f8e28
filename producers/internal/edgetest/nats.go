// Package edgetest adds a real NATS server to the edge of package httpedge. Begin with [New] and [Edge.ServeNATS].
package edgetest

import (
	"context"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/producers/internal/httpedge"
)

// Token, Must and Compile are those of package httpedge.
var Token, Must, Compile = httpedge.Token, httpedge.Must, httpedge.Compile

// Edge is an HTTP edge that can also serve NATS.
type Edge struct {
	*httpedge.Edge
	t testing.TB
}

// New starts an HTTP edge with a manifest issued at now.
func New(t testing.TB, now time.Time, metrics ...config.Metric) *Edge {
	return &Edge{httpedge.New(t, now, metrics...), t}
}

// manifestChunk is small, so that any manifest takes several requests.
const manifestChunk = 200

// NATS is a running server with a stream of reports.
type NATS struct {
	*server.Server
	Stream jetstream.Stream

	edge    *Edge
	options *server.Options
	limit   int64
}

// ServeNATS starts a server that offers the edge's manifest and stores up to limit reports, or any
// number for 0. It listens for WebSocket too. adjust may be nil.
func (e *Edge) ServeNATS(limit int64, adjust func(*server.Options)) *NATS {
	options := &server.Options{
		Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: e.t.TempDir(), NoSigs: true, NoLog: true,
		Users:     []*server.User{{Username: report.DeviceUser, Password: Token}},
		Websocket: server.WebsocketOpts{Host: "127.0.0.1", Port: -1, NoTLS: true},
	}
	if adjust != nil {
		adjust(options)
	}
	n := &NATS{edge: e, options: options, limit: limit}
	n.Start()
	n.options.Port = n.Addr().(*net.TCPAddr).Port
	return n
}

// Start starts the server again after Stop, with its port and its reports.
func (n *NATS) Start() {
	t := n.edge.t
	var err error
	n.Server, err = server.NewServer(n.options.Clone())
	Must(t, err)
	n.Server.Start()
	t.Cleanup(n.Stop)
	if !n.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(n.Server), nats.UserInfo(report.DeviceUser, Token), nats.NoReconnect())
	Must(t, err)
	t.Cleanup(conn.Close)
	_, err = conn.Subscribe(report.ManifestSubject, func(request *nats.Msg) {
		signed := n.edge.Signed()
		offset, _ := strconv.Atoi(string(request.Data))
		_ = request.RespondMsg(&nats.Msg{
			Header: nats.Header{report.ManifestSizeHeader: {strconv.Itoa(len(signed))}},
			Data:   signed[offset:min(offset+manifestChunk, len(signed))],
		})
	})
	Must(t, err)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	Must(t, err)
	n.Stream, err = js.CreateOrUpdateStream(context.Background(), jetstream.StreamConfig{
		Name: "reports", Subjects: []string{report.Subjects}, MaxMsgs: n.limit, Discard: jetstream.DiscardNew,
	})
	Must(t, err)
}

// Stop shuts the server down.
func (n *NATS) Stop() {
	n.Shutdown()
	n.WaitForShutdown()
}

// Messages gives what the stream holds.
func (n *NATS) Messages() []*jetstream.RawStreamMsg {
	info, err := n.Stream.Info(context.Background())
	Must(n.edge.t, err)
	messages := make([]*jetstream.RawStreamMsg, info.State.Msgs)
	for i := range messages {
		messages[i], err = n.Stream.GetMsg(context.Background(), uint64(i+1))
		Must(n.edge.t, err)
	}
	return messages
}
