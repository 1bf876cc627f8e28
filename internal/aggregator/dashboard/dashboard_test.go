package dashboard_test

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/aggregator/dashboard"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

const token = "the-token"

// rig is a dashboard on a real core, where the test publishes histograms as an aggregator would.
type rig struct {
	t        testing.TB
	handler  http.Handler
	url      string
	core     *bus.Conn
	results  bus.DocumentStore
	versions map[string]*config.Version
	signer   config.SignerKey
}

func newRig(t *testing.T, names ...string) rig {
	var metrics []config.Metric
	for _, name := range names {
		metrics = append(metrics, config.Metric{Name: name, Values: []string{"x"}, Epsilon: 1})
	}
	return newRigOf(t, metrics...)
}

func newRigOf(t testing.TB, metrics ...config.Metric) rig {
	options, versions := deploy.SandboxOptions{Log: zerolog.Nop()}, map[string]*config.Version{}
	for _, metric := range metrics {
		versions[metric.Name] = testbed.Must(config.Compile(metric))
		options.Versions = append(options.Versions, versions[metric.Name])
	}
	sandbox, err := deploy.StartSandbox(t.Context(), options)
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, sandbox.Stop()) })
	_, core, err := sandbox.Home.Authority()
	testbed.Check(t, err)
	t.Cleanup(core.Close)
	return rig{t: t, core: core, results: core.Documents(bus.ResultsStream), versions: versions, signer: sandbox.SignerKey}.restarted()
}

// restarted has a new dashboard, whose cache is empty. It is served under a path prefix, as behind a proxy.
func (r rig) restarted() rig {
	r.handler = http.StripPrefix("/stats", testbed.Must(dashboard.New(r.t.Context(), dashboard.Options{Core: r.core, Signer: r.signer, Token: token})))
	server := httptest.NewServer(r.handler)
	r.t.Cleanup(server.Close)
	r.url = server.URL + "/stats"
	return r
}

// result gives later values larger counts.
func result(metric string, day, reports int64, values ...string) *histogram.Histogram {
	start := time.Unix(day*86400, 0).UTC()
	h := &histogram.Histogram{Metric: metric, WindowStart: start, WindowEnd: start.AddDate(0, 0, 1), Reports: reports, Revision: uint64(reports)}
	for i, value := range values {
		h.Values = append(h.Values, histogram.Value{Value: value, Estimate: float64(i + 1), Low: float64(i), High: float64(i + 2)})
	}
	return h
}

func numbered(count int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprint("Straße-", i))
	}
	return values
}

func (r rig) publish(h *histogram.Histogram) {
	body, err := json.Marshal(h)
	testbed.Check(r.t, err)
	_, err = r.results.Swap(r.t.Context(), bus.HistogramKey(h.Metric, fmt.Sprintf("%d-%d", h.WindowStart.Unix(), h.WindowEnd.Unix())), bus.AnyRevision, body, nil)
	testbed.Check(r.t, err)
}

func (r rig) request(path, token string) *http.Request {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.url+path, nil)
	testbed.Check(r.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	return request
}

func (r rig) open(path, token string, status int) io.Reader {
	r.t.Helper()
	response, err := http.DefaultClient.Do(r.request(path, token))
	testbed.Check(r.t, err)
	r.t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != status || !strings.HasPrefix(response.Header.Get("Content-Security-Policy"), "default-src 'none'") {
		r.t.Fatalf("%s gave %d %v, want %d", path, response.StatusCode, response.Header, status)
	}
	return response.Body
}

func (r rig) text(path string) string {
	r.t.Helper()
	body, err := io.ReadAll(r.open(path, token, http.StatusOK))
	testbed.Check(r.t, err)
	return string(body)
}

func (r rig) histogram(path string) *histogram.Histogram {
	r.t.Helper()
	h, err := histogram.Parse([]byte(r.text(path)))
	testbed.Check(r.t, err)
	return h
}

const a = "/api/v1/metrics/a/"

func TestDataNeedsTheTokenInAHeader(t *testing.T) {
	r := newRig(t, "a")
	r.publish(result("a", 1, 100, "x"))
	r.open("/", "", http.StatusOK)
	for _, path := range []string{"/metrics?", "/api/v1/health?", "/api/v1/metrics?", a + "windows?", a + "histogram?", a + "events?", a + "trend?value=x&"} {
		r.open(path+"token="+token, "", http.StatusUnauthorized)
		r.open(path, token+"x", http.StatusUnauthorized)
		r.open(path, token, http.StatusOK)
	}
	testbed.Eventually(t, "the pipeline is well", func() bool { return strings.HasPrefix(r.text("/api/v1/health"), `{"ok":true,"aggregators":1,`) })
}

func TestBadQueriesAreRefused(t *testing.T) {
	r := newRig(t, "a", "empty")
	r.publish(result("a", 1, 100, "x"))
	for _, path := range []string{"b/windows", "b/events", "*/windows", "a.%3E/histogram", "empty/histogram", "a/histogram?window=1-2", "a/histogram?group=os%3Dios"} {
		r.open("/api/v1/metrics/"+path, token, http.StatusNotFound)
	}
	for _, path := range []string{"histogram?top=0", "histogram?top=x", "histogram?format=xml", "trend", "trend?value=x&windows=401", "trend?" + strings.Repeat("value=x&", 6)} {
		r.open(a+path, token, http.StatusBadRequest)
	}
}

func TestSearchAndGroupsCutAHistogram(t *testing.T) {
	r := newRig(t, "a")
	r.publish(result("a", 1, 100, numbered(10_000)...))
	broken := result("a", 2, 200, "x", "y")
	broken.Dimensions = []string{"os"}
	broken.Groups = []histogram.Group{{Dimensions: map[string]string{"os": "ios"}, Values: broken.Values[:1]}, {Values: broken.Values[1:]}}
	r.publish(broken)

	if h := r.histogram(a + "histogram?window=86400-172800"); len(h.Values) != 10_000 || h.Truncated {
		t.Errorf("the whole has %d values", len(h.Values))
	}
	if h := r.histogram(a + "histogram?window=86400-172800&q=STRASSE-77&top=2"); len(h.Values) != 2 || h.Values[1].Value != "Straße-7799" || !h.Truncated {
		t.Errorf("the search found %+v", h.Values)
	}
	for group, want := range map[string]string{"os=ios": "x", "os=": "y"} {
		if h := r.histogram(a + "histogram?group=" + url.QueryEscape(group)); len(h.Values) != 1 || h.Values[0].Value != want {
			t.Errorf("%s has %+v", group, h.Values)
		}
	}
}

func TestSeriesHaveSharesStatisticsAndWhatIsLeftOut(t *testing.T) {
	r := newRig(t, "a")
	h := result("a", 1, 100, "x", "y")
	h.Values[0].Unbiased, h.Values[1].OutOf = -2.5, 50
	h.Omitted, h.Withheld = []histogram.VersionCount{{Reports: 7}}, 1
	h.Summary = &histogram.Summary{Mean: histogram.Statistic{Estimate: 9, Low: 8, High: 9, AtLeast: true}}
	crashed := histogram.Value{Value: "x", Share: histogram.Share{Estimate: 0.4, Low: 0.3, High: 0.5, Of: histogram.OfGroup}}
	h.Dimensions, h.Groups = []string{"os"}, []histogram.Group{{Dimensions: map[string]string{"os": "ios"}, Values: []histogram.Value{crashed}}}
	r.publish(h)
	series := r.text("/metrics")
	for _, want := range []string{
		`unbiased{kind="value",metric="a",value="x",window="latest"} -2.5`,
		`share{kind="value",metric="a",of="reports_in_some_versions",value="y",window="latest"} 0.04`,
		`group_share_high{group="os=ios",kind="value",metric="a",of="group",value="x",window="latest"} 0.5`,
		`statistic_high{group="",metric="a",statistic="mean",window="latest"} +Inf`,
		`omitted_reports{metric="a",window="latest"} 7`,
		`withheld{metric="a",window="latest"} 1`,
	} {
		if !strings.Contains(series, "hushgram_result_"+want+"\n") {
			t.Errorf("the series lack %s", want)
		}
	}
}

func TestSeriesStayUnderTheirCap(t *testing.T) {
	r := newRig(t, "a")
	h := result("a", 1, 100, numbered(20)...)
	h.Dimensions = []string{"os"}
	for _, os := range numbered(100) {
		h.Groups = append(h.Groups, histogram.Group{Dimensions: map[string]string{"os": os}, Values: h.Values})
	}
	r.publish(h)
	series := r.text("/metrics")
	// The newest window has half of the cap, and the newest final one the other half.
	if count := strings.Count(series, "\nhushgram_result_"); count > 5000 || !strings.Contains(series, `omitted_groups{metric="a",window="latest"} 73`) {
		t.Errorf("there are %d series, or the groups left out are not counted", count)
	}
}

func TestValuesStayText(t *testing.T) {
	r := newRig(t, "a")
	for day := range int64(3) {
		r.publish(result("a", day+1, 100, "<script>", "=1+1", "a\"b\n"))
	}
	rows, err := csv.NewReader(strings.NewReader(r.text(a + "histogram?format=csv"))).ReadAll()
	testbed.Check(t, err)
	if len(rows) != 4 || rows[1][9] != "<script>" || rows[2][9] != "'=1+1" || rows[3][9] != `a"b\n` {
		t.Errorf("the CSV is %q", rows)
	}
	if series := r.text("/metrics"); !strings.Contains(series, `hushgram_result_high{kind="value",metric="a",value="a\"b\n",window="latest"} 4`) {
		t.Errorf("the series are %s", series)
	}
	var points []struct{ Values []histogram.Value }
	testbed.Check(t, json.Unmarshal([]byte(r.text(a+"trend?windows=2&value=%3Cscript%3E")), &points))
	if len(points) != 2 || points[1].Values[0].Value != "<script>" {
		t.Errorf("the trend is %+v", points)
	}
	for _, query := range []string{"value=%3Cscript%3E", "value=x", "value=%3D1%2B1&windows=1&width=1"} {
		chart := r.text(a + "trend?format=svg&" + query)
		if err := xml.Unmarshal([]byte(chart), new(struct{})); err != nil || strings.Contains(chart, "script") || strings.Contains(chart, "NaN") {
			t.Errorf("%s is drawn as %s, %v", query, chart, err)
		}
	}
}

func TestSeriesAreCapped(t *testing.T) {
	var metrics []string
	for i := range 30 {
		metrics = append(metrics, fmt.Sprint("m", i))
	}
	r := newRig(t, metrics...)
	for _, metric := range metrics {
		r.publish(result(metric, 1, 100, numbered(300)...))
	}
	series := r.text("/metrics")
	if count := strings.Count(series, "\nhushgram_"); count > 10_000 || strings.Count(series, `value="Straße-299"`) != 8*len(metrics) ||
		!strings.Contains(series, `hushgram_result_omitted_values{metric="m7",window="latest"} 281`) {
		t.Errorf("there are %d series, beginning %.500s", count, series)
	}
}

func nextEvent(t *testing.T, events *bufio.Scanner) *histogram.Histogram {
	for events.Scan() {
		if data, found := strings.CutPrefix(events.Text(), "data: "); found {
			h, err := histogram.Parse([]byte(data))
			testbed.Check(t, err)
			return h
		}
	}
	t.Fatalf("the stream ended: %v", events.Err())
	return nil
}

// pipedWriter takes bytes only as fast as its reader does, with no socket's buffer between.
type pipedWriter struct {
	*httptest.ResponseRecorder
	pipe *io.PipeWriter
}

func (w pipedWriter) Write(data []byte) (int, error) { return w.pipe.Write(data) }

func TestStuckSubscriberDelaysNobodyAndQueuesNothing(t *testing.T) {
	r := newRig(t, "a")
	r.publish(result("a", 2, 1, "x"))
	reader, writer := io.Pipe()
	defer reader.Close()
	go r.handler.ServeHTTP(pipedWriter{httptest.NewRecorder(), writer}, r.request(a+"events", token))
	stuck, lively := bufio.NewScanner(reader), bufio.NewScanner(r.open(a+"events", token, http.StatusOK))
	nextEvent(t, stuck)
	nextEvent(t, lively)

	const last = 100
	for reports := int64(2); reports <= last; reports++ {
		r.publish(result("a", 1+reports%2, reports, "x"))
		if h := nextEvent(t, lively); h.Reports != reports {
			t.Fatalf("got update %d, want %d", h.Reports, reports)
		}
	}
	// It may have been writing one snapshot of both windows. After that comes only the latest of each.
	var got []int64
	for len(got) == 0 || got[len(got)-1] != last {
		got = append(got, nextEvent(t, stuck).Reports)
	}
	if len(got) > 4 || got[len(got)-2] != last-1 {
		t.Errorf("the stuck subscriber then got %v", got)
	}
	if h := nextEvent(t, bufio.NewScanner(r.open(a+"events", token, http.StatusOK))); h.Reports != last-1 {
		t.Errorf("a new subscriber begins with update %d, and not with the newest window", h.Reports)
	}
}
