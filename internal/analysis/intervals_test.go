package analysis

import (
	"math"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	trials = 200
	// True 95% intervals miss more often than this with a chance of 3e-8.
	mostMisses = 30
)

func TestIntervalsMatchTheNoise(t *testing.T) {
	flags := []string{"a", "b", "c", "d", "e", "f"}
	byOS := []config.Dimension{{Name: "os", Values: flags}}
	first := func(h *histogram.Histogram) histogram.Value { return h.Values[0] }
	for name, c := range map[string]struct {
		metric  config.Metric
		fleet   fleet
		windows int
		pick    func(*histogram.Histogram) histogram.Value
		truth   float64
	}{
		"range":       {config.Metric{Values: flags, Epsilon: 1}, fleet{"a": 100, "b": 100}, 3, first, 300},
		"set":         {config.Metric{Type: "set", Values: flags, Epsilon: 4}, fleet{"a,b,c": 200, "": 100, "f": 200}, 1, first, 200},
		"padded set":  {config.Metric{Type: "set", Values: flags, MaxFlags: 3, Epsilon: 4, Mechanism: "grr"}, fleet{"a,b": 300, "c": 200}, 1, first, 300},
		"over groups": {config.Metric{Type: "boolean", Dimensions: byOS, Epsilon: 2}, fleet{"no;os=a": 300, "yes;os=b": 200}, 1, first, 300},
		"group total": {config.Metric{Values: flags, Dimensions: []config.Dimension{{Name: "os", Values: flags[:1]}}, Epsilon: 2},
			fleet{"a;os=a": 300, "b": 200}, 1, func(h *histogram.Histogram) histogram.Value { return h.Groups[0].Total }, 300},
		"memoized range": {config.Metric{Type: "boolean", Epsilon: 0.9, EpsilonInf: 1, Mechanism: "l-grr", Devices: 1e4}, fleet{"no": 60, "yes": 40}, 8, first, 480},
		"memoized groups": {config.Metric{Type: "boolean", Dimensions: []config.Dimension{{Name: "os", Values: flags[:1]}}, Epsilon: 0.9, EpsilonInf: 1, Mechanism: "l-grr", Devices: 1e4},
			fleet{"no;os=a": 60, "yes": 40}, 8, first, 480},
	} {
		t.Run(name, func(t *testing.T) {
			v := compile(c.metric)
			var misses, squares, stated float64
			for range trials {
				d := c.fleet.on(v)
				var tallies []Tally
				for day := range c.windows {
					tallies = append(tallies, window(day, d.report()))
				}
				got := c.pick(must(Estimate(tallies, histogram.Options{})))
				if c.truth < got.Low || c.truth > got.High {
					misses++
				}
				squares += (got.Unbiased - c.truth) * (got.Unbiased - c.truth)
				stated += deviation(got) * deviation(got)
			}
			// The ratio has a deviation of 1/sqrt(2·trials) = 0.05, and intervals are up to 10% wider
			// for being discrete.
			if ratio := math.Sqrt(squares / stated); misses > mostMisses || ratio < 0.6 || ratio > 1.3 {
				t.Errorf("%v misses; the real error is %.2f of the stated one", misses, ratio)
			}
		})
	}
}

func TestMeanAndQuantilesCoverTheTruth(t *testing.T) {
	v := compile(config.Metric{Buckets: &config.Buckets{Max: 100, Count: 10}, Epsilon: 3})
	// Each number is on its bucket's lower edge, the worst place for the intervals. 500 counts as 100.
	d := fleet{"10": 300, "30": 300, "60": 380, "500": 20, "NaN": 200}.on(v)
	truths := map[string]float64{"mean": 36.8, "p5": 10, "p25": 10, "p50": 30, "p75": 60, "p90": 60, "p95": 60, "p99": 100}
	misses, widths := map[string]int{}, map[string]float64{}
	for range trials {
		for name, s := range estimate(d.trial()).Summary.All() {
			if s.Estimate < s.Low || s.Estimate > s.High || s.Low < 0 || s.High > 100 {
				t.Fatalf("%s is %+v", name, s)
			}
			if truths[name] < s.Low || truths[name] > s.High {
				misses[name]++
			}
			widths[name] += (s.High - s.Low) / trials
		}
	}
	for name := range truths {
		if misses[name] > mostMisses {
			t.Errorf("%s missed %d times", name, misses[name])
		}
	}
	// One bucket is 10 wide; the noise adds about 4 to each side of the mean.
	if widths["mean"] < 10 || widths["mean"] > 22 || widths["p50"] < 10 || widths["p50"] > 20 {
		t.Errorf("mean widths are %v", widths)
	}
	if s := estimate(Part{Version: v, Reports: 100, Counters: append(make([]int64, 12), 100)}).Summary; s != nil {
		t.Errorf("only NaN gives %+v", s)
	}
}

func TestEachGroupOfANumberHasItsOwnSummary(t *testing.T) {
	metric := config.Metric{Buckets: &config.Buckets{Max: 100, Count: 10}, Epsilon: 3, Dimensions: []config.Dimension{{Name: "version", Values: []string{"1", "2"}}}}
	older := fleet{"10;version=1": 600, "30;version=1": 400, "60;version=2": 500}.on(compile(metric))
	metric.Dimensions[0].Values = []string{"2", "3", "1"}
	newer := fleet{"90;version=2": 1500}.on(compile(metric))
	truths := map[string]map[string]float64{"version=1": {"mean": 18, "p50": 10}, "version=2": {"mean": 82.5, "p50": 90}}
	misses, widths := map[string]int{}, map[string]float64{}
	for range trials {
		for group, summary := range summariesOf(estimate(older.trial(), newer.trial())) {
			for name, s := range summary.All() {
				if truth, known := truths[group][name]; known {
					misses[group+name] += one(truth < s.Low || truth > s.High)
					widths[group+name] += (s.High - s.Low) / trials
				}
			}
		}
	}
	if len(misses) != 4 {
		t.Fatalf("only %v were given", misses)
	}
	for name, missed := range misses {
		// Narrower than the gap between the groups, so that the intervals tell them apart.
		if missed > mostMisses || widths[name] > 60 {
			t.Errorf("%s missed %d times, with a mean width of %.1f", name, missed, widths[name])
		}
	}
}

func one(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
