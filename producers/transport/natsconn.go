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

// natsTransport makes its own connections, because the library's reconnection would keep
// the connection's name and so link a device's visits.
type natsTransport struct {
	edge  endpoint
	open  context.Context
	close context.CancelFunc

	// current is a lock that a context can give up on. It holds the connection, or nil.
	current chan *natsLink
}

type natsLink struct {
	conn *nats.Conn
	// hangUp closes the socket, which also frees a write that the edge is not reading.
	hangUp context.CancelFunc
}

func dialNATS(ctx context.Context, edge endpoint) (Transport, error) {
	t := &natsTransport{edge: edge, current: make(chan *natsLink, 1)}
	t.open, t.close = context.WithCancel(context.Background())
	t.current <- nil
	if _, err := t.link(ctx); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *natsTransport) Close() { t.close() }

// converse runs an exchange whose replies arrive under a fresh inbox, which ends in a dot.
// A failure ends the connection, since it may be dead without knowing.
func (t *natsTransport) converse(ctx context.Context, exchange func(*nats.Conn, *nats.Subscription, string) error) error {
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
		_ = replies.Unsubscribe() // it fails only when the connection, and the subscription with it, is gone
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
		nats.Timeout(patience),
		nats.ProxyPath(t.edge.url.Path),
		nats.PermissionErrOnSubscribe(true),
		// The default handler prints to the host program's standard error.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
		nats.ClosedHandler(func(*nats.Conn) { hangUp() }),
	}
	// A NATS server may ask for TLS on a nats:// URL, so whoever names authorities means to use them.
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

// socketDialer ties a socket's life to a context, which the library's handshake does not take.
type socketDialer struct {
	edge  endpoint
	alive context.Context
}

func (d socketDialer) Dial(network, address string) (net.Conn, error) {
	socket, err := d.edge.dialSocket(d.alive, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(d.alive, func() { socket.Close() })
	return socket, nil
}
