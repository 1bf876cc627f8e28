package transport

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/report"
)

// natsTransport reconnects by itself. The library's own reconnection would reuse the connection's
// name, which would let the edge link a device's connections.
type natsTransport struct {
	lifetime
	edge endpoint
	// current has the connection, or nil. It is a channel and not a mutex so that waiting for it can be canceled.
	current chan *natsLink
}

type natsLink struct {
	conn *nats.Conn
	// hangUp closes the socket, which also ends a write that is blocked because the edge does not read.
	hangUp context.CancelFunc
}

func dialNATS(ctx context.Context, edge endpoint) (Transport, error) {
	t := &natsTransport{lifetime: newLifetime(), edge: edge, current: make(chan *natsLink, 1)}
	t.current <- nil
	if _, err := t.link(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// withInbox subscribes to a new inbox, and calls exchange with the inbox's prefix, which ends in a dot.
// After a failure it closes the connection, which may be broken without the client having noticed.
func (t *natsTransport) withInbox(ctx context.Context, exchange func(*nats.Conn, *nats.Subscription, string) error) error {
	link, err := t.link(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, link.hangUp)()
	inbox := link.conn.NewInbox() + "."
	replies, err := link.conn.SubscribeSync(inbox + "*")
	if err == nil {
		err = exchange(link.conn, replies, inbox)
	}
	if err == nil {
		_ = replies.Unsubscribe() // This fails only if the connection, and so the subscription, is already gone.
		return nil
	}
	link.hangUp()
	link.conn.Close()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (t *natsTransport) link(ctx context.Context) (link *natsLink, err error) {
	if t.open.Err() != nil {
		return nil, ErrClosed
	}
	select {
	case link = <-t.current:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { t.current <- link }()
	if link != nil && link.conn.IsConnected() {
		return link, nil
	}
	return t.connect(ctx)
}

func (t *natsTransport) connect(ctx context.Context) (*natsLink, error) {
	alive, hangUp := context.WithCancel(t.open)
	defer context.AfterFunc(ctx, hangUp)()
	name := rand.Text()
	options := []nats.Option{
		nats.Name(name),
		nats.CustomInboxPrefix(report.InboxPrefix(name)),
		nats.UserInfo(report.DeviceUser, t.edge.Token),
		nats.NoReconnect(),
		nats.IgnoreDiscoveredServers(),
		nats.SkipHostLookup(),
		nats.SetCustomDialer(socketDialer{t.edge, alive}),
		nats.Timeout(answerTimeout),
		nats.ProxyPath(t.edge.url.Path),
		nats.WebSocketConnectionHeaders(commonHeader()),
		nats.PermissionErrOnSubscribe(true),
		// The default handler prints to the host program's standard error.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
		nats.ClosedHandler(func(*nats.Conn) { hangUp() }),
	}
	// A NATS server can use TLS on a nats:// URL, so an app that gives TLS settings or authorities gets TLS.
	if t.edge.encrypted || t.edge.url.Scheme == "nats" && (t.edge.TLS != nil || t.edge.CAFile != "") {
		options = append(options, nats.Secure(t.edge.tls))
	}
	conn, err := nats.Connect(t.edge.url.String(), options...)
	if err == nil {
		return &natsLink{conn: conn, hangUp: hangUp}, nil
	}
	hangUp()
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case errors.Is(err, nats.ErrAuthorization):
		err = ErrUnauthorized
	}
	return nil, fmt.Errorf("connect to the edge at %s: %w", t.edge.url.Host, err)
}

// socketDialer closes its socket when a context ends, because the library's handshake takes no context.
type socketDialer struct {
	edge  endpoint
	alive context.Context
}

func (d socketDialer) Dial(network, address string) (net.Conn, error) {
	dial := d.edge.dialSocket
	if scheme := d.edge.url.Scheme; scheme == "ws" || scheme == "wss" {
		dial = d.edge.dialWebSocket
	}
	socket, err := dial(d.alive, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(d.alive, func() { socket.Close() })
	return socket, nil
}
