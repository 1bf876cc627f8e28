package privacy

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
)

// linker guesses a device's unchanging value from all its reports.
type linker struct {
	*Mechanism
	// favoring has, for each report seen so far, the values that make it more likely.
	favoring map[string][]int
}

func (l linker) valuesFavoring(t *testing.T, report string) []int {
	if _, known := l.favoring[report]; !known {
		cells, err := l.Cells(nil, []byte(report))
		if err != nil {
			t.Fatal(err)
		}
		counters := make([]int64, l.Counters())
		for _, cell := range cells {
			counters[cell]++
		}
		for value, support := range l.supports(counters, nil) {
			if support > 0.5 {
				l.favoring[report] = append(l.favoring[report], value)
			}
		}
	}
	return l.favoring[report]
}

// guess returns the value whose favored reports weigh most, given how often each report came.
func (l linker) guess(t *testing.T, seen map[string]float64, weight func(times float64) float64) int {
	scores := make([]float64, l.params.Values)
	for _, report := range slices.Sorted(maps.Keys(seen)) {
		w := weight(seen[report])
		for _, value := range l.valuesFavoring(t, report) {
			scores[value] += w
		}
	}
	return slices.Index(scores, slices.Max(scores))
}

// binomialLimit is the least count that n trials with chance p exceed with probability at most risk.
func binomialLimit(n int, p, risk float64) int {
	all, tail := float64(n), 0.0
	for count := n; ; count-- {
		k := float64(count)
		tail += math.Exp(logFactorial(all) - logFactorial(k) - logFactorial(all-k) + k*math.Log(p) + (all-k)*math.Log1p(-p))
		if tail > risk {
			return count
		}
	}
}

// Of k equally likely values, ε∞ lets any guess be right with probability at most e^ε∞/(e^ε∞ + k − 1).
// Each of the ten checks takes a risk of 1e-8 from the binomial tail.
func TestAYearOfLinkedReportsGuessesNoBetterThanEpsilonInfAllows(t *testing.T) {
	for _, c := range []struct {
		values, devices int
		epsilon         float64
	}{{2, 600, 1}, {5, 300, 1}, {96, 150, 1}, {96, 150, 2}, {96, 150, 4}} {
		t.Run(fmt.Sprintf("%d values at ε = %v", c.values, c.epsilon), func(t *testing.T) {
			m, rng := mustNew(t, Spec{Epsilon: c.epsilon, Values: c.values, Memoize: true}), seeded(1)
			l, second := linker{m, map[string][]int{}}, m.secondRoundEpsilon()
			var likeliest, averaged int
			for range c.devices {
				value, memo, seen, most := rng.IntN(c.values), new(Memo), map[string]float64{}, 0.0
				for range 365 {
					report, err := m.Randomize(rng, Item{Index: value}, memo)
					if err != nil {
						t.Fatal(err)
					}
					seen[string(report)]++
					most = max(most, seen[string(report)])
				}
				// The reports are e^(n·ε₂) times as likely under a memoized answer that came n times as under one that
				// never came. Every value favors equally many answers, so this gives the maximum-likelihood guess.
				if l.guess(t, seen, func(n float64) float64 { return math.Exp((n-most)*second) - math.Exp(-most*second) }) == value {
					likeliest++
				}
				// This is the maximum-likelihood guess if the noise is fresh, so it shows any fault in memoizing.
				if l.guess(t, seen, func(n float64) float64 { return n }) == value {
					averaged++
				}
			}
			odds := math.Exp(c.epsilon + 1)
			allowed := odds / (odds + float64(c.values) - 1)
			limit := binomialLimit(c.devices, allowed, 1e-8)
			t.Logf("%s: %d and %d of %d guesses are right; ε∞ allows %.1f on average", m.params.Mechanism, likeliest, averaged, c.devices, allowed*float64(c.devices))
			if limit >= c.devices {
				t.Fatalf("%d devices are too few for the check to fail", c.devices)
			}
			if max(likeliest, averaged) > limit {
				t.Errorf("more than %d guesses are right", limit)
			}
		})
	}
}
