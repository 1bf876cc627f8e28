package simulation_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/streams/histogram"
)

var coverageTrials = flag.Int("trials", 100, "trials for each fleet in the test of intervals")

// coverage counts, for each figure, the trials in which its interval missed the truth.
type coverage map[string]int

func (c coverage) check(name string, low, high float64, truth *float64) {
	// Results round shares to nine decimals.
	if truth != nil && (*truth < low-1e-9 || *truth > high+1e-9) {
		c[name]++
	}
}

func (c coverage) add(group string, values []histogram.Value, summary *histogram.Summary) {
	for _, v := range values {
		c.check(group+" count of "+v.Value, v.Low, v.High, new(float64(*v.True)))
		c.check(group+" share of "+v.Value, v.Share.Low, v.Share.High, v.Share.True)
	}
	for name, s := range summary.All() {
		c.check(group+" "+name, s.Low, s.High, s.True)
	}
}

func TestIntervalsCoverOnAwkwardFleets(t *testing.T) {
	mean := config.Metric{Type: config.TypeMean, Max: 100}
	set := config.Metric{Type: config.TypeSet, Values: []string{"p", "q", "rare"}, MaxFlags: 2}
	by := func(m config.Metric, public bool) config.Metric {
		m.Dimensions = arms(public)
		return m
	}
	numbers := []table.Count{row("0;arm=a", 400), row("100;arm=a", 2), row("100;arm=b", 50), row("37;arm=b", 60)}
	flags := []table.Count{row("p,q;arm=a", 400), row("p,rare;arm=a", 2), row("q;arm=b", 50), row(";arm=b", 60)}
	for name, c := range map[string]struct {
		metric config.Metric
		counts []table.Count
	}{
		"mean at an edge":    {mean, []table.Count{row("100", 100)}},
		"mean at one number": {mean, []table.Count{row("41", 100)}},
		"mean with outliers": {mean, []table.Count{row("0", 300), row("100", 3)}},
		"public mean":        {by(mean, true), numbers},
		"private mean":       {by(mean, false), numbers},
		"public set":         {by(set, true), flags},
		"private set":        {by(set, false), flags},
		"public boolean":     {by(config.Metric{Type: config.TypeBoolean}, true), []table.Count{row("false;arm=a", 400), row("true;arm=a", 2), row("true;arm=b", 100)}},
	} {
		for _, epsilon := range []float64{1, 4, 8} {
			for _, memoize := range []bool{false, true} {
				if memoize && epsilon != 4 {
					continue
				}
				c.metric.Epsilon, c.metric.Memoize = epsilon, &memoize
				misses, trials := coverage{"": 0}, float64(*coverageTrials)
				for _, h := range play(t, c.metric, *coverageTrials, c.counts...) {
					misses.add("", h.Values, h.Summary)
					for _, g := range h.Groups {
						misses.add(h.GroupName(&g), append(g.Values, g.Total), g.Summary)
					}
				}
				worst := slices.MaxFunc(slices.Collect(maps.Keys(misses)), func(a, b string) int { return misses[a] - misses[b] })
				result := fmt.Sprintf("%s at ε = %g, memoize = %v: %q is covered in %.1f%% of trials", name, epsilon, memoize, worst, 100-100*float64(misses[worst])/trials)
				t.Log(result)
				// By Bernstein's inequality, an interval that misses 6% of the time passes this bound with probability e^-21.
				if expected := 0.06 * trials; float64(misses[worst]) > expected+7+math.Sqrt(49+42*expected) {
					t.Error(result)
				}
			}
		}
	}
}
