package analysis

import (
	"encoding/csv"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

// meanAndError gives the mean of samples and its standard error.
func meanAndError(samples []float64) (mean, standardError float64) {
	n, squares := float64(len(samples)), 0.0
	for _, x := range samples {
		mean += x / n
	}
	for _, x := range samples {
		squares += (x - mean) * (x - mean)
	}
	return mean, math.Sqrt(squares / (n - 1) / n)
}

func statisticNamed(h *histogram.Histogram, name string) histogram.Statistic {
	for found, s := range h.Summary.All() {
		if found == name {
			return s
		}
	}
	panic("no statistic " + name)
}

func TestEmptyFarBucketsDoNotRaiseTheMean(t *testing.T) {
	metric := config.Metric{Buckets: &config.Buckets{Max: 1000, Count: 20}, Epsilon: 1, Memoize: new(false)}
	// Each number is the middle of its bucket, so only the estimator can be wrong.
	d := fleet{"225": 400, "275": 600}.on(compile(metric))
	var means []float64
	for range trials {
		means = append(means, estimate(d.trial()).Summary.Mean.Estimate)
	}
	if mean, standardError := meanAndError(means); math.Abs(mean-255) > sigmas*standardError {
		t.Errorf("the mean reads %.1f ± %.1f on average, want 255", mean, standardError)
	}
}

func TestEmptyFarBucketsDoNotRaiseAQuantile(t *testing.T) {
	d := fleet{"25": 500, "75": 500}.on(compile(config.Metric{Buckets: &config.Buckets{Max: 1000, Count: 20}, Epsilon: 2}))
	beyond := 0
	for range trials {
		beyond += one(statisticNamed(estimate(d.trial()), "p99").Estimate > 200)
	}
	// An empty tail must seem occupied, or the interval must miss, which is under 5% together.
	if beyond > mostMisses {
		t.Errorf("p99 is far past every number in %d of %d trials", beyond, trials)
	}
}

func TestAStatisticShowsOnlyWhatBucketsKnow(t *testing.T) {
	tens, powers := &config.Buckets{Max: 100, Count: 10}, &config.Buckets{Scale: "exponential", Min: 1, Max: 4096, Count: 12}
	for _, c := range []struct {
		buckets    *config.Buckets
		fleet      fleet
		name, want string
	}{
		{tens, fleet{"0.3": 5000}, "mean", "0 to 10"},
		{tens, fleet{"0.3": 5000}, "p50", "0 to 10"},
		{tens, fleet{"-7": 5000}, "p50", "at most 0"},
		{tens, fleet{"-7": 5000}, "mean", "at most 0"},
		{tens, fleet{"100": 5000}, "p5", "at least 100"},
		{tens, fleet{"-1e6": 2500, "1e9": 2500}, "mean", "unknown"},
		{powers, fleet{"100": 4750, "24500": 250}, "p99", "at least 4096"},
		{powers, fleet{"100": 4750, "24500": 250}, "p50", "64 to 128"},
		{powers, fleet{"100": 4750, "24500": 250}, "mean", "at least 26"},
	} {
		// At the largest ε there is next to no noise.
		h := estimate(c.fleet.on(compile(config.Metric{Buckets: c.buckets, Epsilon: 20, Mechanism: "grr"})).report())
		if got := describe(statisticNamed(h, c.name)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s of %v reads %q, want %q", c.name, c.fleet, got, c.want)
		}
	}
}

func TestStatisticsCoverWithAllMassAtAnEdgeOrBeyond(t *testing.T) {
	for _, metric := range []config.Metric{{Epsilon: 1}, {Epsilon: 8, Mechanism: "oue"}} {
		metric.Buckets = &config.Buckets{Max: 100, Count: 5}
		for _, truth := range []float64{-50, 0, 20, 99.999, 100, 24_500} {
			d, misses := fleet{fmt.Sprint(truth): 300}.on(compile(metric)), map[string]int{}
			for range trials {
				for name, s := range estimate(d.trial()).Summary.All() {
					low, high := s.Bounds()
					misses[name] += one(truth < low || truth > high)
				}
			}
			if len(misses) == 0 || slices.Max(slices.Collect(maps.Values(misses))) > mostMisses {
				t.Errorf("at ε = %v, intervals missed %v this often: %v", metric.Epsilon, truth, misses)
			}
		}
	}
}

func TestMeanOfRealDrives(t *testing.T) {
	folder := os.Getenv("HUSHGRAM_DATA")
	if folder == "" {
		t.Skip("HUSHGRAM_DATA is not set")
	}
	file := must(os.Open(filepath.Join(folder, "drives.csv")))
	defer file.Close()
	rows := must(csv.NewReader(file).ReadAll())
	column, drives := slices.Index(rows[0], "power_on_days"), fleet{}
	var days []float64
	for _, row := range rows[1:] {
		if x, err := strconv.ParseFloat(row[column], 64); err == nil {
			drives[row[column]]++
			days = append(days, x)
		}
	}
	truth, _ := meanAndError(days)
	buckets := &config.Buckets{Scale: "exponential", Min: 1, Max: 8192, Count: 13}
	for _, epsilon := range []float64{1, 2} {
		d, misses := drives.on(compile(config.Metric{Buckets: buckets, Epsilon: epsilon})), 0
		var means []float64
		for range trials {
			s := estimate(d.trial()).Summary.Mean
			means, misses = append(means, s.Estimate), misses+one(truth < s.Low || truth > s.High)
		}
		mean, standardError := meanAndError(means)
		t.Logf("at ε = %v: true mean %.0f, estimated %.0f ± %.0f", epsilon, truth, mean, standardError)
		// Buckets whose middles overstate this mean by 8% may leave it 2% off.
		if math.Abs(mean-truth) > 0.02*truth+sigmas*standardError || misses > mostMisses {
			t.Errorf("the mean is biased, or its interval missed too often (%d times)", misses)
		}
	}
}

// describe gives a coarse statistic's interval in words.
func describe(s histogram.Statistic) string {
	switch {
	case s.AtLeast && s.AtMost:
		return "unknown"
	case !s.Coarse:
		return fmt.Sprintf("about %.4g", s.Estimate)
	case s.AtLeast:
		return fmt.Sprintf("at least %.4g", s.Low)
	case s.AtMost:
		return fmt.Sprintf("at most %.4g", s.High)
	}
	return fmt.Sprintf("%.4g to %.4g", s.Low, s.High)
}
