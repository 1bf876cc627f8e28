package central

import (
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func distributionOf(weights map[int]int64, last int) Distribution {
	d := Distribution{Last: last}
	for _, position := range slices.Sorted(maps.Keys(weights)) {
		d.Points = append(d.Points, Point{position, weights[position]})
	}
	return d
}

// logChances is the logarithm of each position's chance under the exponential mechanism.
func logChances(runs []run, scale int64) (chances []float64) {
	var total float64
	for _, r := range runs {
		exponent := -float64(r.distance) / float64(scale)
		chances = append(chances, slices.Repeat([]float64{exponent}, r.count)...)
		total += float64(r.count) * math.Exp(exponent)
	}
	for i := range chances {
		chances[i] -= math.Log(total)
	}
	return chances
}

func TestOneDeviceChangesAQuantilesChancesByAtMostItsBudget(t *testing.T) {
	const last = 12
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.MapOf(rapid.IntRange(0, last), rapid.Int64Range(1, 9*Unit)).Draw(t, "weights")
		q := float64(rapid.IntRange(1, 999).Draw(t, "q")) / 1000
		margin, weight := rapid.Int64Range(0, 20*Unit).Draw(t, "margin"), rapid.Int64Range(Unit/256, Unit).Draw(t, "weight")
		m := mustCalibrate(t, rapid.SampledFrom([]Noise{Laplace, Gaussian}).Draw(t, "noise"), 1, 1e-6, Shape{Groups: 1, Measures: 1})
		allowed := float64(weight) / float64(m.scale.Int64())
		if m.noise == Gaussian { // This is the ε of the sign of the Gaussian noise.
			allowed = math.Log(normalTail(-allowed/2) / normalTail(allowed/2))
		}
		centre := rapid.IntRange(0, last).Draw(t, "centre")
		chances := func() []float64 {
			d := distributionOf(weights, last)
			radii := d.radiusRuns(d.rank(q), margin, centre, []int{0, 1, 2, 4, last})
			return slices.Concat(logChances(d.runs(d.rank(q)), m.choiceScale(q)), logChances(radii, m.choiceScale(q)))
		}
		before := chances()
		weights[rapid.IntRange(0, last).Draw(t, "position")] += weight
		for choice, after := range chances() {
			if loss := math.Abs(after - before[choice]); loss > allowed {
				t.Fatalf("choice %d loses %v, and %v is allowed", choice, loss, allowed)
			}
		}
	})
}

func TestPositionsAreDrawnWithTheirExactChances(t *testing.T) {
	const draws, rank, scale = 40_000, 30, 10
	d, sampler := distributionOf(map[int]int64{2: 8, 3: 17, 5: 9, 6: 21, 7: 500}, 9), NewSampler()
	counts := make([]float64, d.Last+1)
	for range draws {
		counts[sampler.position(d, rank, scale)]++
	}
	exponent := math.Log(2*float64(len(counts))/1e-7) / draws // The tolerance is Bernstein's.
	for position, chance := range logChances(d.runs(rank), scale) {
		chance = math.Exp(chance)
		if got := counts[position] / draws; math.Abs(got-chance) > math.Sqrt(2*chance*exponent)+2*exponent/3 {
			t.Errorf("position %d has the rate %v, want %v", position, got, chance)
		}
	}
}

func TestAValueThatManyDevicesShareStandsOutByItsDepth(t *testing.T) {
	// The median lies 10 devices deep in position 500, so each other position is 20 devices worse.
	d := distributionOf(map[int]int64{0: 90 * Unit, 500: 20 * Unit, 1000: 90 * Unit}, 1000)
	m := mustCalibrate(t, Laplace, 1, 0, Shape{Groups: 1, Measures: 1})
	missed := -math.Expm1(logChances(d.runs(d.rank(0.5)), m.choiceScale(0.5))[500])
	if want := 1000 * math.Exp(-20); math.Abs(missed/want-1) > 0.01 {
		t.Errorf("the median is missed with the chance %v, want %v", missed, want)
	}
}

func TestAQuantilesIntervalCoversItAndIsNarrow(t *testing.T) {
	const draws, miss, last = 1000, 0.05, 40_000
	even, skewed := map[int]int64{}, map[int]int64{}
	for i := range 2000 {
		even[20*i] += Unit
		skewed[i*i*i/200_000] += Unit
	}
	m, sampler := mustCalibrate(t, Laplace, 1, 0, Shape{Groups: 1, Measures: 1}), NewSampler()
	for name, c := range map[string]struct {
		weights map[int]int64
		q       float64
		widest  int
	}{
		"even": {even, 0.5, last / 10}, "skewed": {skewed, 0.5, last / 10}, "tail": {even, 0.99, last},
		"one value": {map[int]int64{700: 2000 * Unit}, 0.5, 0}, "few": {map[int]int64{5: Unit, 900: 2 * Unit}, 0.5, last},
	} {
		d, missed, wide := distributionOf(c.weights, last), 0.0, 0
		truth := int(d.Quantile(c.q))
		for range draws {
			_, low, high := m.Quantile(sampler, d, c.q, miss)
			if truth < low || truth > high {
				missed++
			}
			if high-low > c.widest {
				wide++
			}
		}
		// The tolerance is Hoeffding's, for a chance of 1e-7.
		if missed/draws > miss+math.Sqrt(math.Log(1e7)/(2*draws)) || wide > draws/2 {
			t.Errorf("%s: of %d intervals, %v miss and %d are too wide", name, draws, missed, wide)
		}
	}
}
