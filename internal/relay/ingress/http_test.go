package ingress_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/relay/ingress"
	"github.com/hushgram/hushgram/internal/relay/intake"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

const token = "the-token"

// rig is the way in by HTTP on an edge with no relay, so reports stay in the stream.
type rig struct {
	*ingress.HTTP
	intake.Options
	t        *testing.T
	intake   *intake.Intake
	registry *prometheus.Registry
	manifest *config.Manifest
	// sealed is a report of a local metric in the present window.
	sealed []byte
}

func newRig(t *testing.T, options intake.Options, rateLimit int) rig {
	t.Helper()
	home := system.Home{Accounts: deploy.Accounts(), Dir: t.TempDir(), Settings: config.Settings{EdgeListen: system.AnyPort, CoreListen: system.AnyPort, NoFsync: true}}
	local, localErr := config.Compile(config.Metric{Name: "a", Values: []string{"x"}, Epsilon: 1})
	crowd, crowdErr := config.Compile(config.Metric{Name: "b", Mechanism: config.MechanismCrowd, Epsilon: 7, Delta: 1e-9, MaxBytes: 32})
	testbed.Check(t, errors.Join(localErr, crowdErr, system.Init(home.Dir, config.X25519)))
	running, err := system.Start(t.Context(), home, system.Roles{Edge: true, Core: true, Aggregators: 1, Versions: []*config.Version{local, crowd}, Throwaway: true}, zerolog.Nop())
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, running.Stop()) })

	registry := prometheus.NewRegistry()
	options.Registry, options.Log = registry, zerolog.Nop()
	options.Signer, err = home.SignerKey(system.EdgeSignerKey)
	testbed.Check(t, err)
	options.Edge, err = home.Connect(bus.Endpoint{URL: running.URL(system.Edge), User: bus.RelayUser, Log: options.Log}, system.EdgeRelayToken)
	testbed.Check(t, err)
	t.Cleanup(options.Edge.Close)
	options.Core, err = home.Connect(bus.Endpoint{URL: running.URL(system.Core), User: bus.RelayUser, Guest: true, Log: options.Log}, system.EdgeCoreToken)
	testbed.Check(t, err)
	t.Cleanup(options.Core.Close)

	in := intake.New(options)
	var worker sync.WaitGroup
	worker.Go(func() { _ = in.Run(t.Context()) })
	t.Cleanup(worker.Wait)
	testbed.Eventually(t, "the intake is ready", func() bool { return in.Ready() == nil })
	r := rig{HTTP: ingress.NewHTTP(ingress.HTTPOptions{Intake: in, Token: token, RateLimit: rateLimit, Registry: registry}), Options: options, t: t, intake: in, registry: registry}
	r.manifest, err = config.OpenManifest(in.Manifest(t.Context()), options.Signer)
	testbed.Check(t, err)
	r.sealed = r.reportOf(0, time.Now())
	return r
}

// reportOf makes bytes with the shape of a listed version's report.
func (r rig) reportOf(index int, at time.Time) []byte {
	version, key := r.manifest.Versions[index].Version, r.manifest.Keys[0].PublicKey
	shape, err := report.NewShape(version, version.WindowAt(at), key)
	testbed.Check(r.t, err)
	sealed := append([]byte{report.Format, byte(report.Local + report.Kind(index))}, version.Fingerprint[:]...)
	sealed = append(binary.BigEndian.AppendUint32(sealed, uint32(shape.Window)), key.ID, 0, 0x20, 0, 1, 0, 1)
	return append(sealed, make([]byte, shape.Size-len(sealed))...)
}

func list(reports ...[]byte) (body []byte) {
	for _, sealed := range reports {
		body = append(binary.BigEndian.AppendUint32(body, uint32(len(sealed))), sealed...)
	}
	return body
}

func (r rig) copies(count int) []byte { return bytes.Repeat(list(r.sealed), count) }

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

func (r rig) stored() (reports uint64) {
	state, err := r.Edge.Stream(bus.ReportsStream).State(r.t.Context(), ">")
	testbed.Check(r.t, err)
	for subject, bundles := range state.Counts {
		_, count, err := bus.ParseBundle(subject)
		testbed.Check(r.t, err)
		reports += bundles * uint64(count)
	}
	return reports
}

func TestAcknowledgedReportsAreStoredWithNothingElse(t *testing.T) {
	r := newRig(t, intake.Options{}, 0)
	r.expect(post(report.MediaType, r.sealed), http.StatusNoContent)
	answer := r.expect(post(report.ListMediaType+"; charset=binary", r.copies(1000)), http.StatusNoContent)
	stream, err := r.Edge.JetStream.Stream(t.Context(), bus.ReportsStream)
	testbed.Check(t, err)
	last, err := stream.GetMsg(t.Context(), 2)
	testbed.Check(t, err)
	if !bytes.Equal(last.Data, bytes.Repeat(r.sealed, 1000)) || len(last.Header) > 0 || r.stored() != 1001 {
		t.Errorf("the stream holds %d reports, the last on %s with %v", r.stored(), last.Subject, last.Header)
	}
	if date, err := http.ParseTime(answer.Header().Get("Date")); err != nil || date.Second() != 0 || time.Since(date).Abs() > 3*time.Minute {
		t.Errorf("the date is %v (%v)", date, err)
	}
}

func TestAListNamesTheReportsAtFault(t *testing.T) {
	r := newRig(t, intake.Options{}, 0)
	unknown := bytes.Clone(r.sealed)
	unknown[5]++
	refusal := func(status int, reports ...[]byte) (answer report.Answer) {
		testbed.Check(t, json.Unmarshal(r.expect(post(report.ListMediaType, list(reports...)), status).Body.Bytes(), &answer))
		return answer
	}
	answer := refusal(http.StatusBadRequest, r.sealed, r.reportOf(0, time.Now().AddDate(0, -1, 0)), unknown, r.reportOf(0, time.Now().AddDate(0, 0, 2)))
	want := []report.RefusedReport{{Index: 1, Reason: report.Late}, {Index: 2, Reason: report.UnknownMetric}, {Index: 3, Reason: report.Early}}
	if !slices.Equal(answer.Refused, want) || *answer.Retry || answer.RestStored || answer.Time%60 != 0 || r.stored() != 0 {
		t.Errorf("got %+v, with %d reports stored", answer, r.stored())
	}

	// Without the core, the intake cannot know that no newer manifest lists the version.
	r.Core.Close()
	answer = refusal(http.StatusServiceUnavailable, unknown, r.sealed)
	if want := []report.RefusedReport{{Reason: report.UnknownMetric, Retry: true}}; !slices.Equal(answer.Refused, want) || !answer.RestStored || r.stored() != 1 {
		t.Errorf("got %+v, with %d reports stored", answer, r.stored())
	}
}

func TestBadRequestsStoreNothing(t *testing.T) {
	r := newRig(t, intake.Options{}, 0)
	good := func() *http.Request { return post(report.MediaType, r.sealed) }
	for status, requests := range map[int][]*http.Request{
		http.StatusBadRequest: {
			post(report.MediaType, nil), post(report.MediaType, bytes.Repeat([]byte{9}, 80)), post(report.ListMediaType, nil),
			post(report.ListMediaType, r.copies(2)[:100]), post(report.ListMediaType, list(r.sealed, slices.Concat(r.sealed, make([]byte, 1000)))),
		},
		http.StatusUnauthorized: {
			with(good(), func(q *http.Request) { q.Header.Del("Authorization") }),
			with(good(), func(q *http.Request) { q.Header.Set("Authorization", "Bearer the-toke") }),
		},
		http.StatusNotFound:             {with(good(), func(q *http.Request) { q.URL.Path = "/" })},
		http.StatusMethodNotAllowed:     {with(good(), func(q *http.Request) { q.Method = http.MethodPut })},
		http.StatusRequestTimeout:       {with(good(), func(q *http.Request) { q.Body = io.NopCloser(iotest.ErrReader(os.ErrDeadlineExceeded)) })},
		http.StatusUnsupportedMediaType: {post("text/plain", r.sealed)},
		http.StatusRequestEntityTooLarge: {
			post(report.MediaType, make([]byte, report.MaxSize+1)), post(report.ListMediaType, r.copies(1001)),
			with(post(report.ListMediaType, make([]byte, 5*report.MaxSize)), func(q *http.Request) { q.ContentLength = -1 }),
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
hushgram_ingress_refused_requests_total{reason="timeout"} 1
hushgram_ingress_refused_requests_total{reason="too_large"} 3
hushgram_ingress_refused_requests_total{reason="unauthorized"} 2
hushgram_ingress_refused_requests_total{reason="wrong_method"} 1
hushgram_ingress_refused_requests_total{reason="wrong_type"} 1
`), "hushgram_ingress_refused_requests_total"))
}

func TestCrowdsAreNeitherTalliedNorTakenWithoutAShuffler(t *testing.T) {
	gateway := newRig(t, intake.Options{Gateway: true}, 0)
	gateway.expect(post(report.MediaType, gateway.reportOf(1, time.Now())), http.StatusBadRequest)
	r := newRig(t, intake.Options{}, 0)
	r.expect(post(report.MediaType, r.reportOf(1, time.Now())), http.StatusNoContent)
	r.expect(post(report.MediaType, r.sealed), http.StatusNoContent)
	families, err := r.registry.Gather()
	var counted float64
	for _, family := range families {
		for _, series := range family.GetMetric() {
			counted += series.GetCounter().GetValue()
		}
	}
	if err != nil || counted != 1 {
		t.Errorf("the series are %v, %v", families, err)
	}
}

func TestRateIsCountedInReports(t *testing.T) {
	r := newRig(t, intake.Options{}, 10)
	r.expect(post(report.ListMediaType, r.copies(11)), http.StatusRequestEntityTooLarge)
	var acked uint64
	testbed.Eventually(t, "a request is refused after one was taken", func() bool {
		answer := r.ask(post(report.ListMediaType, r.copies(5)))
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
	r := newRig(t, intake.Options{Accepting: func() error { return waiting }}, 0)
	refuses := func(cause string) {
		t.Helper()
		answer := r.expect(post(report.ListMediaType, r.copies(10)), http.StatusServiceUnavailable)
		if !strings.Contains(answer.Body.String(), cause) || answer.Header().Get("Retry-After") == "" {
			t.Errorf("got %v %s, want %q", answer.Header(), answer.Body, cause)
		}
	}
	refuses("not ready")
	waiting = nil
	testbed.Check(t, r.Edge.SetUpEdge(t.Context(), bus.Sizing{MaxBytes: 1000}))
	r.expect(post(report.ListMediaType, r.copies(10)), http.StatusNoContent)
	refuses("full")
	// The first intake may have noticed that its stream is nearly full, and would go on saying so.
	r = newRig(t, intake.Options{}, 0)
	r.Edge.Close()
	refuses("did not answer")
}

func TestManifestCarriesNothingThatADeviceWouldEcho(t *testing.T) {
	r := newRig(t, intake.Options{}, 0)
	request := with(post("", nil), func(q *http.Request) { q.Method, q.URL.Path = http.MethodHead, report.ManifestPath })
	head := r.expect(request, http.StatusOK)
	request.Method = http.MethodGet
	r.Core.Close()
	answer := r.expect(request, http.StatusOK)
	signed, _ := io.ReadAll(answer.Body)
	_, err := config.OpenManifest(signed, r.Signer)
	testbed.Check(t, err)
	if head.Body.Len() > 0 || head.Header().Get("Content-Length") != strconv.Itoa(len(signed)) {
		t.Errorf("HEAD gave %v and %d bytes", head.Header(), head.Body.Len())
	}
	for _, name := range []string{"ETag", "Last-Modified", "Set-Cookie"} {
		if answer.Header().Get(name) != "" {
			t.Errorf("the manifest has %s", name)
		}
	}
}
