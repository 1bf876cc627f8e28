package store

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"
)

const tlsDialTimeout = 5 * time.Second

// tlsDialer completes the TLS settings that go-redis read from the URL. It is nil without TLS.
//
// go-redis checks every server against the URL's first host, which fails when each has its own
// certificate. This checks a server against the address that it is dialled at. It then tries the
// URL's host, for servers that share one certificate and publish addresses that it does not name.
func (o RedisOptions) tlsDialer(fromURL *tls.Config) func(ctx context.Context, network, address string) (net.Conn, error) {
	if fromURL == nil {
		return nil
	}
	if o.TLS != nil {
		fromURL.RootCAs, fromURL.Certificates = o.TLS.RootCAs, o.TLS.Certificates
	}
	perHost := fromURL.Clone()
	perHost.ServerName = ""
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		dial := func(config *tls.Config) (net.Conn, error) {
			return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: tlsDialTimeout}, Config: config}).DialContext(ctx, network, address)
		}
		conn, err := dial(perHost)
		if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
			if shared, sharedErr := dial(fromURL); sharedErr == nil {
				return shared, nil
			}
		}
		return conn, err
	}
}

// tlsAdvice is added to a failure to connect. Redis refuses a client's certificate only after the
// handshake, so that often looks like any broken connection.
func (o RedisOptions) tlsAdvice() string {
	if !strings.HasPrefix(o.URL, "rediss") {
		return ""
	}
	return "; tls_ca must hold its authority, and if it asks for a client certificate, put one in collector/redis.crt and its key in collector/redis.key"
}
