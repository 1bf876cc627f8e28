package privacy

import (
	"math"
	"testing"
)

func estimateMeans(t *testing.T, m *Mechanism, rng *Rand, fleet []Item, memos []Memo) Means {
	t.Helper()
	counters := make([]int64, m.Counters())
	for i, item := range fleet {
		addReport(t, m, rng, item, &memos[i], counters)
	}
	means, err := m.EstimateMeans(counters, int64(len(fleet)))
	if err != nil {
		t.Fatal(err)
	}
	return means
}

// bestPublished is the least variance of one bit, piecewise and tuned piecewise on the scale
// from -1 to 1, for numbers with this mean square.
func bestPublished(epsilon, square float64) float64 {
	e := math.Exp(epsilon)
	piecewise := func(s float64) float64 {
		return (s+1)*square/(e-1) + (s+e)*((s+1)*(s+1)*(s+1)+e-1)/(3*s*s*(e-1)*(e-1))
	}
	return min((e+1)*(e+1)/((e-1)*(e-1))-square, piecewise(math.Sqrt(e)), piecewise(math.Cbrt(e)))
}

func TestMeanIsNearTheBestPublishedError(t *testing.T) {
	for name, fraction := range map[string]func(u float64) float64{
		"even":       func(u float64) float64 { return u },
		"bell":       func(u float64) float64 { return 0.4 + (2*u-1)*(2*u-1)*(2*u-1)/3 },
		"long tail":  func(u float64) float64 { return min(1, -math.Log(1-u)/7) },
		"mostly low": func(u float64) float64 { return math.Pow(u, 4) },
		"high":       func(u float64) float64 { return 0.7 + 0.3*u },
	} {
		for _, epsilon := range []float64{0.5, 1, 2, 4} {
			m := mustNew(t, Spec{Epsilon: epsilon, Values: 1, Mean: true})
			var variance, square float64
			for i := range 1000 {
				f := fraction((float64(i) + 0.5) / 1000)
				variance += 4 * m.MeanVariance(f, 1, 1) / 1000
				square += (2*f - 1) * (2*f - 1) / 1000
			}
			if ratio := math.Sqrt(variance / bestPublished(epsilon, square)); ratio > 1.1 {
				t.Errorf("%s at ε = %v: %.3f times the best error", name, epsilon, ratio)
			}
		}
	}
}

// The seed is fixed, so no run fails by chance.
func TestMeansAreUnbiasedCoveredAndAsPredicted(t *testing.T) {
	const devices, fleets = 150, 500
	for _, c := range []struct {
		spec     Spec
		fraction float64 // of the first group, which has a third of the devices unless it is the only one
		windows  int
	}{
		{Spec{Epsilon: 1, Values: 1}, 0.3, 1},
		{Spec{Epsilon: 4, Values: 1}, 0, 1},
		{Spec{Epsilon: 8, Values: 1}, 1, 1},
		{Spec{Epsilon: 4, Values: 3}, 0.8, 1},
		{Spec{Epsilon: 2, Values: 1, Memoize: true}, 0.6, 4},
		{Spec{Epsilon: 4, Values: 2, Memoize: true}, 0.1, 3},
	} {
		c.spec.Mean = true
		m, rng, fleet, size := mustNew(t, c.spec), seeded(1), make([]Item, devices), 0.0
		for i := range fleet {
			fleet[i] = Item{Index: min(i%3, c.spec.Values-1), Fraction: 0.5}
			if fleet[i].Index == 0 {
				fleet[i].Fraction = c.fraction
				size++
			}
		}
		var misses, squares, stated, covered float64
		for range fleets {
			memos, total := make([]Memo, devices), NewUnbiased(1)
			var windows []Means
			for range c.windows {
				means := estimateMeans(t, m, rng, fleet, memos)
				windows = append(windows, means)
				total.Add(means.Combine([]float64{-c.fraction}, []float64{1}), nil)
			}
			misses, squares, stated = misses+total.Counts[0], squares+total.Counts[0]*total.Counts[0], stated+total.Variances[0]
			if mean, err := MeanOf(windows, 0); err == nil && mean.Low <= c.fraction && c.fraction <= mean.High {
				covered++
			}
		}
		if math.Abs(misses) > sigmas*math.Sqrt(squares) || covered < 0.94*fleets || squares > 1.2*stated || squares < 0.7*stated {
			t.Errorf("%+v: bias %.3f, coverage %.3f, and %.2f times the stated variance", m.params, misses/fleets, covered/fleets, squares/stated)
		}
		if c.windows == 1 && c.spec.Epsilon < 8 {
			within(t, "variance against the plan", squares/fleets/(size*size), m.MeanVariance(c.fraction, size/devices, devices), 0.2)
		}
	}
}

func TestMeanRefusesWhatIsNoFraction(t *testing.T) {
	m := mustNew(t, Spec{Epsilon: 1, Values: 2, Mean: true})
	for _, item := range []Item{{Fraction: -0.1}, {Fraction: 1.1}, {Fraction: math.NaN()}, {Index: 2}, SetItem(1)} {
		if _, err := m.Randomize(seeded(1), item, nil); err == nil {
			t.Errorf("%+v: accepted", item)
		}
	}
}
