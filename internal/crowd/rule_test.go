package crowd

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"
	"pgregory.net/rapid"
)

// outcomes weighs each forwarded count of a crowd, from the table that Forward draws on.
func (r *Rule) outcomes(size int64) map[int64]uint64 {
	weights := map[int64]uint64{}
	var before uint64
	for drop, upTo := range r.cumulative {
		left := size - int64(drop)
		if left < r.Floor {
			left = 0
		}
		weights[left] += upTo - before
		before = upTo
	}
	return weights
}

// exactDelta is the largest hockey-stick divergence between crowds of n and n+1, both ways, in
// rational arithmetic. Beyond the sizes tried, the outcomes only shift.
func (r *Rule) exactDelta(epsilon float64) float64 {
	growth := new(big.Rat).SetFloat64(math.Nextafter(math.Exp(epsilon), 0))
	excess := func(p, q map[int64]uint64) float64 {
		sum := new(big.Rat)
		for outcome, weight := range p {
			gap := new(big.Rat).SetUint64(q[outcome])
			gap.Sub(new(big.Rat).SetUint64(weight), gap.Mul(gap, growth))
			if gap.Sign() > 0 {
				sum.Add(sum, gap)
			}
		}
		delta, _ := sum.Quo(sum, new(big.Rat).SetUint64(r.total())).Float64()
		return delta
	}
	var worst float64
	for n := range int64(len(r.cumulative)) + r.Floor + 1 {
		p, q := r.outcomes(n), r.outcomes(n+1)
		worst = max(worst, excess(p, q), excess(q, p))
	}
	return worst
}

func mustRule(t interface{ Fatal(...any) }, epsilon, delta float64, floor int) *Rule {
	rule, err := NewRule(epsilon, delta, floor)
	if err != nil {
		t.Fatal(err)
	}
	return rule
}

func TestExactDeltaOfTheDrop(t *testing.T) {
	for _, c := range []struct {
		epsilon, target, achieved float64
		mean                      int64
	}{{1, 1e-7, 5.20e-8, 16}, {2.25, 1e-6, 1.17e-7, 7}, {1.2, 1e-7, 9.02e-8, 13}, {1, 1e-6, 3.84e-7, 14}, {0.5, 1e-7, 7.49e-8, 30}} {
		for _, floor := range []int{1, 5} {
			rule := mustRule(t, c.epsilon, c.target, floor)
			if delta := rule.exactDelta(c.epsilon); rule.MeanDrop != c.mean || math.Abs(delta/c.achieved-1) > 0.005 {
				t.Errorf("%+v: the mean drop is %d and δ is %g", c, rule.MeanDrop, delta)
			}
		}
	}
}

func TestExactDeltaOfThePapersRule(t *testing.T) {
	for epsilon, want := range map[float64]float64{2.25: 1.04e-6, 1: 6.8e-3} {
		if delta := PaperRule().exactDelta(epsilon); math.Abs(delta/want-1) > 0.01 {
			t.Errorf("δ at ε = %v is %g, want %g", epsilon, delta, want)
		}
	}
}

func TestEveryRuleKeepsItsDelta(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		epsilon := rapid.Float64Range(0.7, 20).Draw(t, "ε")
		delta := math.Pow(10, -rapid.Float64Range(0.01, 11.99).Draw(t, "digits"))
		if exact := mustRule(t, epsilon, delta, rapid.IntRange(1, 8).Draw(t, "floor")).exactDelta(epsilon); exact > delta {
			t.Fatalf("δ is %g, above %g", exact, delta)
		}
	})
}

func TestImpossibleRulesAreRefused(t *testing.T) {
	for _, c := range [][2]float64{{0, 1e-6}, {math.NaN(), 1e-6}, {1, 0}, {1, 1e-13}, {1, 1}, {1, math.NaN()}, {1e-6, 1e-9}} {
		if _, err := NewRule(c[0], c[1], 1); err == nil {
			t.Errorf("ε = %v at δ = %v was accepted", c[0], c[1])
		}
	}
}

func TestDrawsFollowTheTable(t *testing.T) {
	const draws, size = 200_000, 20
	rule, random := mustRule(t, 1, 1e-6, 5), rand.New(rand.NewPCG(1, 2))
	seen := map[int64]float64{}
	for range draws {
		seen[rule.Forward(random, size)]++
	}
	weights := rule.outcomes(size)
	// Hoeffding's bound, over at most 21 outcomes.
	tolerance := math.Sqrt(math.Log(2*21/1e-7) / (2 * draws))
	for outcome := range int64(size + 1) {
		want := float64(weights[outcome]) / float64(rule.total())
		if got := seen[outcome] / draws; math.Abs(got-want) > tolerance || want == 0 && got > 0 {
			t.Errorf("%d reports were forwarded in %.4f of draws, want %.4f", outcome, got, want)
		}
	}
}

// The coverage is exact: it sums over every sample and every drop that leaves a crowd its floor.
func TestIntervalsHoldTheSizeOfEveryCrowdThatSurvives(t *testing.T) {
	for _, epsilon := range []float64{0.1, 0.5, 1, 2.25, 4, 8} {
		for _, floor := range []int{1, 5, 50} {
			for _, rate := range []float64{1, 0.99, 0.9, 0.5, 0.05} {
				if rate < 1 && epsilon < 1 {
					continue // This would take seconds.
				}
				rule, luck := mustRule(t, epsilon, 1e-6, floor), map[int64]float64{}
				worst := 1.0
				for size := rule.Floor; float64(size)*rate < float64(2*rule.Floor+rule.MostDropped()+20); size += int64(1 / rate) {
					var held, surviving float64
					for forwarded, chance := range rule.chances(size, rate) {
						if _, known := luck[forwarded]; !known {
							luck[forwarded] = rule.Luck(forwarded, rate)
						}
						surviving += chance
						if estimate, margin := rule.Estimate(forwarded, rate); estimate-margin-luck[forwarded] <= float64(size)+1e-9 && float64(size) <= estimate+margin {
							held += chance
						}
					}
					worst = min(worst, held/surviving)
				}
				if !(worst >= 0.95) {
					t.Errorf("at ε = %v, floor %d and rate %v, an interval holds in %.4f of releases", epsilon, floor, rate, worst)
				}
			}
		}
	}
}

// chances weighs each forwarded count of a sampled crowd that survives.
func (r *Rule) chances(size int64, rate float64) map[int64]float64 {
	chances := map[int64]float64{}
	for sampled := r.Floor; sampled <= size; sampled++ {
		chance := 1.0
		if rate < 1 {
			chance = distuv.Binomial{N: float64(size), P: rate}.Prob(float64(sampled))
		} else if sampled < size {
			continue
		}
		if chance < 1e-20 && float64(sampled) > max(float64(size)*rate, float64(r.Floor+r.MostDropped()+10)) {
			break
		}
		for forwarded, weight := range r.outcomes(sampled) {
			chances[forwarded] += chance * float64(weight)
		}
	}
	delete(chances, 0)
	return chances
}
