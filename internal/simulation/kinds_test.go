package simulation_test

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

func arms(public bool) []config.Dimension {
	return []config.Dimension{{Name: "arm", Values: []string{"a", "b"}, Public: public}}
}

func play(t *testing.T, metric config.Metric, trials int, counts ...table.Count) []*histogram.Histogram {
	t.Helper()
	metric.Name = "m"
	return runOffline(t, counts, simulation.Options{Metric: metric, Declared: true, Trials: trials})
}

func forecast(metric config.Metric, q simulation.Question) simulation.Forecast {
	metric.Name = "m"
	q.Metric, q.Version = metric, testbed.Must(config.Compile(metric))
	return testbed.Must(q.Answer())
}

func row(value string, count int64) table.Count { return table.Count{Value: value, Count: count} }

func TestEveryFigureHasItsTruth(t *testing.T) {
	both := append(arms(true), config.Dimension{Name: "os", Values: []string{"x"}})
	for want, c := range map[string]struct {
		metric config.Metric
		counts []table.Count
	}{
		"false=0 true=300 | arm=a 200 false=0 true=200 | arm= 100 false=0 true=100": {
			config.Metric{Type: config.TypeBoolean, Dimensions: arms(true)}, []table.Count{row("yes;arm=a", 200), row("1;arm=b", 60), row("true", 40)}},
		"p=150 q=100 | arm=a;os=x 100 p=100 q=100 | arm=a;os= 50 p=50 q=0": {
			config.Metric{Type: config.TypeSet, Values: []string{"p", "q"}, Dimensions: both}, []table.Count{row("p,q,p,z;arm=a;os=x", 100), row("p;arm=a", 50), row("q;arm=b", 99)}},
		"p=100 other=70":   {config.Metric{Values: []string{"p"}}, []table.Count{row("p", 100), row("z", 50), row("", 20)}},
		"abcd=150 other=0": {config.Metric{Type: config.TypeString, MaxBytes: 4}, []table.Count{row("abcde", 100), row("abcdf", 50)}},
		"mean=5":           {config.Metric{Type: config.TypeMean, Max: 10, Default: "1"}, []table.Count{row("99", 100), row("4", 100), row("", 50), row("NaN", 50)}},
		"<0=0 [0, 10)=300 >=10=100 other=50 mean=4 p5=2 p25=2 p50=2 p75=2 p90=10 p95=10 p99=10": {
			config.Metric{Buckets: &config.Buckets{Edges: []float64{0, 10}}}, []table.Count{row("2", 300), row("50", 100), row("", 50)}},
	} {
		c.metric.Epsilon = 8
		h, got := play(t, c.metric, 1, c.counts...)[0], ""
		describe := func(values []histogram.Value, other *histogram.Value, summary *histogram.Summary) {
			for _, v := range values {
				got += fmt.Sprintf(" %s=%d", v.Value, *v.True)
			}
			if other != nil {
				got += fmt.Sprintf(" other=%d", *other.True)
			}
			for name, s := range summary.All() {
				got += fmt.Sprintf(" %s=%g", name, *s.True)
			}
		}
		describe(h.Values, h.Other, h.Summary)
		for _, g := range h.Groups {
			got += fmt.Sprintf(" | %s %d", h.GroupName(&g), *g.Total.True)
			describe(g.Values, g.Other, g.Summary)
		}
		if got[1:] != want {
			t.Errorf("the truth is %q, want %q", got[1:], want)
		}
	}
}

// plannedFleet holds "true" at the given rate in each of two arms or, without a rate, numbers spread evenly from 0 to 100.
func plannedFleet(metric config.Metric, devices int64, rates ...float64) (counts []table.Count) {
	for i, arm := range []string{";arm=a", ";arm=b"} {
		if len(metric.Dimensions) == 0 {
			arm = ""
		}
		if metric.Type != config.TypeMean && metric.Type != config.TypeNumber {
			holders := int64(rates[i] * float64(devices/2))
			counts = append(counts, row("true"+arm, holders), row("false"+arm, devices/2-holders))
			continue
		}
		for x := range 100 {
			counts = append(counts, row(fmt.Sprint(float64(x)+0.5, arm), devices/200))
		}
	}
	return counts
}

var (
	someValues = []string{"true", "false", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"}
	eachType   = map[string]config.Metric{
		"boolean": {Type: config.TypeBoolean},
		"enum":    {Values: someValues},
		"set":     {Type: config.TypeSet, Values: someValues, MaxFlags: 2},
		"flags":   {Type: config.TypeSet, Values: someValues[:4]},
		"mean":    {Type: config.TypeMean, Max: 100},
		"number":  {Type: config.TypeNumber, Buckets: &config.Buckets{Max: 100, Count: 50}},
	}
	eachBreakdown = map[string][]config.Dimension{"plain": nil, "public": arms(true), "private": arms(false)}
)

// firstGroup gives the figures of a breakdown's first group, or of the whole if there is none.
func firstGroup(h *histogram.Histogram) histogram.Group {
	if len(h.Groups) > 0 {
		return h.Groups[0]
	}
	return histogram.Group{Values: h.Values, Summary: h.Summary}
}

func shareOfTrue(g histogram.Group) histogram.Share {
	if g.Values[0].Value == "true" {
		return g.Values[0].Share
	}
	return g.Values[1].Share
}

// The widths of intervals vary by a few percent between trials, and those of the median by a bucket,
// which is a quarter of theirs. In a private group they also vary with its noisy size. Over these trials, chance moves no mean by more than 3%.
func TestPlannedMarginsAreWhatASimulationFinds(t *testing.T) {
	const devices, rate = 20_000, 0.2
	for kind, metric := range eachType {
		for breakdown, dimensions := range eachBreakdown {
			metric.Epsilon, metric.Devices, metric.Dimensions, metric.Memoize = 3, devices, dimensions, new(false)
			q, trials := simulation.Question{Expected: new(rate)}, 8
			if kind == "mean" || kind == "number" {
				q.Expected = nil
			}
			if kind == "number" || breakdown == "private" {
				trials = 100
			}
			plan, found := forecast(metric, q), map[string][]float64{}
			for _, h := range play(t, metric, trials, plannedFleet(metric, devices, rate, rate)...) {
				g := firstGroup(h)
				for name, s := range g.Summary.All() {
					found[name] = append(found[name], (s.High-s.Low)/2)
				}
				if g.Summary == nil {
					found["rate"] = append(found["rate"], (shareOfTrue(g).High-shareOfTrue(g).Low)/2)
				}
			}
			for name, planned := range map[string]float64{"rate": plan.RateMargin, "mean": plan.MeanMargin, "p50": plan.QuantileMargin} {
				if len(found[name]) == 0 {
					continue
				}
				margin := stat.Mean(found[name], nil)
				t.Logf("%s %s %s: planned ±%.4g, found ±%.4g", breakdown, kind, name, planned, margin)
				if !(math.Abs(planned/margin-1) <= 0.1) {
					t.Errorf("%s %s: the plan for the %s is ±%g, and the simulation has ±%g", breakdown, kind, name, planned, margin)
				}
			}
		}
	}
}

// At the planned size, the difference must be 1.96 + 0.84 standard deviations of the noise and the sampling together.
// The intervals give the noise, and their widths vary by under 1% at these sizes.
func TestAPlannedExperimentHasItsPower(t *testing.T) {
	const rate = 0.3
	for _, kind := range []string{"boolean", "enum", "set", "mean"} {
		metric := eachType[kind]
		metric.Epsilon, metric.Devices, metric.Dimensions = 2, 1000, arms(true)
		q, spread := simulation.Question{Expected: new(rate), Difference: 0.02}, rate*(1-rate)
		if kind == "mean" {
			q, spread = simulation.Question{Difference: 1}, 100*100/12.0
		}
		devices := forecast(metric, q).ExperimentDevices
		var variance float64
		for _, g := range play(t, metric, 1, plannedFleet(metric, devices, rate, rate+q.Difference)...)[0].Groups {
			var width float64
			if g.Summary != nil {
				width = g.Summary.Mean.High - g.Summary.Mean.Low
			} else {
				width = shareOfTrue(g).High - shareOfTrue(g).Low
			}
			variance += width*width/(4*privacy.Z95*privacy.Z95) + spread/g.Total.Estimate
		}
		deviations := (privacy.Z95 + 0.8416) / q.Difference
		needed := float64(devices) * variance * deviations * deviations
		t.Logf("%s: planned %d, found %.0f", kind, devices, needed)
		if !(math.Abs(float64(devices)/needed-1) <= 0.1) {
			t.Errorf("%s: the plan is %d devices, and the simulation needs %.0f", kind, devices, needed)
		}
	}
}
