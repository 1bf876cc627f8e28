package dashboard

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/packed"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	// maxSeries bounds a scrape. The results share it evenly, and each gives its largest values.
	maxSeries          = 10_000
	maxSeriesValues    = 250
	resultsPerMetric   = 2
	seriesPerResult    = 9
	seriesPerValue     = 8
	seriesPerStatistic = 4
)

// result is a histogram with its "window" label. Labelling by time would add series for ever.
type result struct {
	// Histogram is the frame of whole.
	*histogram.Histogram
	whole  *packed.Histogram
	window string
	// nextDue is set for the latest window. appVersions compares two values of the dimension, or is nil.
	nextDue     time.Time
	dimension   string
	appVersions *histogram.Comparison
}

// serveSeries gives results to Prometheus. They need the analyst's token, so they cannot be on a
// worker's own /metrics, which asks for none.
func (d *dashboard) serveSeries(w http.ResponseWriter, r request) error {
	current, err := d.control.Refresh(r.Context())
	if err != nil {
		return err
	}
	versions := newestVersions(current.Manifest)
	series := newSeries(versions)
	// Only a few metrics' histograms are in memory at once.
	for some := range slices.Chunk(versions, maxReads) {
		results, err := inParallel(r.Context(), some, func(ctx context.Context, version *config.Version) ([]result, error) {
			results, err := d.scrapedResults(ctx, current.Manifest, version)
			return results, d.unlessGone(version.Name, err)
		})
		if err != nil {
			return err
		}
		for _, result := range slices.Concat(results...) {
			series.add(result)
		}
	}
	promhttp.HandlerFor(series.registry, promhttp.HandlerOpts{}).ServeHTTP(w, r.Request)
	return nil
}

// scrapedResults finds a metric's latest window, and its latest final one.
func (d *dashboard) scrapedResults(ctx context.Context, manifest *config.Manifest, version *config.Version) (results []result, _ error) {
	latest, final, err := d.index.latestAndFinal(ctx, version.Name)
	if err != nil {
		return nil, err
	}
	for label, window := range map[string]streams.Window{"latest": latest, "final": final} {
		if window == (streams.Window{}) {
			continue
		}
		whole, err := d.reader.histogram(ctx, window)
		if err != nil {
			return nil, err
		}
		h := &whole.Frame
		r := result{Histogram: h, whole: whole, window: label, dimension: versionDimension(version)}
		if label == "latest" {
			r.nextDue = nextResultDue(manifest, h)
		}
		r.appVersions, err = d.compareAppVersions(ctx, h, r.dimension)
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, nil
}

// series builds one scrape. A gauge is registered when it is first set.
type series struct {
	registry *prometheus.Registry
	gauges   map[string]*prometheus.GaugeVec
	// Each of resultsLeft more results may have perResult series for its values and statistics.
	perResult, resultsLeft int
}

func newSeries(versions []*config.Version) *series {
	// The series for alerts are set aside first, so that no number of values crowds them out.
	room := maxSeries - len(versions)
	for _, version := range versions {
		if versionDimension(version) != "" {
			room -= resultsPerMetric * seriesPerComparison
		}
	}
	return &series{
		registry: prometheus.NewRegistry(), gauges: map[string]*prometheus.GaugeVec{},
		perResult: max(room/max(resultsPerMetric*len(versions), 1)-seriesPerResult, 0), resultsLeft: max(room/seriesPerResult, 0),
	}
}

// setter returns a function that sets a result's gauges, which have the given labels beside its own.
func (s *series) setter(r result, prefix string, labels prometheus.Labels) func(name string, value float64, help string) {
	all := prometheus.Labels{"metric": r.Metric, "window": r.window}
	maps.Copy(all, labels)
	return func(name string, value float64, help string) {
		name = "hushgram_result_" + prefix + name
		if s.gauges[name] == nil {
			s.gauges[name] = promauto.With(s.registry).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, slices.Collect(maps.Keys(all)))
		}
		s.gauges[name].With(all).Set(value)
	}
}

// add exports a result within its share of maxSeries: first its statistics, then its largest values,
// then its largest groups.
func (s *series) add(r result) {
	if s.resultsLeft == 0 {
		return
	}
	s.resultsLeft--
	s.addAlertSeries(r)
	set := s.setter(r, "", nil)
	set("final", oneIf(r.Final), "1 if the window's result will never change.")
	set("incomplete", oneIf(r.Incomplete), "1 if storage lost data, so that reports may be missing.")
	set("too_small", oneIf(r.TooSmall), "1 if the window had too few reports to publish.")
	set("window_start_timestamp_seconds", float64(r.WindowStart.Unix()), "Start of the window.")
	if r.TooSmall {
		return
	}
	set("reports", float64(r.Reports), "Reports counted in the window.")
	set("omitted_reports", float64(r.OmittedReports()), "Reports of versions that do not fit the others, and are not counted.")
	set("withheld", float64(r.Withheld), "How many times reports of a version were too few to publish, and are not counted.")

	room := s.perResult
	if needed := summarySeries(r.Summary); needed <= room {
		s.addSummary(r, r.Summary, "")
		room -= needed
	}
	top := min(room/seriesPerValue, maxSeriesValues)
	if r.Other != nil && top > 0 {
		s.addValue(r, *r.Other, "", "other")
		top, room = top-1, room-seriesPerValue
	}
	values := r.whole.Values.Largest(top).Unpack()
	for _, v := range values {
		s.addValue(r, v, "", "value")
	}
	groups := s.addGroups(r, room-len(values)*seriesPerValue)
	set("omitted_values", float64(r.whole.Values.Len()-len(values)), "Values that the cap on series leaves out.")
	set("omitted_groups", float64(len(r.Groups)-groups), "Groups that the cap on series leaves out.")
}

// addGroups adds whole groups, largest first, while there is room.
func (s *series) addGroups(r result, room int) (added int) {
	for _, i := range largestGroups(r.Groups, room) {
		g, values := r.Groups[i], r.whole.GroupValues[i]
		const totalAndOther = 2
		room -= (values.Len()+totalAndOther)*seriesPerValue + summarySeries(g.Summary)
		if room < 0 {
			break
		}
		name := r.GroupName(&g)
		s.addValue(r, g.Total, name, "total")
		for _, v := range values.Unpack() {
			s.addValue(r, v, name, "value")
		}
		if g.Other != nil {
			s.addValue(r, *g.Other, name, "other")
		}
		s.addSummary(r, g.Summary, name)
		added++
	}
	return added
}

// addValue gives the gauges of groups names of their own, so that a sum over a name counts no report twice.
func (s *series) addValue(r result, v histogram.Value, group, kind string) {
	prefix, labels := "", prometheus.Labels{"kind": kind, "value": v.Value}
	shareHelp := `The value's part of all reports, or of the base in the label "of".`
	if group != "" {
		prefix, labels["group"] = "group_", group
		shareHelp = "The value's part of its group, or a group's part of all reports."
	}
	set := s.setter(r, prefix, labels)
	set("estimate", v.Estimate, "Estimated reports that hold the value, for display. Do not add these up.")
	if !v.Censored {
		set("unbiased", v.Unbiased, "Reports that hold the value, right on average, for sums and rates.")
	}
	set("low", v.Low, "Lower end of the estimate's 95% interval.")
	set("high", v.High, "Upper end of the estimate's 95% interval.")
	set("detected", oneIf(v.Detected), "1 if the estimate can be told from zero.")
	labels["of"] = string(v.Share.Of)
	if v.OutOf > 0 {
		labels["of"] += "_in_some_versions"
	}
	set = s.setter(r, prefix, labels)
	set("share", v.Share.Estimate, shareHelp)
	set("share_low", v.Share.Low, "Lower end of the share's 95% interval.")
	set("share_high", v.Share.High, "Upper end of the share's 95% interval.")
}

func summarySeries(summary *histogram.Summary) int {
	if summary == nil {
		return 0
	}
	return (1 + len(summary.Quantiles)) * seriesPerStatistic
}

func (s *series) addSummary(r result, summary *histogram.Summary, group string) {
	for name, statistic := range summary.All() {
		low, high := statistic.Bounds()
		set := s.setter(r, "", prometheus.Labels{"group": group, "statistic": name})
		set("statistic", statistic.Estimate, "Estimated mean or quantile of a number.")
		set("statistic_low", low, "Lower end of the statistic's 95% interval, or -Inf.")
		set("statistic_high", high, "Upper end of the statistic's 95% interval, or +Inf.")
		set("statistic_coarse", oneIf(statistic.Coarse), "1 if the statistic's estimate means little, and only its interval should be read.")
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
