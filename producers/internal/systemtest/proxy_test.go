package systemtest

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/producers/transport"
)

// net/http reads the proxy variables once, so the test runs in a process of its own.
func TestWebSocketAndHTTPSGoThroughTheSystemsProxy(t *testing.T) {
	const inner = "HUSHGRAM_TEST_PROXY"
	if os.Getenv(inner) == "" {
		command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		command.Env = append(os.Environ(), inner+"=1")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	edge := newEdge(t)
	secure := httptest.NewTLSServer(edge)
	defer secure.Close()
	n := edge.ServeNATS(0, func(o *server.Options) {
		o.Websocket.TLSConfig, o.Websocket.NoTLS, o.TLSTimeout = &tls.Config{Certificates: secure.TLS.Certificates}, false, 60
	})
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Header.Get("Proxy-Authorization") != "Basic dXNlcjpzZWNyZXQ=" || r.UserAgent() != "hushgram" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnels.Add(1)
		_, port, _ := net.SplitHostPort(r.Host)
		target, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			t.Error(err)
			return
		}
		defer target.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(target, client); target.Close() }()
		_, _ = io.Copy(client, target)
	}))
	defer proxy.Close()
	t.Setenv("HTTPS_PROXY", strings.Replace(proxy.URL, "//", "//user:secret@", 1))
	t.Setenv("NO_PROXY", "")
	t.Setenv("no_proxy", "")

	roots := x509.NewCertPool()
	roots.AddCert(secure.Certificate())
	for i, url := range []string{n.WebsocketURL(), secure.URL} {
		// A loopback address would bypass the proxy. This one also means this machine, and does not.
		url = strings.Replace(url, "127.0.0.1", "0.0.0.0", 1)
		link := dial(t, transport.Options{URL: url, TLS: &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}})
		if _, err := link.Send(t.Context(), someReports(1, 80)); err != nil || tunnels.Load() != int32(i+1) {
			t.Errorf("%s gave %v after %d tunnels", url, err, tunnels.Load())
		}
		link.Close()
	}
}
