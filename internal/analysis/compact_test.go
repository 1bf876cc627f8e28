package analysis

import (
	"reflect"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

func TestCompactingChangesNoFigure(t *testing.T) {
	arms := func(public bool) []config.Dimension {
		return []config.Dimension{{Name: "arm", Values: []string{"a", "b"}, Public: public}}
	}
	for _, c := range []struct {
		metric config.Metric
		value  string
		// lists is how many lists of counters remain with fresh noise. The window that is too small keeps its own.
		lists int
	}{
		{config.Metric{Type: config.TypeBoolean, Dimensions: arms(false)}, "true;arm=a", 2},
		{config.Metric{Type: config.TypeBoolean, Dimensions: arms(true)}, "true;arm=a", 5},
		{config.Metric{Type: config.TypeMean, Max: 10, Dimensions: arms(false)}, "3;arm=a", 2},
	} {
		for _, memoize := range []bool{false, true} {
			c.metric.Epsilon, c.metric.Memoize = 2, &memoize
			version := compile(c.metric)
			var compactor Compactor
			var whole, compact []Tally
			for day, size := range []int{5, 300, 400, 1200, 310} {
				whole = append(whole, window(day, fleet{c.value: size}.on(version).report()))
				compact = append(compact, compactor.Add(whole[day]))
			}
			question := histogram.Question{A: map[string]string{"arm": "a"}, B: map[string]string{"arm": "b"}}
			if !reflect.DeepEqual(must(Estimate(compact, histogram.Options{})), must(Estimate(whole, histogram.Options{}))) ||
				!reflect.DeepEqual(must(Compare(compact, compact, question)), must(Compare(whole, whole, question))) {
				t.Errorf("compacting changes the figures of %+v with memoize=%v", c.metric, memoize)
			}
			if !memoize && compactor.Kept != c.lists*version.Counters() {
				t.Errorf("%+v keeps %d counters, want %d lists", c.metric, compactor.Kept, c.lists)
			}
		}
	}
}
