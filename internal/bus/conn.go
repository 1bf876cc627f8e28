// Package bus holds the NATS connections, streams, subjects and messages that relays, aggregators
// and subscribers share. A [Stream] is a queue of messages, and a [DocumentStore] is a stream that
// keeps only the latest message under each key.
package bus

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/combine"
)

// The NATS users. Each has its own token for a password.
const (
	RelayUser     = "relay"
	CollectorUser = "collector"
	AnalystUser   = "analyst"
)

// GuestAPI is where the core's guest accounts reach the few JetStream calls that they import.
// Relays and analysts have accounts of their own there, because NATS does not check reply
// subjects against publish rights.
const GuestAPI = "core.API"

// RequestTimeout bounds one exchange with a NATS server.
const RequestTimeout = 5 * time.Second

// Endpoint says how to reach one NATS system.
type Endpoint struct {
	// URL may list several servers, with commas.
	URL   string
	User  string
	Token string
	// TLS, when set, is used where the URL or the server asks for TLS.
	TLS *tls.Config
	// Guest selects [GuestAPI].
	Guest bool
	// InProcess reaches an embedded server without a socket.
	InProcess nats.InProcessConnProvider
	// WaitForServer keeps trying in the background if the server is not running yet.
	WaitForServer bool
	Log           zerolog.Logger
}

// Conn is a connection that reconnects for ever.
type Conn struct {
	NATS      *nats.Conn
	JetStream jetstream.JetStream
	api       string
	// loginRefused says that a server has refused the user, and that none has admitted it since.
	loginRefused atomic.Bool
	// lossPolls holds a *lossPoll for each stream's name.
	lossPolls sync.Map
	// lastFailure is nil if the latest Store succeeded.
	lastFailure atomic.Pointer[failedStore]
	smallWrites combine.Queue[*batchWrite]
}

// Connect opens a connection to the endpoint.
func Connect(endpoint Endpoint) (*Conn, error) {
	log := endpoint.Log
	sampled := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second})
	c := new(Conn)
	admitted := func(*nats.Conn) { c.loginRefused.Store(false) }
	conn, err := nats.Connect(endpoint.URL,
		nats.UserInfo(endpoint.User, endpoint.Token),
		nats.InProcessServer(endpoint.InProcess),
		nats.RetryOnFailedConnect(endpoint.WaitForServer),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250*time.Millisecond),
		nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(10*time.Second),
		// Writes are not buffered during an outage, since they could arrive long after their sender gave up.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				log.Warn().Err(err).Msg("lost the connection to NATS")
			}
		}),
		nats.ConnectHandler(admitted),
		nats.ReconnectHandler(admitted),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			if errors.Is(err, nats.ErrAuthorization) {
				c.loginRefused.Store(true)
			}
			sampled.Warn().Err(err).Msgf("cannot reach NATS at %s as %s; will try again", redact(endpoint.URL), endpoint.User)
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			// A subscriber that falls behind notices, and catches up. A refused login is logged above.
			if !errors.Is(err, nats.ErrSlowConsumer) && !errors.Is(err, nats.ErrAuthorization) {
				log.Warn().Err(err).Msg("NATS reported an error")
			}
		}),
		func(options *nats.Options) error {
			options.TLSConfig = endpoint.TLS
			return nil
		},
	)
	if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("NATS at %s refused the %s token; use the one that `hushgram init` made for this system", redact(endpoint.URL), endpoint.User)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach NATS at %s (%w); check the address, and that the server runs", redact(endpoint.URL), err)
	}
	api := strings.TrimSuffix(jetstream.DefaultAPIPrefix, ".")
	if endpoint.Guest {
		api = GuestAPI
	}
	js, err := jetstream.NewWithAPIPrefix(conn, api,
		jetstream.WithDefaultTimeout(RequestTimeout), jetstream.WithPublishAsyncTimeout(RequestTimeout))
	if err != nil {
		conn.Close()
		return nil, err
	}
	c.NATS, c.JetStream, c.api = conn, js, api
	c.smallWrites.Send, c.smallWrites.Pause = c.storeCombined, combinePause
	return c, nil
}

// Close ends the connection.
func (c *Conn) Close() { c.NATS.Close() }

// Store publishes messages to their streams, and returns once every one is acknowledged.
func (c *Conn) Store(ctx context.Context, messages []*nats.Msg) error {
	_, err := c.storeEach(ctx, messages)
	return c.recordStore(err)
}

// recordStore keeps the outcome of a write for [Conn.Refusal], and returns it.
func (c *Conn) recordStore(err error) error {
	if err == nil {
		c.lastFailure.Store(nil)
	} else if !errors.Is(err, context.Canceled) {
		c.lastFailure.Store(&failedStore{err: err, at: time.Now()})
	}
	return err
}

type failedStore struct {
	err error
	at  time.Time
}

// Refusal returns the error of the latest [Conn.Store], if that failed a short while ago. It is
// all that a guest account can learn about whether its stream takes messages.
func (c *Conn) Refusal() error {
	if last := c.lastFailure.Load(); last != nil && time.Since(last.at) < 3*RequestTimeout {
		return fmt.Errorf("NATS did not store the last messages: %w", last.err)
	}
	return nil
}

// storeEach returns the sequence of each message.
func (c *Conn) storeEach(ctx context.Context, messages []*nats.Msg) ([]uint64, error) {
	acks := make([]jetstream.PubAckFuture, len(messages))
	for i, message := range messages {
		var err error
		acks[i], err = c.JetStream.PublishMsgAsync(message, jetstream.WithStallWait(RequestTimeout))
		if err != nil {
			return nil, err
		}
	}
	sequences := make([]uint64, len(messages))
	for i, ack := range acks {
		select {
		case stored := <-ack.Ok():
			sequences[i] = stored.Sequence
		case err := <-ack.Err():
			return nil, err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return sequences, nil
}

func redact(urls string) string {
	servers := strings.Split(urls, ",")
	for i, server := range servers {
		if parsed, err := url.Parse(strings.TrimSpace(server)); err == nil {
			parsed.User = nil
			servers[i] = parsed.String()
		}
	}
	return strings.Join(servers, ",")
}
