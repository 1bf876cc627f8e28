package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	// maxSeries bounds a scrape. The results share it evenly, and each gives its largest values.
	maxSeries          = 10_000
	maxSeriesValues    = 250
	seriesPerResult    = 9
	seriesPerValue     = 8
	seriesPerStatistic = 4
)

// result is a histogram with its "window" label. Labelling by time would add series for ever.
type result struct {
	*histogram.Histogram
	window string
}

// serveSeries gives results to Prometheus. They need the analyst's token, so they cannot be on a
// worker's own /metrics, which asks for none.
func (d *dashboard) serveSeries(w http.ResponseWriter, r *http.Request) error {
	current, err := d.control.Refresh(r.Context())
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	metrics := current.Manifest.Metrics()
	series := newSeries(registry, 2*len(metrics))
	for _, metric := range metrics {
		windows, err := d.scrapedWindows(r.Context(), metric)
		if err != nil {
			return err
		}
		for label, window := range windows {
			h, err := d.cache.get(r.Context(), window)
			if errors.Is(err, bus.ErrNotFound) {
				continue
			}
			if err != nil {
				return err
			}
			series.add(result{h, label})
		}
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

// scrapedWindows finds a metric's newest window, and its newest final one.
func (d *dashboard) scrapedWindows(ctx context.Context, metric string) (map[string]streams.Window, error) {
	windows, err := d.client.Windows(ctx, metric, time.Time{}, time.Time{})
	if err != nil || len(windows) == 0 {
		return nil, err
	}
	chosen := map[string]streams.Window{"latest": windows[len(windows)-1]}
	finals, _, err := d.results.Keys(ctx, bus.FinalKey(metric, "*"))
	for _, key := range finals {
		if window, ok := bus.ParseMetricWindow(key); ok && window.Start >= chosen["final"].Start {
			chosen["final"] = window
		}
	}
	return chosen, err
}

type series struct {
	reports, final, incomplete, tooSmall, start             *prometheus.GaugeVec
	omittedValues, omittedGroups, omittedReports, withheld  *prometheus.GaugeVec
	statistic, statisticLow, statisticHigh, statisticCoarse *prometheus.GaugeVec
	// Groups have names of their own, so that a sum over a name counts no report twice.
	overall, grouped valueSeries
	// Each of resultsLeft more results may have perResult series for its values and statistics.
	perResult, resultsLeft int
}

type valueSeries struct {
	estimate, unbiased, low, high, detected, share, shareLow, shareHigh *prometheus.GaugeVec
}

func newSeries(registry prometheus.Registerer, results int) *series {
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "hushgram_result_" + name, Help: help},
			append([]string{"metric", "window"}, labels...))
	}
	values := func(prefix, share string, labels ...string) valueSeries {
		return valueSeries{
			estimate:  gauge(prefix+"estimate", "Estimated reports that hold the value, for display. Do not add these up.", labels...),
			unbiased:  gauge(prefix+"unbiased", "Reports that hold the value, right on average, for sums and rates.", labels...),
			low:       gauge(prefix+"low", "Lower end of the estimate's 95% interval.", labels...),
			high:      gauge(prefix+"high", "Upper end of the estimate's 95% interval.", labels...),
			detected:  gauge(prefix+"detected", "1 if the estimate can be told from zero.", labels...),
			share:     gauge(prefix+"share", share, append(labels, "of")...),
			shareLow:  gauge(prefix+"share_low", "Lower end of the share's 95% interval.", append(labels, "of")...),
			shareHigh: gauge(prefix+"share_high", "Upper end of the share's 95% interval.", append(labels, "of")...),
		}
	}
	return &series{
		reports:         gauge("reports", "Reports counted in the window."),
		final:           gauge("final", "1 if the window's result will never change."),
		incomplete:      gauge("incomplete", "1 if storage lost data, so that reports may be missing."),
		tooSmall:        gauge("too_small", "1 if the window had too few reports to publish."),
		start:           gauge("window_start_timestamp_seconds", "Start of the window."),
		omittedValues:   gauge("omitted_values", "Values that the cap on series leaves out."),
		omittedGroups:   gauge("omitted_groups", "Groups that the cap on series leaves out."),
		omittedReports:  gauge("omitted_reports", "Reports of versions that do not fit the others, and are not counted."),
		withheld:        gauge("withheld", "How many times reports of a version were too few to publish, and are not counted."),
		statistic:       gauge("statistic", "Estimated mean or quantile of a number.", "group", "statistic"),
		statisticLow:    gauge("statistic_low", "Lower end of the statistic's 95% interval, or -Inf.", "group", "statistic"),
		statisticHigh:   gauge("statistic_high", "Upper end of the statistic's 95% interval, or +Inf.", "group", "statistic"),
		statisticCoarse: gauge("statistic_coarse", "1 if the statistic's estimate means little, and only its interval should be read.", "group", "statistic"),
		overall:         values("", "The value's part of all reports, or of the base in the label \"of\".", "kind", "value"),
		grouped:         values("group_", "The value's part of its group, or a group's part of all reports.", "group", "kind", "value"),
		perResult:       max(maxSeries/max(results, 1)-seriesPerResult, 0),
		resultsLeft:     maxSeries / seriesPerResult,
	}
}

func (r result) set(gauge *prometheus.GaugeVec, value float64, labels ...string) {
	gauge.WithLabelValues(append([]string{r.Metric, r.window}, labels...)...).Set(value)
}

// add exports a result within its share of maxSeries: first its statistics, then its largest values,
// then its largest groups.
func (s *series) add(r result) {
	if s.resultsLeft == 0 {
		return
	}
	s.resultsLeft--
	r.set(s.final, oneIf(r.Final))
	r.set(s.incomplete, oneIf(r.Incomplete))
	r.set(s.tooSmall, oneIf(r.TooSmall))
	r.set(s.start, float64(r.WindowStart.Unix()))
	if r.TooSmall {
		return
	}
	r.set(s.reports, float64(r.Reports))
	r.set(s.omittedReports, float64(r.OmittedReports()))
	r.set(s.withheld, float64(r.Withheld))

	room := s.perResult
	if needed := summarySeries(r.Summary); needed <= room {
		s.addSummary(r, r.Summary, "")
		room -= needed
	}
	top := min(room/seriesPerValue, maxSeriesValues)
	if r.Other != nil && top > 0 {
		s.overall.add(r, *r.Other, "other")
		top, room = top-1, room-seriesPerValue
	}
	values := (&histogram.Histogram{Values: r.Values}).Top(top).Values
	for _, v := range values {
		s.overall.add(r, v, "value")
	}
	r.set(s.omittedValues, float64(len(r.Values)-len(values)))
	r.set(s.omittedGroups, float64(len(r.Groups)-s.addGroups(r, room-len(values)*seriesPerValue)))
}

// addGroups adds whole groups, largest first, while there is room.
func (s *series) addGroups(r result, room int) (added int) {
	largestFirst := func(a, b histogram.Group) int { return cmp.Compare(b.Total.Estimate, a.Total.Estimate) }
	for _, g := range slices.SortedStableFunc(slices.Values(r.Groups), largestFirst) {
		const totalAndOther = 2
		room -= (len(g.Values)+totalAndOther)*seriesPerValue + summarySeries(g.Summary)
		if room < 0 {
			break
		}
		name := r.GroupName(&g)
		s.grouped.add(r, g.Total, name, "total")
		for _, v := range g.Values {
			s.grouped.add(r, v, name, "value")
		}
		if g.Other != nil {
			s.grouped.add(r, *g.Other, name, "other")
		}
		s.addSummary(r, g.Summary, name)
		added++
	}
	return added
}

// add takes the labels that come before the value's own.
func (s valueSeries) add(r result, v histogram.Value, labels ...string) {
	labels = append(labels, v.Value)
	r.set(s.estimate, v.Estimate, labels...)
	if !v.Censored {
		r.set(s.unbiased, v.Unbiased, labels...)
	}
	r.set(s.low, v.Low, labels...)
	r.set(s.high, v.High, labels...)
	r.set(s.detected, oneIf(v.Detected), labels...)
	base := string(v.Share.Of)
	if v.OutOf > 0 {
		base += "_in_some_versions"
	}
	labels = append(labels, base)
	r.set(s.share, v.Share.Estimate, labels...)
	r.set(s.shareLow, v.Share.Low, labels...)
	r.set(s.shareHigh, v.Share.High, labels...)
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
		r.set(s.statistic, statistic.Estimate, group, name)
		r.set(s.statisticLow, low, group, name)
		r.set(s.statisticHigh, high, group, name)
		r.set(s.statisticCoarse, oneIf(statistic.Coarse), group, name)
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
