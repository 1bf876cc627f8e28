package evaluate

import (
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// Thresholds are the scores at which a query passes, from Agrawal, Lambino and
// Patel, "Balancing Privacy and Utility: Query Release in Telemetry Data".
var thresholds = map[spec.Metric]float64{spec.RelativeError: 0.25, spec.TotalVariation: 0.15, spec.Spearman: 0.5}

func passes(metric spec.Metric, score float64) bool {
	if metric == spec.Spearman {
		return score >= thresholds[metric]
	}
	return score <= thresholds[metric]
}

// utility puts every metric on a scale from 0 to 1, where 1 is exact.
func utility(metric spec.Metric, score float64) float64 {
	if metric == spec.Spearman {
		return max(0, score)
	}
	return max(0, 1-score)
}

// columnValues holds the values of the column that a query is scored on, by group.
type columnValues map[string][]float64

func scoredColumn(q *spec.Query, t answer.Table) columnValues {
	c := q.Columns[q.Column(q.Evaluate.Column)]
	outputs := c.Outputs()
	first, values := slices.Index(t.Columns, outputs[0]), columnValues{}
	for _, row := range t.Rows {
		var numbers []float64
		for _, cell := range row.Cells[first:][:len(outputs)] {
			numbers = append(numbers, cell.Value)
		}
		if c.Kind() == spec.Rank {
			numbers[0] = -numbers[0] // So that, as elsewhere, less is worse.
		}
		if !floats.HasNaN(numbers) {
			values[row.Key.ID()] = numbers
		}
	}
	return values
}

// score compares a release with the truth. A true group that was not released
// counts against it: as an error of 100%, as no mass, or as the last in rank.
func score(metric spec.Metric, truth, released columnValues) float64 {
	switch metric {
	case spec.TotalVariation:
		return totalVariation(truth, released)
	case spec.Spearman:
		return spearman(truth, released)
	}
	return relativeError(truth, released)
}

func relativeError(truth, released columnValues) float64 {
	var errors []float64
	for id, wanted := range truth {
		for i, want := range wanted {
			switch got := released[id]; {
			case got != nil && got[i] == want:
				errors = append(errors, 0)
			case got == nil || want == 0:
				errors = append(errors, 1)
			default:
				errors = append(errors, math.Abs((got[i]-want)/want))
			}
		}
	}
	if len(errors) == 0 {
		return 0
	}
	return median(errors)
}

// totalVariation is the mean distance between each group's shares or, for a
// column of single numbers, the distance between their spreads over the groups.
func totalVariation(truth, released columnValues) float64 {
	var want, got, distances []float64
	for id, wanted := range truth {
		found := released[id]
		if found == nil {
			found = make([]float64, len(wanted))
		}
		if len(wanted) > 1 {
			distances = append(distances, distance(wanted, found))
		}
		want, got = append(want, wanted...), append(got, found...)
	}
	if distances != nil {
		return stat.Mean(distances, nil)
	}
	for id, found := range released {
		if truth[id] == nil {
			want, got = append(want, 0), append(got, found[0])
		}
	}
	return distance(want, got)
}

func distance(a, b []float64) (sum float64) {
	totalA, totalB := floats.Norm(a, 1), floats.Norm(b, 1)
	if totalA == 0 || totalB == 0 {
		if totalA == totalB {
			return 0
		}
		return 1
	}
	for i := range a {
		sum += math.Abs(a[i]/totalA-b[i]/totalB) / 2
	}
	return sum
}

func spearman(truth, released columnValues) float64 {
	var want, got []float64
	for id, wanted := range truth {
		found := released[id]
		if found == nil {
			found = slices.Repeat([]float64{math.Inf(-1)}, len(wanted))
		}
		want, got = append(want, wanted...), append(got, found...)
	}
	want, complete := ranks(want), !slices.Contains(got, math.Inf(-1))
	got = ranks(got)
	if complete && slices.Equal(want, got) {
		return 1
	}
	if rho := stat.Correlation(want, got, nil); !math.IsNaN(rho) {
		return rho
	}
	return 0 // One side has no order at all.
}

// ranks gives tied values the mean of their ranks.
func ranks(values []float64) []float64 {
	sorted, result := slices.Sorted(slices.Values(values)), make([]float64, len(values))
	for i, value := range values {
		through := sort.Search(len(sorted), func(j int) bool { return sorted[j] > value })
		result[i] = float64(sort.SearchFloat64s(sorted, value)+1+through) / 2
	}
	return result
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
