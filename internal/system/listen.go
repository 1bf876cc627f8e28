package system

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/internal/fair"
)

// These keep a worker within 512 MiB, with room for the garbage collector and for its other work.
const (
	maxHTTPConnections = 4096
	maxHTTPBytes       = 96 << 20
	// The page has its own connections, for the 10,000 subscribers that it takes.
	maxPageConnections = 10_240
	maxPageHandlers    = 4
)

func newGuard(behindProxy bool) fair.Guard {
	return fair.Guard{Connections: fair.NewPool(maxHTTPConnections), Memory: fair.NewPool(maxHTTPBytes), BehindProxy: behindProxy}
}

// listener is an address that may be served, with its TLS settings or nil.
type listener struct {
	host string
	port int
	tls  *tls.Config
}

func (l listener) address() string  { return net.JoinHostPort(l.host, strconv.Itoa(l.port)) }
func (l listener) natsHost() string { return cmp.Or(l.host, "0.0.0.0") }
func (l listener) natsPort() int    { return cmp.Or(l.port, server.RANDOM_PORT) }

// checkListener refuses an address beyond loopback that would carry tokens in the clear.
func (h Home) checkListener(service Service, address string) (listener, error) {
	setting := string(service) + "_listen"
	host, portText, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return listener{}, fmt.Errorf("%s: %q is not an address; write HOST:PORT, such as 127.0.0.1:4222", setting, address)
	}
	checked := listener{host: host, port: int(port)}
	certificate, err := h.listenerCertificate()
	if err != nil {
		return listener{}, err
	}
	if certificate != nil {
		// A resumed session would link one connection of a device to the next.
		checked.tls = &tls.Config{Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
		return checked, nil
	}
	if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && host != "localhost" && !h.Settings.BehindProxy {
		return listener{}, fmt.Errorf("%s: %s can be reached from other machines; set tls_cert and tls_key, or pass --behind-proxy if a proxy provides TLS", setting, address)
	}
	return checked, nil
}

// serveHTTP serves a handler until the system stops.
func (s *System) serveHTTP(service Service, address string, handler http.Handler) error {
	at, err := s.Home.checkListener(service, address)
	if err != nil {
		return err
	}
	socket, err := net.Listen("tcp", at.address())
	if err != nil {
		return fmt.Errorf("%w; stop what uses that address, or set %s_listen", err, service)
	}
	guard := s.guard
	if service == Page {
		guard.Connections, handler = fair.NewPool(maxPageConnections), fair.Buffered(handler, maxPageHandlers)
	}
	socket = guard.Listen(socket)
	scheme := "http://"
	if at.tls != nil {
		at.tls.NextProtos = []string{"h2", "http/1.1"}
		socket, scheme = tls.NewListener(socket, at.tls), "https://"
	}
	httpServer := guard.Server(handler)
	s.listening(service, scheme+socket.Addr().String())
	s.workers.Go(func() error {
		if err := httpServer.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	s.workers.Go(func() error {
		<-s.ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), 2*time.Second)
		defer cancel()
		// Whatever outlasts the grace period is cut off.
		_ = httpServer.Shutdown(grace)
		return httpServer.Close()
	})
	return nil
}
