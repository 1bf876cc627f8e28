package systemtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/internal/edgetest"
	"github.com/hushgram/hushgram/producers/internal/httpedge"
	"github.com/hushgram/hushgram/producers/transport"
)

func newEdge(t *testing.T) *edgetest.Edge {
	return edgetest.New(t, time.Now(), config.Metric{Name: "used", Type: config.TypeBoolean, Epsilon: 1})
}

// someReports returns distinct reports that have a valid route.
func someReports(n, size int) [][]byte {
	reports := make([][]byte, n)
	for i := range reports {
		reports[i] = make([]byte, size)
		reports[i][0] = report.Format
		binary.BigEndian.PutUint32(reports[i][size-4:], uint32(i))
	}
	return reports
}

func dial(t *testing.T, options transport.Options) transport.Transport {
	t.Helper()
	options.Token = edgetest.Token
	edge, err := transport.Dial(t.Context(), options)
	must(t, err)
	t.Cleanup(edge.Close)
	return edge
}

func stored(n *edgetest.NATS) (reports [][]byte) {
	for _, message := range n.Messages() {
		reports = append(reports, message.Data)
	}
	return reports
}

func TestEverySchemeCarriesTheManifestAndReports(t *testing.T) {
	for _, scheme := range []string{"nats", "tls", "ws", "wss", "http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			edge := newEdge(t)
			secure := httptest.NewTLSServer(edge)
			defer secure.Close()
			identity := &tls.Config{Certificates: secure.TLS.Certificates}
			caFile := filepath.Join(t.TempDir(), "ca.pem")
			must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))

			options, arrived := transport.Options{URL: edge.URL}, edge.Reports
			if scheme == "https" {
				options.URL = secure.URL
			} else if scheme != "http" {
				n := edge.ServeNATS(0, func(o *server.Options) {
					if scheme == "tls" || scheme == "wss" {
						o.TLSConfig, o.TLSTimeout, o.Websocket.TLSConfig, o.Websocket.NoTLS = identity, 60, identity, false
					}
				})
				options.URL, arrived = n.ClientURL(), func() [][]byte { return stored(n) }
				if strings.HasPrefix(scheme, "ws") {
					options.URL = n.WebsocketURL()
				}
			}
			if !strings.HasPrefix(options.URL, scheme+"://") {
				t.Fatalf("the test dials %s", options.URL)
			}
			if slices.Contains([]string{"tls", "wss", "https"}, scheme) {
				if err := tryManifest(t.Context(), options, edgetest.Token); !strings.Contains(err.Error(), "certificate") {
					t.Errorf("an unknown authority gave %v", err)
				}
				options.CAFile = caFile
			}
			// A server may hang up before the client has read its reason.
			testbed.Eventually(t, "a wrong token is named as the cause", func() bool {
				return errors.Is(tryManifest(t.Context(), options, "wrong"), transport.ErrUnauthorized)
			})

			link := dial(t, options)
			if signed, err := link.Manifest(t.Context()); err != nil || !bytes.Equal(signed, edge.Signed()) {
				t.Errorf("the manifest came as %d of %d bytes: %v", len(signed), len(edge.Signed()), err)
			}
			reports := someReports(30, 80)
			acked, err := link.Send(t.Context(), reports)
			if err != nil || slices.Contains(acked, false) || !slices.EqualFunc(arrived(), reports, bytes.Equal) {
				t.Errorf("acked %v, %d arrived: %v", acked, len(arrived()), err)
			}

			// A malformed report is named, and does not hold up the others.
			acked, err = link.Send(t.Context(), [][]byte{reports[0], {9}, reports[1]})
			rejected, _ := errors.AsType[*transport.RejectedError](err)
			if rejected == nil || !slices.Equal(rejected.Reports, []int{1}) || !slices.Equal(acked, []bool{true, false, true}) {
				t.Errorf("acked %v: %v", acked, err)
			}
			link.Close()
			if _, err := link.Send(t.Context(), reports); !errors.Is(err, transport.ErrClosed) {
				t.Errorf("after Close: %v", err)
			}
		})
	}
}

func tryManifest(ctx context.Context, options transport.Options, token string) error {
	options.Token = token
	link, err := transport.Dial(ctx, options)
	if err != nil {
		return err
	}
	defer link.Close()
	_, err = link.Manifest(ctx)
	return err
}

func TestBadURLsAreRefusedWithoutDialling(t *testing.T) {
	for url, want := range map[string]string{
		"":                                "malformed",
		"localhost:4222":                  "malformed",
		"nats://127.0.0.1:1,nats://x:1":   "malformed",
		"ftp://localhost":                 "use one of",
		"nats://device:hunter2@localhost": "credential",
		"nats://edge.invalid":             "in the clear",
		"http://localhost.invalid":        "in the clear",
		"ws://192.0.2.1":                  "in the clear",
	} {
		if err := (transport.Options{URL: url}).Check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %q", url, err, want)
		}
	}
	for _, options := range []transport.Options{{URL: "http://[::1]:80"}, {URL: " HTTPS://edge.invalid/\n"}, {URL: "nats://edge.invalid", AllowPlaintext: true}} {
		must(t, options.Check())
	}
}

func TestNATSMessagesAndConnectionsIdentifyNobody(t *testing.T) {
	n := newEdge(t).ServeNATS(0, nil)
	link := dial(t, transport.Options{URL: n.ClientURL()})
	names := map[string]bool{}
	for round := range 2 {
		testbed.Eventually(t, "the report is sent", func() bool {
			_, err := link.Send(t.Context(), someReports(1, 80))
			return err == nil
		})
		connections, err := n.Connz(nil)
		must(t, err)
		for _, c := range connections.Conns {
			if c.Name != "" {
				names[c.Name] = true
			}
		}
		if round == 0 {
			n.Stop()
			n.Start()
		}
	}
	if len(names) != 2 {
		t.Errorf("two connections had the names %v", names)
	}
	for _, message := range n.Messages() {
		if len(message.Header) != 0 || message.Subject != (report.Route{}).Subject() {
			t.Errorf("stored under %s with headers %v", message.Subject, message.Header)
		}
	}
}

func TestAFullStreamAcknowledgesOnlyWhatItStored(t *testing.T) {
	n := newEdge(t).ServeNATS(2500, nil)
	acked, err := dial(t, transport.Options{URL: n.ClientURL()}).Send(t.Context(), someReports(6000, 80))
	if first := slices.Index(acked, false); err == nil || first != 2500 || slices.Contains(acked[first:], true) {
		t.Errorf("the first unacknowledged is %d: %v", first, err)
	}
}

func TestNATSWithoutAStreamAcknowledgesNothing(t *testing.T) {
	n := newEdge(t).ServeNATS(0, nil)
	must(t, n.DisableJetStream())
	acked, err := dial(t, transport.Options{URL: n.ClientURL()}).Send(t.Context(), someReports(3, 80))
	if err == nil || slices.Contains(acked, true) {
		t.Errorf("acked %v: %v", acked, err)
	}
}

func TestASilentEdgeYieldsToTheContext(t *testing.T) {
	for _, scheme := range []string{"nats", "tls", "ws", "http", "https"} {
		address, accepted := httpedge.Silent(t)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-accepted; cancel() }()
		if err := tryManifest(ctx, transport.Options{URL: scheme + "://" + address}, ""); !errors.Is(err, context.Canceled) {
			t.Errorf("%s gave %v", scheme, err)
		}
	}
}

func TestHTTPRequestsAreBoundedAndIdentifyNobody(t *testing.T) {
	edge := newEdge(t)
	edge.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if got := slices.Sorted(maps.Keys(r.Header)); !slices.Equal(got, []string{"Accept", "Accept-Encoding", "Authorization", "Content-Length", "Content-Type", "User-Agent"}) || r.UserAgent() != "hushgram" {
			t.Errorf("the headers are %v", got)
		}
		http.SetCookie(w, &http.Cookie{Name: "track", Value: "1"})
		return false
	})
	reports := append(someReports(2001, 80), someReports(10, 200<<10)...)
	_, err := dial(t, transport.Options{URL: edge.URL}).Send(t.Context(), reports)
	must(t, err)
	if !slices.EqualFunc(edge.Reports(), reports, bytes.Equal) || edge.Requests() != 4 {
		t.Errorf("%d reports arrived in %d requests", len(edge.Reports()), edge.Requests())
	}
}

func TestHTTPFollowsNoRedirectAndTrustsOnly204(t *testing.T) {
	edge, collector := newEdge(t), newEdge(t)
	link := dial(t, transport.Options{URL: edge.URL})
	// A captive portal answers 200 to anything.
	for _, status := range []int{http.StatusTemporaryRedirect, http.StatusFound, http.StatusOK} {
		edge.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			http.Redirect(w, r, collector.URL+r.URL.Path, status)
			return true
		})
		if acked, err := link.Send(t.Context(), someReports(1, 80)); err == nil || acked[0] || collector.Requests() > 0 {
			t.Errorf("status %d: acked %v, %d requests elsewhere: %v", status, acked, collector.Requests(), err)
		}
	}
}

func TestHTTPHonoursRetryAfter(t *testing.T) {
	edge := newEdge(t)
	link := dial(t, transport.Options{URL: edge.URL})
	refuse := func(status int, after string, times int32) {
		var seen atomic.Int32
		edge.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			if seen.Add(1) > times {
				return false
			}
			w.Header().Set("Retry-After", after)
			w.WriteHeader(status)
			return true
		})
	}
	refuse(http.StatusTooManyRequests, "0", 2)
	_, err := link.Send(t.Context(), someReports(2, 80))
	must(t, err)
	for after, want := range map[string]time.Duration{"120": 2 * time.Minute, "4000000000": 24 * time.Hour, "Thu, 01 Jan 2099 00:00:00 GMT": 24 * time.Hour} {
		refuse(http.StatusServiceUnavailable, after, 1)
		_, err = link.Send(t.Context(), someReports(2, 80))
		if busy, ok := errors.AsType[*transport.BusyError](err); !ok || busy.RetryAfter != want {
			t.Errorf("Retry-After %s gave %v", after, err)
		}
	}
}

func TestAnHTTPURLThatNamesTheNATSPortFailsWithoutLogging(t *testing.T) {
	url := "http://" + newEdge(t).ServeNATS(0, nil).Addr().String()
	var logged bytes.Buffer
	log.SetOutput(&logged)
	for range 100 {
		if tryManifest(t.Context(), transport.Options{URL: url}, edgetest.Token) == nil {
			t.Error("a manifest came")
		}
	}
	log.SetOutput(os.Stderr)
	if logged.Len() > 0 {
		t.Errorf("logged %s", &logged)
	}
}
