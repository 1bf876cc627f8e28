package analysis

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// These tests hold each quick way of adding counts up against the plain way, on the same counters.

func sameNumbers(t *testing.T, what string, got, want []float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-9*(1+math.Abs(b)) }) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func randomCounts(r *rand.Rand, n int) privacy.Unbiased {
	u := privacy.NewUnbiased(n)
	for i := range n {
		u.Counts[i], u.Variances[i], u.NullVariances[i] = 100*r.NormFloat64(), 50+50*r.Float64(), 50*r.Float64()
		u.Covariances[i], u.Lasting[i] = -r.Float64(), 5*r.Float64()
	}
	return u
}

func TestACombinedCountHasTheLinearVariance(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		u, weights := randomCounts(r, 20), make([]float64, 20)
		var terms []term
		for _, cell := range r.Perm(20)[:r.IntN(21)] {
			weights[cell] = r.NormFloat64()
			terms = append(terms, term{cell, weights[cell]})
		}
		sum, null := combine(u, [][]term{terms}), privacy.Unbiased{Variances: u.NullVariances, Covariances: u.Covariances}
		sameNumbers(t, "variances", []float64{sum.Variances[0], sum.NullVariances[0]}, []float64{u.LinearVariance(weights), null.LinearVariance(weights)})
	}
}

func TestTheShareBelowEachEdgeIsTheAverageOfAStep(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		edges := make(bucketEdges, 1+r.IntN(8))
		var counts bucketCounts
		for range r.IntN(4) {
			// Several buckets may share a place, and the last place is the catch-all.
			places := make([]int, 1+r.IntN(15))
			for i := range places {
				places[i] = r.IntN(len(edges) + 2)
			}
			slices.Sort(places)
			counts = append(counts, placedCounts{new(randomCounts(r, 20)), r.IntN(5), places, r.Float64()})
		}
		for edge, got := range counts.below(edges) {
			want := counts.average(len(edges)+1, func(bucket int) float64 { return min(max(float64(edge+1-bucket), 0), 1) })
			sameNumbers(t, fmt.Sprint("edge ", edge),
				[]float64{got.Part, got.Whole, got.PartVariance, got.RestVariance, got.WholeVariance, got.Slack},
				[]float64{want.Part, want.Whole, want.PartVariance, want.RestVariance, want.WholeVariance, want.Slack})
		}
	}
}

func TestMeansOfSomeGroupsCombineAsIfTheOthersHadNoWeight(t *testing.T) {
	v := compile(config.Metric{Type: config.TypeMean, Max: 10, Epsilon: 2, Dimensions: []config.Dimension{{Name: "os", Values: []string{"a", "b", "c"}}}})
	p := fleet{"1;os=a": 200, "5;os=b": 100, "9;os=c": 300}.on(v).report()
	means := must(v.Mechanism.EstimateMeans(p.Counters, p.Reports))
	got := means.Only([]int{2, 0}).Combine([]float64{1, 2}, []float64{-1, 3})
	want := means.Combine([]float64{2, 0, 1}, []float64{3, 0, -1})
	sameNumbers(t, "sum", []float64{got.Counts[0], got.Variances[0], got.Lasting[0], got.Step}, []float64{want.Counts[0], want.Variances[0], want.Lasting[0], want.Step})
}

func TestOneGroupAloneIsAsInTheWholeHistogram(t *testing.T) {
	v := compile(config.Metric{Type: config.TypeBoolean, Epsilon: 2, MinBatch: 10, Dimensions: []config.Dimension{publicArm, {Name: "os", Values: []string{"x"}}}})
	tallies := []Tally{window(0, fleet{"true;arm=a;os=x": 200, "false;arm=b": 100, "true;arm=unlisted": 50}.on(v).report())}
	for _, by := range [][]string{{"arm"}, {"os"}, {"arm", "os"}} {
		whole := must(Estimate(tallies, histogram.Options{By: by}))
		for _, group := range whole.Groups {
			alone := must(EstimateGroup(tallies, histogram.Options{By: by}, group.Dimensions))
			want := *whole
			want.Groups = slices.DeleteFunc(slices.Clone(whole.Groups), func(g histogram.Group) bool { return g.Dimensions["arm"] != group.Dimensions["arm"] })
			if !reflect.DeepEqual(*alone, want) {
				t.Errorf("by %v, the group %v gives\n%+v, want\n%+v", by, group.Dimensions, *alone, want)
			}
		}
	}
}
