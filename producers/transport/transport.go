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

// answerTimeout is how long an edge may stay silent before an attempt fails.
const answerTimeout = 15 * time.Second

// Transport talks to the edge. It is safe for concurrent use, and after a failure it reconnects on the next call.
type Transport interface {
	// Manifest fetches the signed manifest. The caller checks the signature.
	Manifest(ctx context.Context) ([]byte, error)
	// Send delivers sealed reports. acked[i] says that the edge has stored reports[i], and err is
	// nil exactly when it has stored them all. Send the same bytes again for the others, except
	// those that a [RejectedError] lists, and no sooner than a [BusyError] asks. Any of them may
	// have reached the edge.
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
	// Carrier, if set, is used instead of all the fields above.
	Carrier *Carrier
}

// lifetime ends a transport's calls when it is closed.
type lifetime struct {
	open   context.Context
	cancel context.CancelFunc
}

func newLifetime() lifetime {
	open, cancel := context.WithCancel(context.Background())
	return lifetime{open, cancel}
}

func (l lifetime) Close() { l.cancel() }

// endpoint is Options after checking.
type endpoint struct {
	Options
	url       *url.URL
	tls       *tls.Config
	encrypted bool
	progress  func()
	edgeTime  func(time.Time)
}

var schemes = map[string]struct {
	encrypted bool
	dial      func(context.Context, endpoint) (Transport, error)
}{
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
	return DialWithProgress(ctx, options, func() {}, func(time.Time) {})
}

// DialWithProgress is like [Dial]. Its transport calls progress whenever it connects or receives
// bytes, so that the caller can tell a slow edge from a silent one. progress must not block.
// Manifest and Send call edgeTime with the time in each of the edge's own answers that has one.
func DialWithProgress(ctx context.Context, options Options, progress func(), edgeTime func(time.Time)) (Transport, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	if options.Carrier != nil {
		return &carrierTransport{newLifetime(), *options.Carrier, progress}, nil
	}
	address, _ := options.parseURL() // Check has found the URL valid.
	trust, err := options.trust()
	if err != nil {
		return nil, err
	}
	// An app may embed the whole token file, with its byte-order mark and final newline.
	options.Token = strings.TrimSpace(strings.TrimPrefix(options.Token, "\ufeff"))
	chosen := schemes[address.Scheme]
	return chosen.dial(ctx, endpoint{Options: options, url: address, tls: trust, encrypted: chosen.encrypted, progress: progress, edgeTime: edgeTime})
}

// Check validates the URL, the gateway's keys or the carrier without touching the network.
func (o Options) Check() error {
	switch {
	case o.Carrier != nil && o.URL != "":
		return errors.New("the edge has both a URL and a Carrier; give one")
	case o.Carrier != nil && (o.Carrier.Publish == nil || o.Carrier.Manifest == nil):
		return errors.New("the edge's Carrier needs both Publish and Manifest")
	case o.Carrier != nil:
		return nil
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
	// Resuming a TLS session would let the edge link a device's connections.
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
