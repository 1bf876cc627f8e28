package fair

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// requestOverhead is about what a request in progress costs, apart from its header, body and response.
	requestOverhead = 8 << 10
	// A response is written in pieces, so that a reader who makes progress does not look idle.
	writePiece = 64 << 10
	// A response of this size fits the buffer of net/http, so writing it never waits for the client.
	maxShortResponse = 1 << 10
)

var errEvicted = errors.New("the server needed this request's memory for others")

// Guard bounds what the clients of one HTTP listener can make the process hold. A client is charged
// for the bytes that it has sent or has yet to read, and never for those that it only announces.
type Guard struct {
	// Connections counts connections, and Memory the bytes of requests in progress. Guards may share either.
	Connections, Memory *Pool
	// BehindProxy takes a request's sender from X-Forwarded-For, which any client could otherwise forge.
	BehindProxy bool
}

// Listen counts a socket's connections. TLS goes on top of it.
func (g Guard) Listen(socket net.Listener) net.Listener { return listener{socket, g.Connections} }

type listener struct {
	net.Listener
	connections *Pool
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	sender := SenderAt(accepted.RemoteAddr().String())
	return &conn{Conn: accepted, sender: sender, claim: l.connections.Claim(sender, 1, func() { _ = accepted.Close() })}, nil
}

type conn struct {
	net.Conn
	sender Sender
	claim  *Claim
}

func (c *conn) Close() error {
	c.claim.Release()
	return c.Conn.Close()
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

type connKey struct{}

// Server returns a server for a listener from [Guard.Listen].
func (g Guard) Server(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serve(handler, w, r) }),
		ConnContext: func(ctx context.Context, accepted net.Conn) context.Context {
			if encrypted, ok := accepted.(*tls.Conn); ok {
				accepted = encrypted.NetConn()
			}
			return context.WithValue(ctx, connKey{}, accepted)
		},
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      5 * time.Minute,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    16 << 10,
		// By default, each HTTP/2 connection may buffer 1 MiB for a frame and 1 MiB of bodies.
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: 64 << 10, WriteByteTimeout: time.Minute},
		// The default log names the client's address.
		ErrorLog: log.New(io.Discard, "", 0),
	}
}

func (g Guard) serve(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	connection := r.Context().Value(connKey{}).(*conn)
	connection.claim.Grow(0)
	sender := connection.sender
	if forwarded := r.Header["X-Forwarded-For"]; g.BehindProxy && len(forwarded) > 0 {
		// The proxy adds the last address. Those before it are the client's own words.
		addresses := forwarded[len(forwarded)-1]
		sender = SenderAt(strings.TrimSpace(addresses[strings.LastIndexByte(addresses, ',')+1:]))
	}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), senderKey{}, sender))
	defer cancel()
	e := &exchange{ResponseWriter: w, body: r.Body, multiplexed: r.ProtoMajor > 1}
	e.uploading.Store(r.ContentLength != 0)
	e.claim = g.Memory.Claim(sender, requestOverhead+headerSize(r), func() {
		cancel()
		// A stalled upload can still be answered, and other requests may share its connection.
		if e.uploading.Load() {
			_ = http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0))
		}
		e.evicted.Store(true)
		if e.writing.Load() {
			_ = connection.Conn.Close()
		}
	})
	defer e.claim.Release()
	guarded := r.WithContext(ctx)
	guarded.Body = e
	handler.ServeHTTP(e, guarded)
	// An HTTP/2 client can stall even the shortest response, so that too is sent under the claim.
	if e.multiplexed && e.responseSize > 0 {
		if e.evicted.Load() {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second))
		}
		_ = e.FlushError()
	}
}

func headerSize(r *http.Request) int {
	const fieldOverhead = 64
	size := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + fieldOverhead
		}
	}
	return size
}

// exchange is a request's body and its response writer, which charge its claim.
type exchange struct {
	http.ResponseWriter
	body         io.ReadCloser
	claim        *Claim
	multiplexed  bool
	responseSize int
	// uploading and writing say that the request may be waiting for its client, so that an eviction must interrupt it.
	uploading, writing, evicted atomic.Bool
}

func (e *exchange) Read(buffer []byte) (int, error) {
	n, err := e.body.Read(buffer)
	if errors.Is(err, io.EOF) {
		e.uploading.Store(false)
	}
	// A handler's buffer grows ahead of what it holds.
	if !e.claim.Grow(2 * n) {
		// After a read has timed out, net/http cancels every later request on an HTTP/1 connection.
		if !e.multiplexed {
			e.Header().Set("Connection", "close")
		}
		return 0, errEvicted
	}
	return n, err
}

func (e *exchange) Close() error { return e.body.Close() }

func (e *exchange) Write(data []byte) (written int, _ error) {
	e.responseSize += len(data)
	long := e.responseSize > maxShortResponse
	e.writing.Store(long)
	defer e.writing.Store(false)
	// The limit keeps the largest response from evicting itself.
	size := min(len(data), e.claim.pool.limit/2)
	defer e.claim.Grow(-size)
	// An evicted request still gets a short answer, such as an acknowledgement or a refusal.
	if !e.claim.Grow(size) && long {
		return 0, errEvicted
	}
	for piece := range slices.Chunk(data, writePiece) {
		n, err := e.ResponseWriter.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
		e.claim.Grow(0)
	}
	return written, nil
}

func (e *exchange) FlushError() error {
	e.writing.Store(true)
	defer e.writing.Store(false)
	return http.NewResponseController(e.ResponseWriter).Flush()
}

// Unwrap is for [http.ResponseController].
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }
