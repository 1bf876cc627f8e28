package gate

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

var heavy = &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}

// startEdge returns a server, and a function that connects to it as a device or a relay.
func startEdge(t *testing.T) (*server.Server, func(user string, from *net.Dialer) *nats.Conn) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has more than one loopback address by default")
	}
	account := server.NewAccount(devicesAccount)
	edge := testbed.Must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, AuthTimeout: 60, WriteDeadline: time.Hour, Accounts: []*server.Account{account},
		Users: []*server.User{{Username: report.DeviceUser, Password: "a", Account: account}, {Username: "relay", Password: "a", Account: account}},
	}))
	edge.Start()
	t.Cleanup(edge.Shutdown)
	testbed.Eventually(t, "the server listens", func() bool { return edge.ReadyForConnections(time.Second) })
	return edge, func(user string, from *net.Dialer) *nats.Conn {
		conn := testbed.Must(nats.Connect(edge.ClientURL(), nats.UserInfo(user, "a"), nats.SetCustomDialer(from), nats.NoReconnect(), nats.Timeout(time.Minute)))
		t.Cleanup(conn.Close)
		return conn
	}
}

func TestASenderUnderWhichTheProcessGrowsKeepsOnlyTheUsualConnections(t *testing.T) {
	edge, connect := startEdge(t)
	evictor, live := NewEvictor(func() *server.Server { return edge }, 10_000, false), 1<<30
	evictor.liveBytes = func() int { return live }
	evictor.evict() // What the process needs for other work is not held against anyone.
	light := connect(report.DeviceUser, new(net.Dialer))
	var many []*nats.Conn
	for range usualConnections + 10 {
		many = append(many, connect(report.DeviceUser, heavy))
	}
	live += maxGrowth
	evictor.evict()
	for _, conn := range many {
		testbed.Check(t, conn.Flush())
	}
	live++
	evictor.evict()
	testbed.Eventually(t, "the surplus is gone", func() bool { return edge.NumClients() == usualConnections+1 })
	testbed.Check(t, light.Flush())
}

func TestAFlooderIsKeptOutWhileAWorkerLags(t *testing.T) {
	edge, connect := startEdge(t)
	// An in-process connection has no buffer, so all that this worker does not read waits in the server.
	worker := testbed.Must(edge.InProcessConn())
	defer worker.Close()
	heard := bufio.NewReader(worker)
	testbed.Must(heard.ReadString('\n'))
	testbed.Must(fmt.Fprint(worker, "CONNECT {\"user\":\"relay\",\"pass\":\"a\",\"verbose\":false}\r\nSUB reports 1\r\nPING\r\n"))
	testbed.Must(heard.ReadString('\n'))
	publish := func(conn *nats.Conn, subject string, mebibytes int) {
		for range 2 * mebibytes {
			testbed.Check(t, conn.Publish(subject, make([]byte, 512<<10)))
		}
		testbed.Check(t, conn.FlushTimeout(time.Minute))
	}
	evictor := NewEvictor(func() *server.Server { return edge }, 100, false)
	light, flooder := connect(report.DeviceUser, new(net.Dialer)), connect(report.DeviceUser, heavy)
	publish(light, "earlier", 20)
	evictor.evict()

	publish(light, "reports", 1)
	publish(flooder, "reports", 24)
	if !evictor.workerLags() {
		t.Error("the worker does not seem to lag")
	}
	evictor.evict()
	testbed.Eventually(t, "the flooder is disconnected", flooder.IsClosed)
	testbed.Check(t, light.Flush())
	if !evictor.Bars(fair.SenderAt("127.0.0.2")) || evictor.Bars(fair.SenderAt("127.0.0.1")) {
		t.Error("the wrong sender is barred")
	}
	go func() { _, _ = io.Copy(io.Discard, heard) }()
	testbed.Eventually(t, "the flooder may come back", func() bool {
		evictor.evict()
		return !evictor.Bars(fair.SenderAt("127.0.0.2"))
	})
}

func TestNearTheLimitTheHeaviestSenderLosesItsConnections(t *testing.T) {
	edge, connect := startEdge(t)
	kept := []*nats.Conn{connect(report.DeviceUser, new(net.Dialer)), connect("relay", heavy)}
	for range 10 {
		connect(report.DeviceUser, heavy)
		silent := testbed.Must(heavy.Dial("tcp", edge.Addr().String()))
		defer silent.Close()
	}
	testbed.Eventually(t, "all are connected", func() bool { return edge.NumClients() == 22 })
	NewEvictor(func() *server.Server { return edge }, 5, false).evict()
	testbed.Eventually(t, "five devices and the relay are left", func() bool { return edge.NumClients() == 6 })
	for _, conn := range kept {
		testbed.Check(t, conn.Flush())
	}
}
