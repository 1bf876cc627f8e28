package system_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/ohttp"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/transport"
)

// flooder connects from a loopback address other than the honest senders'.
var flooder = dialerAt(2)

func dialerAt(host byte) *net.Dialer {
	return &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, host)}}
}

func startEveryWay(t *testing.T, metric config.Metric, settings config.Settings) *pipeline {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has more than one loopback address by default")
	}
	settings.HTTPListen, settings.GatewayListen, settings.WebSocketListen, settings.MQTTListen = system.AnyPort, system.AnyPort, system.AnyPort, system.AnyPort
	return startPipeline(t, metric, deploy.SandboxOptions{Settings: settings})
}

func (p *pipeline) deviceToken() string { return testbed.Must(p.Home.Secret(system.DeviceToken)) }

// stall connects, sends some bytes, and then neither writes nor reads.
func (p *pipeline) stall(dialer *net.Dialer, service system.Service, data ...[]byte) net.Conn {
	conn, err := dialer.Dial("tcp", testbed.Must(url.Parse(p.URL(service))).Host)
	testbed.Check(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	for _, part := range data {
		_, _ = conn.Write(part) // The server may have dropped the connection already.
	}
	return conn
}

func (p *pipeline) postHeader(path, mediaType string, length int) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n", path, p.deviceToken(), mediaType, length)
}

func (p *pipeline) way(service system.Service) transport.Options {
	if service != system.Gateway {
		return transport.Options{URL: p.URL(service), Token: p.deviceToken()}
	}
	response, err := http.Get(p.URL(service))
	testbed.Check(p.t, err)
	defer response.Body.Close()
	return transport.Options{URL: "ohttp+" + p.URL(service), GatewayKeys: testbed.Must(io.ReadAll(response.Body))}
}

// sendOnce requires that the reports are taken at the first try, a few at a time.
func (p *pipeline) sendOnce(way transport.Options, reports [][]byte) {
	p.t.Helper()
	edge := testbed.Must(transport.Dial(p.ctx, way))
	defer edge.Close()
	for few := range slices.Chunk(reports, 10) {
		if acked, err := edge.Send(p.ctx, few); err != nil || slices.Contains(acked, false) {
			p.t.Fatalf("%s acknowledged %v: %v", way.URL, acked, err)
		}
	}
}

func liveMiB() int {
	// The second collection empties the pools of buffers.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc+stats.StackInuse) >> 20
}

func TestStalledUploadsTakeLittleMemoryAndLockNobodyOut(t *testing.T) {
	p := startEveryWay(t, activity, config.Settings{})
	reports, _ := p.seal(20)
	gateway, before, body := p.way(system.Gateway), liveMiB(), make([]byte, 1<<20)
	// They come from the honest sender's own address, as they would through a relay.
	for range 1100 {
		p.stall(new(net.Dialer), system.HTTP, p.postHeader(report.ReportsPath, report.ListMediaType, len(body)))
	}
	var evicted atomic.Int64
	for range 400 {
		conn := p.stall(new(net.Dialer), system.Gateway, p.postHeader("/", ohttp.RequestMediaType, len(body)+1), body)
		go func() {
			_, _ = conn.Read(make([]byte, 1)) // This returns once the server answers or hangs up.
			evicted.Add(1)
		}()
	}
	p.sendOnce(gateway, reports)
	// While the server still reads the flood, what it allocates during a collection would count as live.
	testbed.Eventually(t, "all but the 48 uploads that fit are evicted", func() bool { return evicted.Load() >= 400-48 })
	grown := liveMiB() - before
	if t.Logf("memory grew by %d MiB", grown); grown > 160 {
		t.Error("that is too much")
	}
	p.sendOnce(p.way(system.HTTP), reports)
}

func TestDevicesThatReadNothingAreDisconnected(t *testing.T) {
	large := config.Metric{Name: "large", Epsilon: 2}
	for range 16_000 {
		large.Values = append(large.Values, rand.Text())
	}
	p := startEveryWay(t, large, config.Settings{})
	before, peak := liveMiB(), 0
	for range 20 {
		name := rand.Text()
		inbox := report.InboxPrefix(name) + ".a"
		conn := p.stall(flooder, system.Edge, fmt.Appendf(nil, "CONNECT {\"user\":\"device\",\"pass\":%q,\"name\":%q,\"headers\":true,\"verbose\":false}\r\nPING\r\n", p.deviceToken(), name))
		for heard := make([]byte, 4096); !bytes.Contains(heard, []byte("PONG")); {
			testbed.Must(conn.Read(heard))
		}
		_, _ = fmt.Fprintf(conn, "SUB %s 1\r\n%s", inbox, strings.Repeat("PUB manifest "+inbox+" 0\r\n\r\n", 150))
		peak = max(peak, liveMiB()-before)
	}
	edge := testbed.Must(transport.Dial(p.ctx, p.way(system.Edge)))
	defer edge.Close()
	testbed.Must(edge.Manifest(p.ctx))
	peak = max(peak, liveMiB()-before)
	if t.Logf("memory grew by %d MiB", peak); peak > 200 {
		t.Error("that is too much")
	}
}

func TestADeviceCannotMultiplyItsAnswers(t *testing.T) {
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	reports, _ := p.seal(1)
	device := p.device(rand.Text())
	inbox, copies := device.NewInbox(), make(chan *nats.Msg, 200)
	for range 100 {
		testbed.Must(device.ChanSubscribe(inbox, copies))
	}
	for subject, data := range map[string][]byte{report.ManifestSubject: nil, p.subject(): reports[0]} {
		testbed.Check(t, device.PublishRequest(subject, inbox, data))
		// The requests of one sender on one subject are answered in order.
		testbed.Must(device.RequestWithContext(p.ctx, subject, data))
	}
	if len(copies) > 0 {
		t.Errorf("the device got %d copies", len(copies))
	}
}

// proxied connects as a TCP proxy does for a client at 192.0.2.N.
type proxied byte

func (host proxied) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	if err == nil {
		_, err = fmt.Fprintf(conn, "PROXY TCP4 192.0.2.%d 127.0.0.1 1 1\r\n", host)
	}
	return conn, err
}

func TestTheEndOfTheStreamIsKeptForLightSenders(t *testing.T) {
	const streamBytes = 1 << 20
	metric := activity
	metric.Release, metric.MinBatch = config.ReleaseFinal, 10
	p := startEveryWay(t, metric, config.Settings{BehindProxy: true})
	reports, _ := p.seal(14)
	repeated, honest := reports[0], reports[10:]
	edge := p.edge()
	testbed.Check(t, edge.SetUpEdge(p.ctx, bus.Sizing{MaxBytes: streamBytes}))
	p.send(reports[:10])
	// Through the intake, the room that these take would depend on how they fall into groups.
	copies := streamBytes / 100 / len(repeated)
	for range 76 {
		testbed.Must(edge.StoreBundles(p.ctx, []*nats.Msg{bus.NewBundle(testbed.Must(report.ParseRoute(repeated)), copies, bytes.Repeat(repeated, copies))}))
	}
	testbed.Eventually(t, "a heavy sender is refused", func() bool {
		return p.offer(p.subject(), slices.Repeat([][]byte{repeated}, 5)...)[4].Reason == "full"
	})

	// A flooder also uses up the share of those who ask for no answer.
	anonymous := p.device(rand.Text())
	for range 1000 {
		testbed.Check(t, anonymous.Publish(p.subject(), repeated))
	}
	byNATS := func(service system.Service, dialer func(byte) nats.CustomDialer) func(byte, []byte, int) {
		return func(host byte, sealed []byte, copies int) {
			name := rand.Text()
			conn := p.connect(p.URL(service), report.DeviceUser, system.DeviceToken,
				nats.SetCustomDialer(dialer(host)), nats.Name(name), nats.CustomInboxPrefix(report.InboxPrefix(name)))
			for range copies - 1 {
				testbed.Check(t, conn.PublishRequest(p.subject(), conn.NewInbox(), sealed))
			}
			testbed.Must(conn.RequestWithContext(p.ctx, p.subject(), sealed))
		}
	}
	direct := func(host byte) nats.CustomDialer { return dialerAt(host) }
	for i, publish := range []func(host byte, sealed []byte, copies int){
		func(host byte, sealed []byte, copies int) { p.publishByMQTT(dialerAt(host), sealed, copies) },
		byNATS(system.Edge, direct),
		byNATS(system.WebSocket, direct),
		byNATS(system.Edge, func(host byte) nats.CustomDialer { return proxied(host) }),
	} {
		publish(byte(10+i), repeated, streamBytes/3/len(repeated))
		publish(byte(20+i), honest[i], 1)
		// MQTT gives no answer to wait for.
		testbed.Eventually(t, "the light sender's report is stored", func() (stored bool) {
			testbed.Check(t, edge.Stream(bus.ReportsStream).Scan(p.ctx, bus.Range{Filter: bus.BundleSubjects, Through: bus.AnyRevision}, func(bundle bus.Message) bool {
				stored = bytes.Contains(bundle.Data, honest[i])
				return !stored
			}))
			return stored
		})
	}
	if final := p.finish(); final.Reports != int64(len(reports)) {
		t.Errorf("the window has %d reports, and %d were sent", final.Reports, len(reports))
	}
}

func TestNoReplySubjectReachesTheLog(t *testing.T) {
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	device := p.device(rand.Text())
	for _, reply := range []string{"_INBOX.alice", "_R_.alice", "_I", "_I.", "_I..alice", "_I.alice."} {
		testbed.Check(t, device.PublishRequest(p.subject(), reply, nil))
	}
	testbed.Check(t, device.Flush())
	// The intake alternates between senders, so these outlast the six above.
	for range 8 {
		p.expect(report.Malformed, p.subject(), nil)
	}
	if logged := p.logs.String(); strings.Contains(logged, "alice") || strings.Contains(logged, "Violation") {
		t.Error("a device wrote to the log")
	}
}
