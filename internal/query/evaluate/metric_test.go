package evaluate

import (
	"math"
	"testing"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

func TestMetricsCountWithheldGroupsAgainstTheRelease(t *testing.T) {
	truth := columnValues{"a": {10}, "b": {20}, "c": {30}, "d": {40}}
	for _, c := range []struct {
		metric          spec.Metric
		truth, released columnValues
		want            float64
	}{
		{spec.RelativeError, truth, columnValues{"a": {11}, "b": {16}, "c": {30}, "d": {60}}, 0.15},
		{spec.RelativeError, truth, columnValues{"d": {40}}, 1},
		{spec.TotalVariation, truth, columnValues{"a": {20}, "b": {40}, "c": {60}, "d": {80}}, 0},
		{spec.TotalVariation, truth, columnValues{"b": {20}, "c": {30}, "d": {40}, "extra": {10}}, 0.1},
		{spec.TotalVariation, columnValues{"a": {0.5, 0.5}, "b": {1, 0}}, columnValues{"a": {0.7, 0.3}}, 0.6},
		{spec.Spearman, truth, columnValues{"a": {2}, "b": {1}, "c": {3}, "d": {4}}, 0.8},
		{spec.Spearman, truth, columnValues{"c": {3}, "d": {4}}, math.Sqrt(0.9)},
		{spec.Spearman, truth, columnValues{}, 0},
		{spec.Spearman, columnValues{"a": {1}}, columnValues{"a": {5}}, 1},
	} {
		if got := score(c.metric, c.truth, c.released); !(math.Abs(got-c.want) < 1e-12) {
			t.Errorf("%s of %v is %v, want %v", c.metric, c.released, got, c.want)
		}
	}
}

func TestSmallestEpsilonIsOneThatReachesTheTarget(t *testing.T) {
	result := func(kept ...float64) (r Result) {
		for i, part := range kept {
			epsilon := Grid()[i]
			r.Points = append(r.Points, Point{Epsilon: epsilon, Noise: central.Laplace, Kept: part}, Point{Epsilon: epsilon, Noise: central.Gaussian, Kept: part / 2})
		}
		return r
	}
	smallest := Summarize([]Result{result(0.9, 0.95, 1), result(0.1, 0.7, 1)}, false).Smallest
	if len(smallest) != 1 || smallest[central.Laplace] != 0.05 {
		t.Errorf("got %v", smallest)
	}
}
