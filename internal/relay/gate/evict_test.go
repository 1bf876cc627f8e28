package gate

import (
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestNearTheLimitTheHeaviestSenderLosesItsConnections(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has more than one loopback address by default")
	}
	account := server.NewAccount("A")
	edge := testbed.Must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, AuthTimeout: 60, Accounts: []*server.Account{account},
		Users: []*server.User{{Username: report.DeviceUser, Password: "a", Account: account}, {Username: "relay", Password: "a", Account: account}},
	}))
	edge.Start()
	defer edge.Shutdown()
	testbed.Eventually(t, "the server listens", func() bool { return edge.ReadyForConnections(time.Second) })
	heavy := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	connect := func(user string, from *net.Dialer) *nats.Conn {
		conn := testbed.Must(nats.Connect(edge.ClientURL(), nats.UserInfo(user, "a"), nats.SetCustomDialer(from), nats.NoReconnect(), nats.Timeout(time.Minute)))
		t.Cleanup(conn.Close)
		return conn
	}
	kept := []*nats.Conn{connect(report.DeviceUser, new(net.Dialer)), connect("relay", heavy)}
	for range 10 {
		connect(report.DeviceUser, heavy)
		silent := testbed.Must(heavy.Dial("tcp", edge.Addr().String()))
		defer silent.Close()
	}
	testbed.Eventually(t, "all are connected", func() bool { return edge.NumClients() == 22 })
	NewEvictor(func() *server.Server { return edge }, 5).evict()
	testbed.Eventually(t, "five devices and the relay are left", func() bool { return edge.NumClients() == 6 })
	for _, conn := range kept {
		testbed.Check(t, conn.Flush())
	}
}
