package fair

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
)

// serve starts a guarded server, which speaks HTTP/2 over TLS or else plain HTTP/1.
func serve(t *testing.T, guard Guard, http2 bool, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(nil)
	server.Config, server.Listener, server.EnableHTTP2 = guard.Server(handler), guard.Listen(server.Listener), http2
	if http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	return server
}

func get(t *testing.T, server *httptest.Server, header http.Header) []byte {
	t.Helper()
	request := testbed.Must(http.NewRequest(http.MethodGet, server.URL, nil))
	request.Header = header
	response, err := server.Client().Do(request)
	testbed.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testbed.Check(t, err)
	return body
}

func TestOnlyAProxysOwnForwardedAddressCounts(t *testing.T) {
	for behindProxy, want := range map[bool]string{false: "127.0.0.1", true: "192.0.2.3"} {
		server := serve(t, Guard{NewPool(10), NewPool(1 << 20), behindProxy}, false, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, SenderOf(r.Context()))
		})
		if got := get(t, server, http.Header{"X-Forwarded-For": {"192.0.2.1", "192.0.2.2, 192.0.2.3"}}); string(got) != fmt.Sprint(SenderAt(want)) {
			t.Errorf("behind a proxy: %v; the sender is not %s", behindProxy, want)
		}
	}
}

func TestIdleConnectionsOfTheHeaviestSenderAreClosed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has more than one loopback address by default")
	}
	server := serve(t, Guard{Connections: NewPool(10), Memory: NewPool(1 << 20)}, false, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.RemoteAddr)
	})
	before := get(t, server, http.Header{})
	flooder := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	var idle []net.Conn
	for range 50 {
		conn := testbed.Must(flooder.Dial("tcp", server.Listener.Addr().String()))
		defer conn.Close()
		idle = append(idle, conn)
	}
	for _, conn := range idle[:41] {
		_, _ = io.ReadAll(conn) // This returns once the server has closed it.
	}
	if after := get(t, server, http.Header{}); !bytes.Equal(before, after) {
		t.Error("the light sender lost its connection")
	}
}

func TestStalledClientsHoldNoMoreThanThePool(t *testing.T) {
	// A response is larger than the sockets' buffers.
	const clients, size, fit = 12, 12 << 20, 3
	for _, http2 := range []bool{false, true} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			t.Run(fmt.Sprint(method, " with HTTP/2 ", http2), func(t *testing.T) {
				var ended atomic.Int64
				handler := Buffered(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) }), 2)
				server := serve(t, Guard{Connections: NewPool(100), Memory: NewPool(fit*size + 1<<20)}, http2, func(w http.ResponseWriter, r *http.Request) {
					defer ended.Add(1)
					if r.Method == http.MethodGet {
						handler.ServeHTTP(w, r)
					} else if _, err := io.Copy(io.Discard, r.Body); err != nil {
						w.WriteHeader(http.StatusRequestTimeout)
					}
				})
				for range clients {
					client := &http.Client{Transport: server.Client().Transport.(*http.Transport).Clone()}
					if method == http.MethodGet {
						response, err := client.Get(server.URL)
						testbed.Check(t, err)
						defer response.Body.Close()
						continue
					}
					body, upload := io.Pipe()
					defer upload.Close()
					go func() {
						if response, err := client.Post(server.URL, "a/b", body); err == nil {
							response.Body.Close()
						}
					}()
					_, _ = upload.Write(make([]byte, size/2))
				}
				testbed.Eventually(t, "the oldest clients are dropped", func() bool { return ended.Load() >= clients-fit })
				if got := len(get(t, server, http.Header{})); got != size {
					t.Errorf("a new client got %d bytes", got)
				}
			})
		}
	}
}

func TestAStreamIsChargedForWhatItsHandlerKeeps(t *testing.T) {
	const pool = 30 << 20
	var evicted atomic.Int64
	handler := Buffered(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		Stream(w, pool/4+1)
		<-r.Context().Done()
		evicted.Add(1)
	}), 1)
	server := serve(t, Guard{Connections: NewPool(100), Memory: NewPool(pool)}, false, handler.ServeHTTP)
	// Each answer begins while its handler still runs, and the fourth leaves no room for the others.
	for range 4 {
		response, err := server.Client().Get(server.URL)
		testbed.Check(t, err)
		defer response.Body.Close()
	}
	testbed.Eventually(t, "a stream is evicted", func() bool { return evicted.Load() > 0 })
}

// holdRequests answers each POST with its body, once the test lets it. A GET is told whether its context has ended.
func holdRequests(t *testing.T, guard Guard) (server *httptest.Server, arrived <-chan context.Context, proceed chan<- struct{}) {
	arrivals, proceeding := make(chan context.Context), make(chan struct{})
	return serve(t, guard, false, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, r.Context().Err())
			return
		}
		body, _ := io.ReadAll(r.Body) // The test compares the answer.
		arrivals <- r.Context()
		<-proceeding
		_, _ = w.Write(body)
	}), arrivals, proceeding
}

// post returns at once. The channel gets the answer's body, or the error.
func post(server *httptest.Server, body string) <-chan string {
	answer := make(chan string, 1)
	go func() {
		response, err := server.Client().Post(server.URL, "a/b", strings.NewReader(body))
		if err != nil {
			answer <- err.Error()
			return
		}
		defer response.Body.Close()
		echoed, _ := io.ReadAll(response.Body) // The test compares the answer.
		answer <- string(echoed)
	}()
	return answer
}

func TestLargeUploadsDoNotEvictASmallRequestOfTheSameSender(t *testing.T) {
	guard := Guard{Connections: NewPool(10), Memory: NewPool(1 << 20)}
	server, arrived, proceed := holdRequests(t, guard)
	answer := post(server, "report")
	ctx := <-arrived
	for range 100 {
		guard.Memory.Claim(SenderOf(ctx), 1<<18, func() {})
	}
	if ctx.Err() != nil {
		t.Error("the small request was evicted")
	}
	close(proceed)
	if got := <-answer; got != "report" {
		t.Errorf("the answer is %q", got)
	}
}

func TestAnEvictedRequestThatHasArrivedKeepsItsAnswerAndItsConnection(t *testing.T) {
	guard := Guard{Connections: NewPool(10), Memory: NewPool(1 << 20)}
	server, arrived, proceed := holdRequests(t, guard)
	answer := post(server, "report")
	ctx := <-arrived
	// The request is evicted while the handler waits for the pool in Write.
	guard.Memory.mu.Lock()
	close(proceed)
	testbed.Eventually(t, "the handler writes", func() bool {
		stacks := make([]byte, 1<<20)
		return bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("(*exchange).Write"))
	})
	claim := guard.Memory.heaviest[0].small.claims.Front().Value.(*Claim)
	claim.remove()
	claim.evict()
	guard.Memory.mu.Unlock()
	<-ctx.Done()
	if got := <-answer; got != "report" {
		t.Errorf("the answer is %q", got)
	}
	if got := get(t, server, http.Header{}); string(got) != "<nil>" {
		t.Errorf("the next request began with the error %q", got)
	}
}
