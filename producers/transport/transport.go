// Package transport carries sealed reports from a device to the edge, and the manifest back.
//
// Begin with [Dial], which chooses NATS, WebSocket or HTTP by the URL's scheme. Apps seldom
// need this package: the SDK in producers uses it for them.
package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hushgram/hushgram/internal/textfile"
)

// patience is how long an edge may stay silent before an attempt is given up.
const patience = 15 * time.Second

// Transport is a way to the edge. It is safe for concurrent use, and connects again by itself
// on the call after a failure.
type Transport interface {
	// Manifest fetches the signed manifest. The caller checks the signature.
	Manifest(ctx context.Context) ([]byte, error)
	// Send delivers sealed reports. acked[i] says that the edge has stored reports[i], and err is
	// nil exactly when it has stored them all. Send the same bytes again for the others, except
	// those that a [RejectedError] lists, and no sooner than a [BusyError] asks. Any of them may
	// have reached the edge, unless err is an [UnsentError].
	Send(ctx context.Context, reports [][]byte) (acked []bool, err error)
	// Close ends the connection, and any call in progress.
	Close()
}

// Options say where the edge is and how to trust it.
type Options struct {
	// URL has the scheme nats, tls, ws, wss, http or https. With ohttp+https or ohttp+http, it is
	// an Oblivious HTTP relay in front of the collector's gateway.
	URL string
	// GatewayKeys is that gateway's key configuration (application/ohttp-keys). Bundle it with the
	// app: a device that fetched it would show the collector its address.
	GatewayKeys []byte
	// Token is the credential that all devices share.
	Token string
	// CAFile holds PEM authorities to trust in place of the system's.
	CAFile string
	// TLS replaces the default TLS settings.
	TLS *tls.Config
	// AllowPlaintext permits a scheme without TLS beyond loopback, where anyone on the path
	// can read the token and see which metrics a device reports.
	AllowPlaintext bool
	// Carrier takes the place of all the above.
	Carrier *Carrier
}

// endpoint is Options after checking.
type endpoint struct {
	Options
	url       *url.URL
	tls       *tls.Config
	encrypted bool
	progress  func()
}

type scheme struct {
	encrypted bool
	dial      func(context.Context, endpoint) (Transport, error)
}

var schemes = map[string]scheme{
	"nats":  {dial: dialNATS},
	"tls":   {dial: dialNATS, encrypted: true},
	"ws":    {dial: dialNATS},
	"wss":   {dial: dialNATS, encrypted: true},
	"http":  {dial: dialHTTP},
	"https": {dial: dialHTTP, encrypted: true},

	obliviousPrefix + "http":  {dial: dialOblivious},
	obliviousPrefix + "https": {dial: dialOblivious, encrypted: true},
}

// Dial returns the transport for the URL's scheme. It contacts that address and never another.
func Dial(ctx context.Context, options Options) (Transport, error) {
	progress, _ := ctx.Value(progressKey{}).(func())
	if options.Carrier != nil {
		if err := options.checkCarrier(); err != nil {
			return nil, err
		}
		return carry(*options.Carrier, progress), nil
	}
	address, err := options.parseURL()
	if err != nil {
		return nil, err
	}
	trust, err := options.trust()
	if err != nil {
		return nil, err
	}
	// An app that embeds device.token has the whole file.
	options.Token = strings.TrimSpace(strings.TrimPrefix(options.Token, "\ufeff"))
	chosen := schemes[address.Scheme]
	return chosen.dial(ctx, endpoint{Options: options, url: address, tls: trust, encrypted: chosen.encrypted, progress: progress})
}

// Check finds the faults of the URL, the gateway's keys or the carrier without touching the network.
func (o Options) Check() error {
	if o.Carrier != nil {
		return o.checkCarrier()
	}
	address, err := o.parseURL()
	if err == nil && strings.HasPrefix(address.Scheme, obliviousPrefix) {
		_, err = o.gatewayKey()
	}
	return err
}

func (o Options) parseURL() (*url.URL, error) {
	// No message quotes the URL, since a malformed one may hold a secret.
	address, err := url.Parse(strings.TrimSpace(o.URL))
	if err != nil || address.Hostname() == "" || strings.Contains(address.String(), ",") {
		return nil, errors.New("the edge's URL is malformed; give one address, such as https://edge.example.com or nats://127.0.0.1:4222")
	}
	chosen, known := schemes[address.Scheme]
	switch {
	case !known:
		return nil, fmt.Errorf("the edge's URL has the scheme %q; use one of %s", address.Scheme, strings.Join(slices.Sorted(maps.Keys(schemes)), ", "))
	case address.User != nil:
		return nil, errors.New("the edge's URL holds a credential; remove it, and pass the device token apart")
	case !chosen.encrypted && !o.AllowPlaintext && !isLoopback(address.Hostname()):
		return nil, fmt.Errorf("%s:// would send the token to %s in the clear; use tls://, wss:// or https://, or allow plaintext", address.Scheme, address.Host)
	}
	return address, nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func (o Options) trust() (*tls.Config, error) {
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if o.TLS != nil {
		trust = o.TLS.Clone()
	}
	// A resumed session would link one connection to the next.
	trust.ClientSessionCache = nil
	if o.CAFile == "" {
		return trust, nil
	}
	pem, err := textfile.ReadKeyText(o.CAFile)
	if err != nil {
		return nil, fmt.Errorf("read the authorities to trust: %w", err)
	}
	trust.RootCAs = x509.NewCertPool()
	if !trust.RootCAs.AppendCertsFromPEM([]byte(pem)) {
		return nil, fmt.Errorf("%s holds no certificate; give a PEM file", o.CAFile)
	}
	return trust, nil
}
