package bus_test

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

// failover leads each connection to the current server, and counts those that find none.
type failover struct {
	current  atomic.Pointer[server.Server]
	failures atomic.Int64
}

func (f *failover) InProcessConn() (net.Conn, error) {
	if current := f.current.Load(); current != nil {
		return net.Dial("tcp", current.Addr().String())
	}
	f.failures.Add(1)
	return nil, errors.New("the server is down")
}

func TestAnEdgeWithoutTheMQTTUserKeepsNoReportsEvenWhileAServerIsDown(t *testing.T) {
	serverFor := func(user string) *server.Server {
		started := testbed.Must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, Username: user, Password: "token"}))
		started.Start()
		t.Cleanup(started.Shutdown)
		testbed.Eventually(t, "NATS is ready", func() bool { return started.ReadyForConnections(time.Second) })
		return started
	}
	servers := new(failover)
	conn := testbed.Must(bus.Connect(bus.Endpoint{InProcess: servers, User: bus.MQTTUser, Token: "token", WaitForServer: true, Log: zerolog.Nop()}))
	defer conn.Close()
	keepsNone := func() bool {
		oldest, err := bus.MQTT{Conn: conn}.Oldest(t.Context(), report.Subjects)
		return err == nil && oldest.IsZero()
	}

	if keepsNone() {
		t.Error("an edge that has not answered is taken to keep no reports")
	}
	servers.current.Store(serverFor(bus.RelayUser))
	testbed.Eventually(t, "the user is refused", keepsNone)
	servers.current.Store(nil)
	before := servers.failures.Load()
	testbed.Eventually(t, "another attempt has failed", func() bool { return servers.failures.Load() > before })
	if !keepsNone() {
		t.Error("the refusal is forgotten")
	}

	// This server has no JetStream, so a question to it fails.
	servers.current.Store(serverFor(bus.MQTTUser))
	testbed.Eventually(t, "the edge is asked again", func() bool { return !keepsNone() })
}
