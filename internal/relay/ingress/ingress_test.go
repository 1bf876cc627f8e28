package ingress_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/relay/ingress"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

const token = "the-token"

// rig is an ingress on an edge with no relay, so reports stay in the stream.
type rig struct {
	*ingress.Ingress
	ingress.Options
	t        *testing.T
	registry *prometheus.Registry
}

func newRig(t *testing.T, options ingress.Options) rig {
	home := system.Home{Accounts: deploy.Accounts(), Dir: t.TempDir(), Settings: config.Settings{EdgeListen: system.AnyPort, CoreListen: system.AnyPort}}
	version, err := config.Compile(config.Metric{Name: "a", Values: []string{"x"}, Epsilon: 1})
	testbed.Check(t, errors.Join(err, system.Init(home.Dir, config.X25519)))
	home.Settings.NoFsync = true
	running, err := system.Start(t.Context(), home, system.Roles{Edge: true, Core: true, Aggregators: 1, Versions: []*config.Version{version}, Throwaway: true}, zerolog.Nop())
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, running.Stop()) })
	testbed.Eventually(t, "the collector is ready", func() bool { return running.Ready() == nil })

	registry := prometheus.NewRegistry()
	options.Token, options.Registry, options.Log = token, registry, zerolog.Nop()
	options.Signer, err = home.SignerKey(system.EdgeSignerKey)
	testbed.Check(t, err)
	options.Edge, err = home.Connect(bus.Endpoint{URL: running.URL(system.Edge), User: bus.RelayUser, Log: options.Log}, system.EdgeRelayToken)
	testbed.Check(t, err)
	t.Cleanup(options.Edge.Close)
	options.Core, err = home.Connect(bus.Endpoint{URL: running.URL(system.Core), User: bus.RelayUser, Guest: true, Log: options.Log}, system.EdgeCoreToken)
	testbed.Check(t, err)
	t.Cleanup(options.Core.Close)
	return rig{ingress.New(options), options, t, registry}
}

func sealed(size int) []byte {
	return append([]byte{report.Format}, bytes.Repeat([]byte{7}, size-1)...)
}

func list(count, size int) []byte {
	return bytes.Repeat(append(binary.BigEndian.AppendUint32(nil, uint32(size)), sealed(size)...), count)
}

func post(mediaType string, body []byte) *http.Request {
	request := httptest.NewRequest(http.MethodPost, report.ReportsPath, bytes.NewReader(body))
	request.Header = http.Header{"Content-Type": {mediaType}, "Authorization": {"Bearer " + token}, "X-Forwarded-For": {"192.0.2.7"}}
	return request
}

func with(request *http.Request, change func(*http.Request)) *http.Request {
	change(request)
	return request
}

func (r rig) ask(request *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	r.ServeHTTP(answer, request)
	return answer
}

func (r rig) expect(request *http.Request, status int) *httptest.ResponseRecorder {
	r.t.Helper()
	answer := r.ask(request)
	if answer.Code != status || answer.Header().Get("Access-Control-Allow-Origin") != "*" {
		r.t.Fatalf("got %d %v %s, want %d", answer.Code, answer.Header(), answer.Body, status)
	}
	return answer
}

func (r rig) stored() uint64 {
	state, err := r.Edge.Stream(bus.ReportsStream).State(r.t.Context(), "")
	testbed.Check(r.t, err)
	return state.Last
}

func TestAcknowledgedReportsAreStoredWithNothingElse(t *testing.T) {
	r := newRig(t, ingress.Options{})
	r.expect(post(report.MediaType, sealed(report.MaxSize)), http.StatusNoContent)
	r.expect(post(report.ListMediaType+"; charset=binary", list(1000, 80)), http.StatusNoContent)
	stream, err := r.Edge.JetStream.Stream(t.Context(), bus.ReportsStream)
	testbed.Check(t, err)
	last, err := stream.GetMsg(t.Context(), 1001)
	testbed.Check(t, err)
	if route, _ := report.ParseRoute(sealed(80)); last.Subject != route.Subject() || !bytes.Equal(last.Data, sealed(80)) || len(last.Header) > 0 {
		t.Errorf("the stream holds %+v", last)
	}
}

func TestBadRequestsStoreNothing(t *testing.T) {
	r := newRig(t, ingress.Options{})
	good := func() *http.Request { return post(report.MediaType, sealed(80)) }
	for status, requests := range map[int][]*http.Request{
		http.StatusBadRequest: {
			post(report.MediaType, nil), post(report.MediaType, bytes.Repeat([]byte{9}, 80)), post(report.ListMediaType, nil),
			post(report.ListMediaType, list(2, 80)[:100]), post(report.ListMediaType, slices.Concat(list(2, 80), list(1, 3))),
		},
		http.StatusUnauthorized: {
			with(good(), func(q *http.Request) { q.Header.Del("Authorization") }),
			with(good(), func(q *http.Request) { q.Header.Set("Authorization", "Bearer the-toke") }),
		},
		http.StatusNotFound:             {with(good(), func(q *http.Request) { q.URL.Path = "/" })},
		http.StatusMethodNotAllowed:     {with(good(), func(q *http.Request) { q.Method = http.MethodPut })},
		http.StatusUnsupportedMediaType: {post("text/plain", sealed(80))},
		http.StatusRequestEntityTooLarge: {
			post(report.MediaType, sealed(report.MaxSize+1)), post(report.ListMediaType, list(1001, 80)),
			with(post(report.ListMediaType, list(5, report.MaxSize)), func(q *http.Request) { q.ContentLength = -1 }),
		},
	} {
		for _, request := range requests {
			r.expect(request, status)
		}
	}
	if stored := r.stored(); stored != 0 {
		t.Errorf("%d reports were stored", stored)
	}
	testbed.Check(t, testutil.GatherAndCompare(r.registry, strings.NewReader(`
# HELP hushgram_ingress_refused_requests_total HTTP requests that were refused, by reason.
# TYPE hushgram_ingress_refused_requests_total counter
hushgram_ingress_refused_requests_total{reason="malformed"} 5
hushgram_ingress_refused_requests_total{reason="not_found"} 1
hushgram_ingress_refused_requests_total{reason="too_large"} 3
hushgram_ingress_refused_requests_total{reason="unauthorized"} 2
hushgram_ingress_refused_requests_total{reason="wrong_method"} 1
hushgram_ingress_refused_requests_total{reason="wrong_type"} 1
`), "hushgram_ingress_refused_requests_total"))
}

func TestCrowdsAreNeitherTalliedNorTakenWithoutAShuffler(t *testing.T) {
	crowd := sealed(80)
	crowd[1] = byte(report.Crowd)
	newRig(t, ingress.Options{RefuseCrowds: true}).expect(post(report.MediaType, crowd), http.StatusBadRequest)
	r := newRig(t, ingress.Options{})
	r.expect(post(report.MediaType, crowd), http.StatusNoContent)
	r.expect(post(report.MediaType, sealed(80)), http.StatusNoContent)
	families, err := r.registry.Gather()
	if err != nil || len(families) != 1 || families[0].GetMetric()[0].GetCounter().GetValue() != 1 {
		t.Errorf("the series are %v, %v", families, err)
	}
}

func TestRateIsCountedInReports(t *testing.T) {
	r := newRig(t, ingress.Options{RateLimit: 10})
	r.expect(post(report.ListMediaType, list(11, 80)), http.StatusRequestEntityTooLarge)
	var acked uint64
	testbed.Eventually(t, "a request is refused after one was taken", func() bool {
		answer := r.ask(post(report.ListMediaType, list(5, 80)))
		if answer.Code == http.StatusNoContent {
			acked += 5
		}
		return acked > 0 && answer.Code == http.StatusTooManyRequests && answer.Header().Get("Retry-After") == "1"
	})
	if stored := r.stored(); stored != acked {
		t.Errorf("%d reports were stored, and %d acknowledged", stored, acked)
	}
}

func TestNothingIsAcknowledgedThatWasNotStored(t *testing.T) {
	waiting := errors.New("waiting")
	r := newRig(t, ingress.Options{Accepting: func() error { return waiting }})
	refuses := func(cause string) {
		t.Helper()
		answer := r.expect(post(report.MediaType, sealed(800)), http.StatusServiceUnavailable)
		if !strings.Contains(answer.Body.String(), cause) || answer.Header().Get("Retry-After") == "" {
			t.Errorf("got %v %s, want %q", answer.Header(), answer.Body, cause)
		}
	}
	refuses("not ready")
	waiting = nil
	testbed.Check(t, r.Edge.SetUpEdge(t.Context(), bus.Sizing{MaxBytes: 1000}))
	r.expect(post(report.MediaType, sealed(800)), http.StatusNoContent)
	refuses("full")
	r.Edge.Close()
	refuses("did not answer")
}

func TestManifestCarriesNothingThatADeviceWouldEcho(t *testing.T) {
	r := newRig(t, ingress.Options{})
	request := with(post("", nil), func(q *http.Request) { q.Method, q.URL.Path = http.MethodGet, report.ManifestPath })
	r.expect(request, http.StatusServiceUnavailable)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() { _ = r.Run(ctx) }()
	testbed.Eventually(t, "there is a manifest", func() bool { return r.Ready() == nil })

	r.Core.Close()
	answer := r.expect(request, http.StatusOK)
	signed, _ := io.ReadAll(answer.Body)
	_, err := config.OpenManifest(signed, r.Signer)
	testbed.Check(t, err)
	for _, name := range []string{"ETag", "Last-Modified", "Set-Cookie"} {
		if answer.Header().Get(name) != "" {
			t.Errorf("the manifest has %s", name)
		}
	}
}
