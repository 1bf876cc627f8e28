package producers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/usage"
)

// testdata/scenarios/README.md describes the actions. Scenarios are decoded as YAML, of which JSON is a
// subset, so that a metric has the field names of hushgram.yaml.
type scenario struct {
	Name    string
	Metrics []config.Metric
	Options scenarioOptions
	Steps   []scenarioStep
}

// scenarioOptions are the app's [Options], with the SDK's defaults except where a comment gives another.
type scenarioOptions struct {
	// Consent is on by default. If it is empty, the stored consent applies.
	Consent *Consent
	// Bundled says that the app ships with the first manifest, as it does by default.
	Bundled *bool
	AllowCI *bool `yaml:"allow_ci"`
	// If a scenario starts with UsageMetrics, its manifest lists the ready-made metrics too.
	UsageMetrics *bool   `yaml:"usage_metrics"`
	FirstUse     *string `yaml:"first_use"`
	Pin          map[string]any
	Caps         *struct{ Report, Daily, Lifetime, Delta number }
	Observed     map[string]string
	// These three list metrics. The runner makes the shufflers' keys.
	Longitudinal, Crowds []string
	PublicLabels         []string          `yaml:"public_labels"`
	PublicDimensions     map[string]string `yaml:"public_dimensions"`
	Outbox               *int
	// By default, close does not wait.
	Linger *time.Duration
}

// scenarioStep is an action, which Do names. Note is a comment, Process names the device if there are several, and
// Receipt names a report for a later expect. A call must succeed unless Error is "any" or a key of scenarioReasons.
// Mentions is text that the error, or the status's problem, must contain. Versions are numbered from 0, in the
// order of their first publication.
type scenarioStep struct {
	Do, Note, Process, Metric, Receipt, To, Error, Mentions string

	Value          scenarioValue
	Options        scenarioOptions
	Metrics        []config.Metric
	Steps          []scenarioStep
	By             time.Duration
	Times, Version int
	expectations   `yaml:",inline"`
}

// expectations are the fields of the action expect, which checks those that are given.
type expectations struct {
	// These count the reports that the edge has stored, those that differ, and their different lengths.
	Reports         *int
	DistinctReports *int `yaml:"distinct_reports"`
	DistinctLengths *int `yaml:"distinct_lengths"`
	// Requests counts the HTTP requests since it was last checked.
	Requests *int
	// LastVersion is the version of the last stored report.
	LastVersion *int `yaml:"last_version"`
	// Days has each stored report's window, in days from 2027-03-01, and Cells has the cell that it holds.
	// These scenarios use grr at ε = 20, which picks a given wrong cell with probability 2e-9.
	Days, Cells []int

	// Outcome and Cause say what became of the report that the step's receipt names.
	Outcome Outcome
	Cause   string

	// These are parts of the [Status]. ReportsOf and Drops check only the metrics and reasons that they give.
	Consent    *Consent
	SpentToday *float64 `yaml:"spent_today"`
	Spending   map[string]Spending
	ReportsOf  map[string]int64 `yaml:"reports_of"`
	Drops      map[string]int64
	Problems   []string
	// Records is the number of the status's records, and Shown has the value that each shows.
	Records *int
	Shown   []string

	// NotStored is text that nothing stored, apart from the manifest, may contain.
	NotStored []string `yaml:"not_stored"`
}

// scenarioValue has one kind of value, or none if nothing happened. By lists pairs of a dimension and its value.
type scenarioValue struct {
	Text, Written *string
	Bool          *bool
	Number        *number
	Flags         []string
	By            [][2]string
}

// number also takes "NaN" and "Infinity", which JSON has only as strings.
type number float64

func (n *number) UnmarshalYAML(node *yaml.Node) error {
	x, err := strconv.ParseFloat(node.Value, 64)
	*n = number(x)
	return err
}

func (s scenarioValue) value() (v Value) {
	switch {
	case s.Text != nil:
		v = Text(*s.Text)
	case s.Written != nil:
		v = Written(*s.Written)
	case s.Bool != nil:
		v = Bool(*s.Bool)
	case s.Number != nil:
		v = Number(float64(*s.Number))
	case s.Flags != nil:
		v = Flags(s.Flags...)
	}
	for _, pair := range s.By {
		v = v.By(pair[0], pair[1])
	}
	return v
}

var (
	scenarioRules   = map[string]Rule{"latest": Latest, "any": Any, "sum": Sum, "max": Max}
	scenarioReasons = map[string]Reason{
		"no_consent": ErrNoConsent, "unknown_metric": ErrUnknownMetric, "already_reported": ErrAlreadyReported, "over_budget": ErrOverBudget,
		"over_cap": ErrOverCap, "not_allowed": ErrNotAllowed, "no_manifest": ErrNoManifest, "clock": ErrClock,
		"too_late": ErrTooLate, "outbox_full": ErrOutboxFull, "rejected": ErrRejected,
	}
	// edgeAnswers replace the edge's answer to every request. Those that are not the edge's own have a Date
	// that is 20 days ahead. With stores_and_fails, the edge stores the reports first.
	edgeAnswers = map[string]struct {
		status int
		body   string
		own    bool
	}{
		"up":               {},
		"down":             {status: http.StatusBadGateway},
		"stores_and_fails": {status: http.StatusBadGateway},
		"rejects":          {http.StatusBadRequest, `{"error":{"code":400,"description":"closed"},"reason":"closed","retry":false,"time":TIME}`, true},
		"postpones":        {http.StatusBadRequest, `{"error":{"code":400,"description":"unknown"},"reason":"unknown_key","retry":true,"time":TIME}`, true},
		"proxy_400":        {status: http.StatusBadRequest, body: "<h1>Bad Request</h1>"},
		"proxy_413":        {status: http.StatusRequestEntityTooLarge, body: "<h1>Too Large</h1>"},
		"proxy_json":       {status: http.StatusBadRequest, body: `{"error":{"code":400},"reason":"policy","time":1}`},
		"portal":           {status: http.StatusOK, body: "<h1>Sign in</h1>"},
	}
)

func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("testdata/scenarios/*.json")
	if len(paths) == 0 {
		t.Fatal("found no scenarios")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil || !json.Valid(data) {
			t.Fatalf("%s cannot be read as JSON: %v", path, err)
		}
		var scenarios []scenario
		decoder := yaml.NewDecoder(bytes.NewReader(data))
		decoder.KnownFields(true)
		must(t, decoder.Decode(&scenarios))
		for _, s := range scenarios {
			t.Run(filepath.Base(path)+"/"+s.Name, func(t *testing.T) {
				if s.Options.UsageMetrics != nil {
					s.Metrics = append(s.Metrics, usage.Metrics()...)
				}
				w := newWorld(t, s.Metrics...)
				r := &runner{world: w, firstManifest: w.Signed(), devices: map[string]*Device{}, receipts: map[string]Receipt{}}
				defer func() {
					if t.Failed() {
						t.Logf("failed at step %v", r.position)
					}
				}()
				r.numberVersions(s.Metrics)
				r.setOptions(s.Options)
				r.play(s.Steps)
			})
		}
	}
}

type runner struct {
	*world
	firstManifest []byte
	devices       map[string]*Device
	receipts      map[string]Receipt
	versions      []config.Fingerprint
	requests      int
	// position has the number of the current step, from 1, at each level of nesting.
	position []int
}

func lookup[V any](r *runner, table map[string]V, name string) V {
	value, found := table[name]
	if !found {
		r.t.Fatalf("the scenario uses the unknown name %q", name)
	}
	return value
}

func (r *runner) numberVersions(metrics []config.Metric) {
	for _, metric := range metrics {
		version, err := config.Compile(metric)
		must(r.t, err)
		if !slices.Contains(r.versions, version.Fingerprint) {
			r.versions = append(r.versions, version.Fingerprint)
		}
	}
}

func (r *runner) setOptions(o scenarioOptions) {
	if o.Consent != nil {
		r.options.Consent = *o.Consent
	}
	if o.Bundled != nil {
		r.options.Manifest = map[bool][]byte{true: r.firstManifest}[*o.Bundled]
	}
	if o.UsageMetrics != nil {
		r.options.UsageMetrics = *o.UsageMetrics
	}
	if o.FirstUse != nil {
		must(r.t, r.options.FirstUse.UnmarshalText([]byte(*o.FirstUse)))
	}
	if o.AllowCI != nil {
		r.options.AllowCI = *o.AllowCI
	}
	if o.PublicDimensions != nil {
		r.options.PublicDimensions = o.PublicDimensions
	}
	if o.Pin != nil {
		pin, err := json.Marshal(o.Pin)
		must(r.t, err)
		r.options.Pin = pin
	}
	if c := o.Caps; c != nil {
		r.options.Caps = Caps{float64(c.Report), float64(c.Daily), float64(c.Lifetime), float64(c.Delta)}
	}
	if o.Observed != nil {
		r.options.Observed = map[string]Rule{}
		for metric, rule := range o.Observed {
			r.options.Observed[metric] = lookup(r, scenarioRules, rule)
		}
	}
	if o.Longitudinal != nil {
		r.options.Longitudinal = o.Longitudinal
	}
	if o.Crowds != nil || o.PublicLabels != nil {
		r.options.Crowds = pinned(o.Crowds...)
		r.options.Crowds.PublicLabels = o.PublicLabels
	}
	if o.Outbox != nil {
		r.options.Outbox = *o.Outbox
	}
	if o.Linger != nil {
		r.options.Linger = *o.Linger
	}
}

func (r *runner) play(steps []scenarioStep) {
	outer := r.position
	for i, s := range steps {
		r.position = append(outer[:len(outer):len(outer)], i+1)
		if s.Do != "expect" && !reflect.ValueOf(s.expectations).IsZero() {
			r.t.Fatalf("%s has fields that only expect checks", s.Do)
		}
		err := r.do(s)
		switch {
		case s.Error == "":
			must(r.t, err)
		case err == nil || s.Error != "any" && !errors.Is(err, lookup(r, scenarioReasons, s.Error)) || !strings.Contains(err.Error(), s.Mentions):
			r.t.Fatalf("%s gave %v, want %s %s", s.Do, err, s.Error, s.Mentions)
		}
	}
	r.position = outer
}

func (r *runner) do(s scenarioStep) (err error) {
	d := r.devices[s.Process]
	switch s.Do {
	case "open":
		r.setOptions(s.Options)
		r.devices[s.Process] = r.open()
	case "run":
		r.setOptions(s.Options)
		r.run(func(d *Device) {
			r.devices[s.Process] = d
			r.play(s.Steps)
		})
	case "report":
		r.receipts[s.Receipt], err = d.Report(s.Metric, s.Value.value())
	case "observe":
		lookup(r, r.devices, s.Process).Observe(s.Metric, s.Value.value())
	case "flush":
		return d.Flush(r.t.Context())
	case "refresh":
		return d.Refresh(r.t.Context())
	case "close":
		return d.Close()
	case "crash":
		crash(d)
	case "set_ci":
		r.t.Setenv("CI", s.To)
	case "set_consent":
		return d.SetConsent(Consent(s.To))
	case "set_do_not_track":
		r.t.Setenv("DO_NOT_TRACK", s.To)
	case "advance":
		r.advance(s.By)
	case "set_time":
		now, err := time.Parse(time.RFC3339, s.To)
		r.set(now)
		return err
	case "set_clock":
		r.clockError.Store(int64(r.clockErrorOf(s.To)))
	case "set_edge_clock":
		r.setEdgeClock(s.To)
	case "set_edge":
		r.setEdge(s.To)
	case "publish":
		r.Edit(r.now(), s.Metrics...)
		r.numberVersions(s.Metrics)
	case "renew":
		r.renew()
	case "retire":
		m, err := r.Manifest().Retire(r.now(), r.versions[s.Version])
		must(r.t, err)
		r.Publish(m)
	case "serve_first_manifest":
		r.Serve(r.firstManifest)
	case "lose_saved_manifest":
		return os.Remove(r.path("manifest"))
	case "repeat":
		for range s.Times {
			r.play(s.Steps)
		}
	case "expect":
		r.expectAtEdge(s.expectations)
		r.expectOnDevice(s, d)
	default:
		return fmt.Errorf("the scenario uses the unknown action %q", s.Do)
	}
	return err
}

// clockErrorOf reads "right", a duration or a time.
func (r *runner) clockErrorOf(to string) time.Duration {
	if reading, err := time.Parse(time.RFC3339, to); err == nil {
		return reading.Sub(r.now())
	}
	ahead, err := time.ParseDuration(strings.Replace(to, "right", "0", 1))
	must(r.t, err)
	return ahead
}

func (r *runner) setEdgeClock(to string) {
	if to == "none" {
		r.SetClock(func() time.Time { return time.Time{} })
		return
	}
	ahead := r.clockErrorOf(to)
	r.SetClock(func() time.Time { return r.now().Add(ahead) })
}

func (r *runner) setEdge(to string) {
	answer := lookup(r, edgeAnswers, to)
	r.Intercept(func(response http.ResponseWriter, request *http.Request) bool {
		if answer.status == 0 {
			return false
		}
		if to == "stores_and_fails" && request.Method == http.MethodPost {
			r.Store(request)
		}
		if !answer.own {
			response.Header().Set("Date", r.now().Add(20*day).Format(http.TimeFormat))
		}
		response.WriteHeader(answer.status)
		_, _ = io.WriteString(response, strings.Replace(answer.body, "TIME", fmt.Sprint(r.now().Truncate(time.Minute).Unix()), 1))
		return true
	})
}

func expectEqual[T comparable](r *runner, what string, got T, want *T) {
	if want != nil && got != *want {
		r.t.Fatalf("%s is %v, want %v", what, got, *want)
	}
}

func (r *runner) expectAtEdge(e expectations) {
	distinct, lengths := map[string]bool{}, map[int]bool{}
	for _, sealed := range r.Reports() {
		distinct[string(sealed)], lengths[len(sealed)] = true, true
	}
	expectEqual(r, "reports", len(r.Reports()), e.Reports)
	expectEqual(r, "distinct_reports", len(distinct), e.DistinctReports)
	expectEqual(r, "distinct_lengths", len(lengths), e.DistinctLengths)
	if e.Requests != nil {
		expectEqual(r, "requests", r.Requests()-r.requests, e.Requests)
		r.requests = r.Requests()
	}
	if e.LastVersion != nil {
		shapes := r.shapes()
		expectEqual(r, "last_version", slices.Index(r.versions, shapes[len(shapes)-1].Version), e.LastVersion)
	}
	if e.Days != nil {
		r.expectDays(e.Days...)
	}
	if e.Cells != nil {
		r.expectCells(e.Cells...)
	}
}

func (r *runner) expectOnDevice(s scenarioStep, d *Device) {
	for _, text := range s.NotStored {
		if bytes.Contains(r.stored(), []byte(text)) {
			r.t.Fatalf("the state contains %q", text)
		}
	}
	if s.Outcome != "" {
		var cause error
		if s.Cause != "" {
			cause = lookup(r, scenarioReasons, s.Cause)
		}
		r.expect(lookup(r, r.receipts, s.Receipt), s.Outcome, cause)
	}
	// Status takes a step of its own, so it is called only when the scenario asks about it.
	if s.Consent == nil && s.SpentToday == nil && s.Records == nil && s.Spending == nil && s.ReportsOf == nil && s.Drops == nil && s.Problems == nil && s.Shown == nil && s.Mentions == "" {
		return
	}
	status := r.status(d)
	expectEqual(r, "consent", status.Consent, s.Consent)
	expectEqual(r, "spent_today", status.SpentToday, s.SpentToday)
	expectEqual(r, "records", len(status.Records), s.Records)
	matches := func(got Spending) bool {
		want := s.Spending[got.Metric]
		return got.Reports == want.Reports && math.Abs(got.Epsilon-want.Epsilon) <= 1e-9
	}
	if s.Spending != nil && (len(status.Spending) != len(s.Spending) || slices.ContainsFunc(status.Spending, func(got Spending) bool { return !matches(got) })) {
		r.t.Fatalf("spending is %v, want %v", status.Spending, s.Spending)
	}
	for metric, want := range s.ReportsOf {
		if !slices.ContainsFunc(status.Spending, func(got Spending) bool { return got.Metric == metric && got.Reports == want }) {
			r.t.Fatalf("spending is %v, want %d reports of %s", status.Spending, want, metric)
		}
	}
	for reason, want := range s.Drops {
		expectEqual(r, "drops for "+reason, status.Drops[lookup(r, scenarioReasons, reason)], &want)
	}
	if s.Shown != nil && !slices.EqualFunc(status.Records, s.Shown, func(record Record, value string) bool { return record.Value == value }) {
		r.t.Fatalf("the records are %v, want the values %q", status.Records, s.Shown)
	}
	for _, reason := range s.Problems {
		if !errors.Is(status.Problem, lookup(r, scenarioReasons, reason)) {
			r.t.Fatalf("the problem is %v, without %s", status.Problem, reason)
		}
	}
	if !strings.Contains(fmt.Sprint(status.Problem), s.Mentions) {
		r.t.Fatalf("the problem is %v, without %q", status.Problem, s.Mentions)
	}
}
