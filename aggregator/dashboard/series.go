package dashboard

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/bus"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	// maxSeries bounds a scrape. The results share it evenly, and each gives its largest values.
	maxSeries       = 10_000
	maxSeriesValues = 250
	seriesPerResult = 6
	seriesPerValue  = 4
)

// result is a histogram with its "window" label. Labelling by time would add series for ever.
type result struct {
	*histogram.Histogram
	window string
}

// serveSeries is here, behind the analyst's token, because a worker's own /metrics asks for none.
func (d *dashboard) serveSeries(w http.ResponseWriter, r *http.Request) error {
	orders, err := d.control.Refresh(r.Context())
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	metrics := orders.Manifest.Metrics()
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
		if window, ok := bus.ParseSpan(key); ok && window.Start >= chosen["final"].Start {
			chosen["final"] = window
		}
	}
	return chosen, err
}

type series struct {
	reports, final, incomplete, tooSmall, start, omitted *prometheus.GaugeVec
	estimate, low, high, detected                        *prometheus.GaugeVec
	// Each result may have this many values, the catch-all among them.
	values, room int
}

func newSeries(registry prometheus.Registerer, results int) *series {
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "hushgram_result_" + name, Help: help},
			append([]string{"metric", "window"}, labels...))
	}
	return &series{
		reports:    gauge("reports", "Reports counted in the window."),
		final:      gauge("final", "1 if the window's result will never change."),
		incomplete: gauge("incomplete", "1 if storage lost data, so that reports may be missing."),
		tooSmall:   gauge("too_small", "1 if the window had too few reports to publish."),
		start:      gauge("window_start_timestamp_seconds", "Start of the window."),
		omitted:    gauge("omitted_values", "Values that the cap on series leaves out."),
		estimate:   gauge("estimate", "Estimated reports that hold the value.", "kind", "value"),
		low:        gauge("low", "Lower end of the estimate's 95% interval.", "kind", "value"),
		high:       gauge("high", "Upper end of the estimate's 95% interval.", "kind", "value"),
		detected:   gauge("detected", "1 if the estimate can be told from zero.", "kind", "value"),
		values:     min(max(maxSeries/max(results, 1)-seriesPerResult, 0)/seriesPerValue, maxSeriesValues),
		room:       maxSeries / seriesPerResult,
	}
}

func (s *series) add(r result) {
	if s.room == 0 {
		return
	}
	s.room--
	set := func(gauge *prometheus.GaugeVec, value float64, labels ...string) {
		gauge.WithLabelValues(append([]string{r.Metric, r.window}, labels...)...).Set(value)
	}
	setValue := func(kind string, v histogram.Value) {
		set(s.estimate, v.Estimate, kind, v.Value)
		set(s.low, v.Low, kind, v.Value)
		set(s.high, v.High, kind, v.Value)
		set(s.detected, oneIf(v.Detected), kind, v.Value)
	}
	set(s.final, oneIf(r.Final))
	set(s.incomplete, oneIf(r.Incomplete))
	set(s.tooSmall, oneIf(r.TooSmall))
	set(s.start, float64(r.WindowStart.Unix()))
	if r.TooSmall {
		return
	}
	top := s.values
	if r.Other != nil && top > 0 {
		setValue("other", *r.Other)
		top--
	}
	values := (&histogram.Histogram{Values: r.Values}).Top(top).Values
	for _, v := range values {
		setValue("value", v)
	}
	set(s.reports, float64(r.Reports))
	set(s.omitted, float64(len(r.Values)-len(values)))
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
