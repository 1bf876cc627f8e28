package dashboard_test

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/internal/usage"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

var (
	crashed = config.Metric{Name: "crashed", Type: config.TypeBoolean, Epsilon: 6, Dimensions: []config.Dimension{
		{Name: "os", Values: []string{"ios", "linux"}}, {Name: "app_version", Values: []string{"1.10", "1.9", "1.8", "2.0"}, Public: true},
	}}
	latency = config.Metric{
		Name: "latency", Type: config.TypeNumber, Epsilon: 6, Buckets: &config.Buckets{Edges: []float64{0, 10, 20, 30, 40}},
		Dimensions: []config.Dimension{{Name: "os", Values: []string{"ios", "linux"}}},
	}
	// The rates of 10% and 30% differ by over 15 standard deviations.
	crashes = map[string]int64{
		"true;os=ios;app_version=1.9": 300, "false;os=linux;app_version=1.9": 2700, "true;os=ios;app_version=1.10": 900, "false;os=linux;app_version=1.10": 2100,
		"false;os=ios;app_version=1.8": 500,
	}
)

// simulate gives the final tally of a day in January 2020, on which devices hold the given values.
func (r rig) simulate(metric string, day int, devices map[string]int64) analysis.Tally {
	version := r.versions[metric]
	part, rng := analysis.Part{Version: version, Counters: make([]int64, version.Counters())}, &privacy.Rand{Rand: rand.New(rand.NewPCG(uint64(day), 0))}
	for text, count := range devices {
		value := testbed.Must(version.Parse(text))
		for range count {
			randomized := testbed.Must(version.Mechanism.Randomize(rng, testbed.Must(version.Item(value)), new(privacy.Memo)))
			for _, counter := range testbed.Must(version.Increments(nil, version.Payload(version.PublicGroup(value), randomized))) {
				part.Counters[counter]++
			}
		}
		part.Reports += count
	}
	start := time.Date(2020, 1, day, 0, 0, 0, 0, time.UTC)
	return analysis.Tally{
		Metric: metric, Start: start, End: start.AddDate(0, 0, 1), Final: true,
		Parts: []analysis.Part{part},
	}
}

func period(tally analysis.Tally) string {
	return bus.MetricWindow{Start: tally.Start.Unix(), End: tally.End.Unix()}.Period()
}

// store writes a tally and its histogram, as an aggregator would.
func (r rig) store(tally analysis.Tally) analysis.Tally {
	r.storeTally(tally)
	r.publish(testbed.Must(analysis.Estimate([]analysis.Tally{tally}, histogram.Options{})))
	return tally
}

func (r rig) storeTally(tally analysis.Tally) {
	testbed.Must(r.results.Swap(r.t.Context(), bus.FinalKey(tally.Metric, period(tally)), bus.AnyRevision, testbed.Must(tally.MarshalBinary()), nil))
}

func decode[T any](r rig, path string) (body T) {
	r.t.Helper()
	testbed.Check(r.t, json.Unmarshal([]byte(r.text(path)), &body))
	return body
}

// sameJSON compares two values as a client would see them.
func sameJSON(t *testing.T, what string, got, want any) {
	t.Helper()
	if g, w := string(testbed.Must(json.Marshal(got))), string(testbed.Must(json.Marshal(want))); g != w {
		t.Errorf("%s is\n%s, want\n%s", what, g, w)
	}
}

const crashedPath, latencyPath = "/api/v1/metrics/crashed/", "/api/v1/metrics/latency/"

// threeDays has results of both metrics from 1 to 3 January 2020.
func threeDays(t *testing.T) (r rig, crashedDays, latencyDays []analysis.Tally) {
	r = newRigOf(t, crashed, latency)
	for day := 1; day <= 3; day++ {
		crashedDays = append(crashedDays, r.store(r.simulate("crashed", day, crashes)))
		latencyDays = append(latencyDays, r.store(r.simulate("latency", day, map[string]int64{fmt.Sprint(10*day, ";os=ios"): 1000, "5;os=linux": 1000})))
	}
	return r, crashedDays, latencyDays
}

func TestSumsAndRollUpsAreThoseOfTheAnalysis(t *testing.T) {
	r, days, _ := threeDays(t)
	want := testbed.Must(analysis.Estimate(days[:2], histogram.Options{By: []string{"os"}, Add: []string{"true"}}))
	const query = crashedPath + "histogram?from=2020-01-01&to=2020-01-03T01:00:00+01:00&by=os&add=true"
	var askers sync.WaitGroup
	for range 8 {
		askers.Go(func() { sameJSON(t, "the sum", r.histogram(query), want) })
	}
	askers.Wait()
	sameJSON(t, "a group's sum", r.histogram(query+"&group=os=ios").Sum, want.Groups[0].Sum)
	rates := r.histogram(query + "&top=10&value=true")
	sameJSON(t, "a group's rate", rates.Groups[1].Values, want.Groups[1].Values[1:])
	if h := r.histogram(crashedPath + "histogram?by="); len(h.Groups) > 0 || !h.WindowStart.Equal(days[2].Start) {
		t.Errorf("an empty by gives %d groups from %v", len(h.Groups), h.WindowStart)
	}
	// The docs write a group with a bare semicolon.
	if h := r.histogram(crashedPath + "histogram?group=app_version=1.9;os=ios"); h.Values[0].Share.Of != histogram.OfGroup {
		t.Errorf("the group was ignored: %+v", h.Values)
	}
}

func TestComparisonsAreThoseOfTheAnalysis(t *testing.T) {
	r, crashedDays, latencyDays := threeDays(t)
	versions := histogram.Question{A: map[string]string{"app_version": "1.9"}, B: map[string]string{"app_version": "1.10"}}
	ios := map[string]string{"os": "ios"}
	for path, want := range map[string]*histogram.Comparison{
		crashedPath + "compare?a=app_version=1.9&b=app_version=1.10&from=2020-01-02": testbed.Must(analysis.Compare(crashedDays[1:], crashedDays[1:], versions)),
		latencyPath + "compare?a=os=ios&b=os=ios&a_to=2020-01-02&statistic=p50&about=devices&ongoing=true": testbed.Must(analysis.Compare(
			latencyDays[:1], latencyDays[2:], histogram.Question{A: ios, B: ios, Statistic: "p50", NoiseOnly: true, Ongoing: true})),
	} {
		sameJSON(t, path, decode[histogram.Comparison](r, path), want)
		if text := r.text(path); !strings.Contains(text, "is higher in B") {
			t.Errorf("%s has no verdict: %s", path, text)
		}
	}
}

func TestTrendFollowsTheWindowOrRange(t *testing.T) {
	r, crashedDays, days := threeDays(t)
	type point struct {
		ID         string
		Values     []histogram.Value
		Statistics map[string]histogram.Statistic
	}
	for query, want := range map[string][]analysis.Tally{
		"": days, "window=" + period(days[1]): days[:2], "from=2020-01-02": days[1:], "to=2020-01-03&windows=1": days[1:2],
	} {
		points := decode[[]point](r, latencyPath+"trend?statistic=mean&statistic=p50&group=os=ios&"+query)
		if len(points) != len(want) {
			t.Fatalf("%q gives %d windows, want %d", query, len(points), len(want))
		}
		for i, p := range points {
			summary := testbed.Must(analysis.Estimate(want[i:i+1], histogram.Options{})).Groups[0].Summary
			if p.ID != period(want[i]) || len(p.Statistics) != 2 || !reflect.DeepEqual(p.Statistics["mean"], summary.Mean) {
				t.Errorf("%q gives %+v, want the mean %+v", query, p, summary.Mean)
			}
		}
	}
	rolledUp := testbed.Must(analysis.Estimate(crashedDays[:1], histogram.Options{By: []string{"os"}}))
	sameJSON(t, "a rolled-up trend", decode[[]point](r, crashedPath+"trend?value=true&by=os&group=os=ios")[0].Values, rolledUp.Groups[0].Values[1:])
	if points := decode[[]point](r, crashedPath+"trend?value=true&by=app_version&group=app_version=2.0"); len(points) != 3 || len(points[0].Values) > 0 {
		t.Errorf("a declared group without reports gives %+v, want gaps", points)
	}
}

func TestAnErrorNamesWhatIsUnknown(t *testing.T) {
	r, _, _ := threeDays(t)
	for status, paths := range map[int][]string{
		http.StatusBadRequest: {
			"/api/v1/metrics?wrong=1", "/api/v1/usage?from=wrong", crashedPath + "events?wrong", crashedPath + "histogram?wrong=1",
			crashedPath + "histogram?by=wrong", crashedPath + "histogram?add=wrong", crashedPath + "trend?value=true&by=wrong",
			crashedPath + "trend?statistic=wrong", latencyPath + "trend?statistic=wrong", crashedPath + "trend?value=true&group=wrong",
			crashedPath + "compare?a=os=ios&b=os=wrong", crashedPath + "compare?a=wrong", crashedPath + "compare?a=os=ios&b=os=linux&value=wrong",
			crashedPath + "compare?about=wrong", latencyPath + "compare?a=os=ios&b=os=linux&statistic=wrong",
		},
		http.StatusNotFound: {
			"/api/v1/wrong", "/api/v1/metrics/wrong/compare", crashedPath + "histogram?window=wrong", crashedPath + "histogram?value=wrong",
			latencyPath + "histogram?group=os=wrong", latencyPath + "histogram?format=csv&group=os=wrong",
			crashedPath + "trend?value=wrong", latencyPath + "trend?statistic=mean&group=os=wrong", latencyPath + "trend?statistic=mean&group=wrong=ios",
		},
	} {
		for _, path := range paths {
			if message := string(testbed.Must(io.ReadAll(r.open(path, token, status)))); !strings.Contains(message, `\"`) || !strings.Contains(message, "wrong") {
				t.Errorf("%s gives %s", path, message)
			}
		}
	}
	for _, query := range []string{"top=1&top=2", "q=%zz", "from=2020-01-02&to=2020-01-02", "from=2020-01-01&window=1-2"} {
		r.open(crashedPath+"histogram?"+query, token, http.StatusBadRequest)
	}
	r.open(crashedPath+"histogram?from=2021-01-01", token, http.StatusNotFound)
}

func TestTheExactMatchComesFirst(t *testing.T) {
	r := newRig(t, "a")
	r.publish(result("a", 1, 100, "go", "Go", "café", "the\u0301", "new york", "golang", "cafés", "thé vert", "new york city"))
	for q, want := range map[string]string{
		"go": "go", " Go ": "Go", "cafe\u0301": "café", "THÉ": "the\u0301", "new\u00a0 york ": "new york", "ｇｏ": "go",
	} {
		if h := r.histogram(a + "histogram?top=1&q=" + url.QueryEscape(q)); len(h.Values) != 1 || h.Values[0].Value != want {
			t.Errorf("%q finds %+v, want %q", q, h.Values, want)
		}
	}
}

func TestListsFollowNewAndRemovedWindows(t *testing.T) {
	r := newRig(t, "a")
	expect := func(count int, newest int64) {
		t.Helper()
		metrics := decode[[]struct{ Latest struct{ Start time.Time } }](r, "/api/v1/metrics")
		if windows := decode[[]struct{}](r, a+"windows"); len(windows) != count || metrics[0].Latest.Start.Unix() != newest*86400 {
			t.Fatalf("there are %d windows up to %v, want %d up to day %d", len(windows), metrics[0].Latest.Start, count, newest)
		}
	}
	for i, day := range []int64{5, 3, 4} {
		r.publish(result("a", day, 100, "x"))
		expect(i+1, 5)
	}
	for day := int64(6); day <= 40; day++ {
		r.publish(result("a", day, 100, "x"))
	}
	expect(38, 40)
	testbed.Check(t, r.results.Remove(t.Context(), bus.HistogramKey("a", "259200-345600"), bus.AnyRevision))
	expect(37, 40)
}

func TestTrendGivesThePublishedFigureOfAValueThatThePreviewLacks(t *testing.T) {
	r := newRigOf(t, config.Metric{Name: "a", Values: numbered(3000), Epsilon: 4})
	var want [][]histogram.Value
	for day := 1; day <= 3; day++ {
		tally := r.simulate("a", day, map[string]int64{"Straße-0": 500})
		h := testbed.Must(analysis.Estimate([]analysis.Tally{tally}, histogram.Options{}))
		if day > 1 {
			r.storeTally(tally)
		}
		if day == 2 {
			// An earlier release may have estimated differently.
			for i := range h.Values {
				h.Values[i].High++
			}
		}
		body, preview := testbed.Must(json.Marshal(h)), testbed.Must(json.Marshal(h.Top(1)))
		testbed.Must(r.results.Swap(t.Context(), bus.HistogramKey("a", period(tally)), bus.AnyRevision, body, preview))
		want = append(want, h.Values[:2])
	}
	var got [][]histogram.Value
	for _, point := range decode[[]struct{ Values []histogram.Value }](r, a+"trend?"+url.Values{"value": numbered(2)}.Encode()) {
		got = append(got, point.Values)
	}
	sameJSON(t, "the trend", got, want)
}

func TestResponsesMatchTheOpenAPIDescription(t *testing.T) {
	r, _, _ := threeDays(t)
	if got := decode[analysis.Usage](r, "/api/v1/usage?from=2020-01-02"); crashed.Name != usage.Crashed || len(got.CrashFree) != 2 {
		t.Errorf("the usage is %+v", got)
	}
	type response struct {
		Content map[string]struct{ Schema *jsonschema.Schema }
	}
	description := decode[struct {
		Servers []struct{ URL string }
		Paths   map[string]struct {
			Get struct{ Responses map[string]response }
		}
	}](r, "/api/v1/openapi.json")
	if server := testbed.Must(testbed.Must(url.Parse(r.url + "/api/v1/openapi.json")).Parse(description.Servers[0].URL)); server.String() != r.url+"/" {
		t.Errorf("the server is at %v", server)
	}
	queries := map[string]string{"trend": "?statistic=mean&group=os=ios", "compare": "?a=os=ios&b=os=linux", "usage": "?from=2020-01-01"}
	checked := 0
	for path, operation := range description.Paths {
		schema := operation.Get.Responses["200"].Content["application/json"].Schema
		if schema == nil {
			continue
		}
		body := decode[any](r, strings.Replace(path, "{metric}", "latency", 1)+queries[path[strings.LastIndex(path, "/")+1:]])
		if err := testbed.Must(schema.Resolve(nil)).Validate(body); err != nil {
			t.Errorf("%s: %v", path, err)
		}
		checked++
	}
	if checked != 8 {
		t.Errorf("%d paths have a schema", checked)
	}
}

func TestSeriesCoverEachKindOfMetric(t *testing.T) {
	os := []config.Dimension{{Name: "os", Values: []string{"ios", "linux"}}}
	r := newRigOf(t, crashed, latency,
		config.Metric{Name: "battery", Type: config.TypeMean, Max: 100, Epsilon: 6, Dimensions: os},
		config.Metric{Name: "features", Type: config.TypeSet, Values: []string{"dark", "sync"}, Epsilon: 6, Dimensions: os})
	day := []analysis.Tally{r.store(r.simulate("crashed", 1, crashes))}
	r.store(r.simulate("latency", 1, map[string]int64{"15;os=ios": 1000}))
	r.store(r.simulate("battery", 1, map[string]int64{"40;os=ios": 1000}))
	r.store(r.simulate("features", 1, map[string]int64{"dark;os=ios": 1000}))
	anyTime := testbed.Must(analysis.Compare(day, day, histogram.Question{
		A: map[string]string{"app_version": "1.9"}, B: map[string]string{"app_version": "1.10"}, Ongoing: true,
	}))
	due := time.Date(2020, 1, 3, 0, 0, 0, 0, time.UTC).Add(r.versions["crashed"].Late)
	series := r.text("/metrics")
	for _, want := range []string{
		`statistic{group="",metric="battery",statistic="mean",window="final"}`,
		`statistic_low{group="os=ios",metric="battery",statistic="mean",window="latest"}`,
		`statistic_high{group="os=ios",metric="latency",statistic="p50",window="latest"}`,
		`group_share{group="os=ios",kind="value",metric="features",of="group",value="dark",window="latest"}`,
		`group_share{group="os=ios;app_version=1.9",kind="value",metric="crashed",of="group",value="true",window="latest"}`,
		fmt.Sprintln(`version_difference_low{metric="crashed",new="1.10",old="1.9",window="final"}`, anyTime.Difference.Low),
		fmt.Sprintln(`next_due_timestamp_seconds{metric="crashed",window="latest"}`, float64(due.Unix())),
	} {
		if !strings.Contains(series, "hushgram_result_"+want) {
			t.Errorf("the series lack %s", want)
		}
	}
}

func TestSeriesFollowTheNewestFinalWindow(t *testing.T) {
	r := newRig(t, "a")
	publish := func(day int64, final bool) {
		h := result("a", day, 100, "x")
		h.Final = final
		r.publish(h)
	}
	expect := func(wanted ...string) {
		t.Helper()
		for _, want := range wanted {
			if !strings.Contains(r.text("/metrics"), want+"\n") {
				t.Errorf("the series lack %s", want)
			}
		}
	}
	for day := int64(1); day <= 4; day++ {
		publish(day, day <= 2)
	}
	// After a live result, the next is due a window after the next window's end.
	expect(`start_timestamp_seconds{metric="a",window="final"} 172800`, `due_timestamp_seconds{metric="a",window="latest"} 604800`)
	publish(3, true)
	publish(5, false)
	expect(`start_timestamp_seconds{metric="a",window="final"} 259200`, `start_timestamp_seconds{metric="a",window="latest"} 432000`)
}
