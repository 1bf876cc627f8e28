// Package httpedge is an HTTP edge for the tests of devices, which shows exactly what reached it.
// Begin with [New]. It must not import the NATS server, or apps that use the SDK would download it.
package httpedge

import (
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
)

// Token is the device token that the edge accepts.
const Token = "device-token"

// Edge serves a manifest and keeps the reports it is given. It also holds the collector's keys.
type Edge struct {
	URL    string
	Signer *keystore.Signer
	Key    *keystore.PrivateKey

	t        testing.TB
	mu       sync.Mutex
	manifest *config.Manifest
	signed   []byte
	reports  [][]byte
	requests int
	clock    func() time.Time
	hook     func(http.ResponseWriter, *http.Request) bool
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Compile compiles metrics.
func Compile(t testing.TB, metrics ...config.Metric) []*config.Version {
	t.Helper()
	versions := make([]*config.Version, len(metrics))
	for i, metric := range metrics {
		var err error
		versions[i], err = config.Compile(metric)
		Must(t, err)
	}
	return versions
}

// New starts an HTTP edge with a manifest issued at now.
func New(t testing.TB, now time.Time, metrics ...config.Metric) *Edge {
	t.Helper()
	signer, err := keystore.GenerateSigner()
	Must(t, err)
	key, err := keystore.GenerateKey(1, config.X25519)
	Must(t, err)
	e := &Edge{t: t, Signer: signer, Key: key, clock: func() time.Time { return time.Time{} }}
	e.Publish(config.NewManifest(now, Compile(t, metrics...), e.Key.Public()))
	server := httptest.NewServer(e)
	t.Cleanup(server.Close)
	e.URL = server.URL
	return e
}

// Publish signs a manifest and serves it.
func (e *Edge) Publish(m *config.Manifest) {
	signed, err := e.Signer.Sign(m)
	Must(e.t, err)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.manifest, e.signed = m, signed
}

// Edit publishes new versions of the metrics.
func (e *Edge) Edit(now time.Time, metrics ...config.Metric) {
	m, _ := e.Manifest().WithVersions(now, Compile(e.t, metrics...))
	e.Publish(m)
}

// Serve offers any bytes as the manifest.
func (e *Edge) Serve(signed []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.signed = signed
}

// Intercept lets hook answer HTTP requests first. It returns true for those that it has answered.
func (e *Edge) Intercept(hook func(http.ResponseWriter, *http.Request) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hook = hook
}

// SetClock makes the edge's answers carry a time. They have none at first, or if clock returns the zero time.
func (e *Edge) SetClock(clock func() time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.clock = clock
}

func locked[T any](e *Edge, field *T) T {
	e.mu.Lock()
	defer e.mu.Unlock()
	return *field
}

// Manifest is the manifest published last.
func (e *Edge) Manifest() *config.Manifest { return locked(e, &e.manifest) }

// Signed is what the edge serves as the manifest.
func (e *Edge) Signed() []byte { return locked(e, &e.signed) }

// Requests counts HTTP requests of any kind.
func (e *Edge) Requests() int { return locked(e, &e.requests) }

// Reports gives what arrived by HTTP, in order and with repeats.
func (e *Edge) Reports() [][]byte { return slices.Clone(locked(e, &e.reports)) }

func (e *Edge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	e.requests++
	e.mu.Unlock()
	w.Header()["Date"] = nil // This stops net/http from adding the real time.
	if now := locked(e, &e.clock)(); !now.IsZero() {
		w.Header().Set("Date", now.Truncate(time.Minute).UTC().Format(http.TimeFormat))
	}
	if hook := locked(e, &e.hook); hook != nil && hook(w, r) {
		return
	}
	switch {
	case r.Header.Get("Authorization") != "Bearer "+Token:
		w.WriteHeader(http.StatusUnauthorized)
	case r.URL.Path == report.ManifestPath:
		_, _ = w.Write(e.Signed())
	case r.URL.Path == report.ReportsPath:
		w.WriteHeader(e.Store(r))
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

// Store keeps the reports of a request, and gives the status to answer with.
func (e *Edge) Store(r *http.Request) int {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return http.StatusBadRequest
	}
	reports := [][]byte{body}
	if r.Header.Get("Content-Type") == report.ListMediaType {
		reports = nil
		for rest := body; len(rest) > 0; {
			end := 4 + binary.BigEndian.Uint32(rest)
			reports, rest = append(reports, rest[4:end]), rest[end:]
		}
	}
	if len(reports) > 1000 || len(body) > 1<<20 {
		e.t.Errorf("a request has %d reports in %d bytes", len(reports), len(body))
	}
	for _, sealed := range reports {
		if _, err := report.ParseRoute(sealed); err != nil {
			return http.StatusBadRequest
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reports = append(e.reports, reports...)
	return http.StatusNoContent
}

// Open reads a report as the collector does.
func (e *Edge) Open(sealed []byte, key *keystore.PrivateKey) (*report.Shape, []byte) {
	e.t.Helper()
	route, err := report.ParseRoute(sealed)
	Must(e.t, err)
	shape, err := report.Admit(e.Manifest(), route)
	Must(e.t, err)
	payload, err := shape.Open(key, sealed)
	Must(e.t, err)
	return shape, payload
}

// Count adds up the counters of reports of one version.
func (e *Edge) Count(version *config.Version, reports [][]byte) []int64 {
	e.t.Helper()
	counters := make([]int64, version.Counters())
	for _, sealed := range reports {
		_, payload := e.Open(sealed, e.Key)
		cells, err := version.Increments(nil, payload)
		Must(e.t, err)
		for _, cell := range cells {
			counters[cell]++
		}
	}
	return counters
}

// Silent returns the address of a server that accepts connections and never answers, and a
// channel that receives a value for each connection.
func Silent(t testing.TB) (string, <-chan struct{}) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { listener.Close() })
	accepted := make(chan struct{}, 100)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			accepted <- struct{}{}
		}
	}()
	return listener.Addr().String(), accepted
}
