package privacy

import (
	"fmt"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/privacy/internal/shrink"
)

// textbookVariance is that of an average count, per report, as published.
func textbookVariance(params Params) float64 {
	odds, root, k := math.Exp(params.Epsilon), math.Exp(params.Epsilon/2), float64(params.Values)
	var p, q float64
	switch params.Mechanism {
	case grr, lgrr:
		p, q = odds/(odds+k-1), 1/(odds+k-1)
	case sue, rappor, cms:
		p, q = root/(root+1), 1/(root+1)
	case oue, losue, pgr:
		p, q = 0.5, 1/(odds+1)
	case olh, loloha:
		g := float64(params.HashRange)
		p, q = odds/(odds+g-1), 1/g
	case ss:
		w := float64(params.Subset)
		p = w * odds / (w*odds + k - w)
		q = (w - p) / (k - 1)
	case hcms:
		p, q = odds/(odds+1), 0.5
	case dbitflip:
		return k * odds / ((odds - 1) * (odds - 1))
	}
	return (p*(1-p)/k + q*(1-q)*(1-1/k)) / ((p - q) * (p - q))
}

// The mean of 10,000 squared errors has a standard error of 1.5%, and their
// coverage one of 0.22 points, so 10% and 94% are 6.6 and 4.6 of those away.
// The seed is fixed, so the outcome does not vary between runs.
func TestErrorIntervalsAndPlanAgreeWithTheory(t *testing.T) {
	const values, fleets = 500, 20
	truth := shape(values, func(i int) int { return i % 4 })
	n := float64(sum(truth))
	for _, name := range concrete {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := specFor(name, 2, values)
			spec.Devices = 1_000_000
			m, rng := compact(t, spec), seeded(1)
			var squares, stated, covered, halves float64
			for range fleets {
				u := simulate(t, m, rng, truth)
				for i, e := range Refine(u, n, true) {
					miss := e.Unbiased - float64(truth[i])
					squares += miss * miss / (values * fleets)
					stated += u.Variances[i] / (values * fleets)
					halves += (e.High - e.Low) / 2 / n / (values * fleets)
					if e.Low <= float64(truth[i]) && float64(truth[i]) <= e.High {
						covered += 1.0 / (values * fleets)
					}
				}
			}
			plan, err := PlanEpsilon(spec, int64(n))
			if err != nil {
				t.Fatal(err)
			}
			within(t, "error against theory", squares, n*textbookVariance(m.params), 0.1)
			within(t, "error against the stated variance", squares, stated, 0.1)
			within(t, "margin against the plan", halves, plan.Margin, 0.1)
			if covered < 0.94 {
				t.Errorf("intervals cover the truth %.1f%% of the time", 100*covered)
			}
		})
	}
}

func within(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= share) {
		t.Errorf("%s: got %.4g, want %.4g ± %.0f%%", what, got, want, 100*share)
	}
}

func TestIntervalsHoldWhenReportsAreFew(t *testing.T) {
	truth := shape(6000, func(i int) int { return []int{0, 0, 0, 1, 2, 3}[i%6] })
	for _, spec := range []Spec{specFor(grr, 10, 6000), specFor(pgr, 7, 6000), specFor(ss, 8, 6000)} {
		covered := map[int]float64{}
		for i, e := range Refine(simulate(t, mustNew(t, spec), seeded(1), truth), 6000, true) {
			if e.Low <= float64(truth[i]) && float64(truth[i]) <= e.High {
				covered[i%6] += 1.0 / 1000
			}
		}
		for group := range 6 {
			if least := 0.95 - sigmas*math.Sqrt(0.95*0.05/1000); covered[group] < least {
				t.Errorf("%s covers a count of %d %.1f%% of the time", spec.Mechanism, truth[group], 100*covered[group])
			}
		}
	}
}

func TestLinearVarianceHoldsCovariances(t *testing.T) {
	const values, fleets = 24, 1500
	truth := shape(values, func(i int) int { return i % 5 / 2 })
	for _, name := range []string{grr, ss, pgr, oue, loloha, dbitflip} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, rng, weights := mustNew(t, specFor(name, 2, values)), seeded(1), make([]float64, values)
			exact := NewUnbiased(values)
			for i, count := range truth {
				weights[i] = float64(i)
				exact.Variances[i] = m.channel.Rates().Variance(float64(count), float64(sum(truth)))
				exact.Covariances[i] = m.channel.Rates().Covariance(float64(count), float64(sum(truth)))
			}
			squares := 0.0
			for range fleets {
				miss := 0.0
				for i, count := range simulate(t, m, rng, truth).Counts {
					miss += weights[i] * (count - float64(truth[i]))
				}
				squares += miss * miss / fleets
			}
			within(t, "variance of a weighted sum", squares, exact.LinearVariance(weights), sigmas*math.Sqrt(2.0/fleets))
		})
	}
}

func TestKnownTotalHasNoVariance(t *testing.T) {
	u := simulate(t, mustNew(t, specFor(ss, 1, 8)), seeded(1), shape(8, func(int) int { return 2000 }))
	if got := u.LinearVariance([]float64{1, 1, 1, 1, 1, 1, 1, 1}); got > 1e-9*u.Variances[0] {
		t.Errorf("the sum of all counts has variance %v", got)
	}
}

func TestVersionsAddByPlace(t *testing.T) {
	total := NewUnbiased(3)
	total.Add(Unbiased{Counts: []float64{1, 2}, Variances: []float64{10, 20}, Reports: 3}, []int{0, 2})
	total.Add(Unbiased{Counts: []float64{4, 5, 6, 7}, Variances: []float64{1, 2, 3, 4}, Reports: 22}, []int{0, 1, 2, -1})
	if got := fmt.Sprint(total.Counts, total.Variances, total.NullVariances, total.Reports); got != "[5 5 8] [11 2 23] [11 2 23] 25" {
		t.Error(got)
	}
}

func TestRefiningHoldsOnAnyShapeAndWinsOverall(t *testing.T) {
	// Small dictionaries need more fleets for a steady ratio.
	for values, fleets := range map[int]int{2: 60, 12: 20, 300: 2} {
		t.Run(fmt.Sprint(values), func(t *testing.T) {
			t.Parallel()
			m, rng, product := mustNew(t, Spec{Epsilon: 2, Values: values}), seeded(1), 1.0
			for _, s := range shapes {
				truth := weighed(values, 200+3*values, s.weight)
				var refined, normSub float64
				for range fleets {
					u := simulate(t, m, rng, truth)
					refined += meanSquare(bestGuesses(Refine(u, float64(u.Reports), true)), truth)
					normSub += meanSquare(shrink.Project(u.Counts, float64(u.Reports), true), truth)
				}
				product *= refined / normSub
				if refined > 1.3*normSub {
					t.Errorf("%s: %.2f times the error of Norm-Sub", s.name, refined/normSub)
				}
			}
			if values > 2 && product > 0.5 {
				t.Errorf("the ratios to Norm-Sub multiply to %.2f", product)
			}
		})
	}
}

func TestRefinedCountsKeepTheirPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.IntRange(0, 12).Draw(t, "values")
		draw := func(name string, least float64) []float64 {
			return rapid.SliceOfN(rapid.Float64Range(least, 1e6), values, values).Draw(t, name)
		}
		u := Unbiased{Counts: draw("counts", -1e6), Variances: draw("variances", 0), NullVariances: draw("null variances", 0)}
		total, exhaustive, got := rapid.Float64Range(0, 1e7).Draw(t, "total"), rapid.Bool().Draw(t, "exhaustive"), 0.0
		for _, e := range Refine(u, total, exhaustive) {
			got += e.Estimate
			if !(e.Estimate >= 0 && e.Low <= min(e.Estimate, e.Unbiased) && max(e.Estimate, e.Unbiased) <= e.High) {
				t.Fatalf("%+v", e)
			}
		}
		if got > total+1e-5 || exhaustive && values > 0 && got < total-1e-5 {
			t.Fatalf("estimates sum to %v of %v", got, total)
		}
	})
}

// With few rows, collisions with the unnamed giant outweigh all other noise.
func TestCollisionsAreNotDiscoveries(t *testing.T) {
	for _, spec := range []Spec{{Epsilon: 6}, {Mechanism: hcms, Epsilon: 4}, {Mechanism: cms, Epsilon: 6}} {
		truth := make([]int, 5000)
		truth[0], truth[1] = 12_000, 6000
		m := compact(t, spec)
		counters, reports := collect(t, m, seeded(1), truth)
		u, err := m.Estimate(counters, reports, names(len(truth))[1:])
		if err != nil {
			t.Fatal(err)
		}
		estimates, detected, squares := Refine(u, float64(reports), false), 0, 0.0
		for _, e := range estimates[1:] {
			squares += e.Unbiased * e.Unbiased / float64(len(truth)-2)
			if e.Detected {
				detected++
			}
		}
		if !estimates[0].Detected || detected > 4 {
			t.Errorf("%s: %+v, and %d false discoveries", m.params.Mechanism, estimates[0], detected)
		}
		// Only a few candidates in a hundred collide, so the tolerance is wide.
		within(t, m.params.Mechanism+" variance with collisions", squares, u.NullVariances[1], 0.5)
	}
}
