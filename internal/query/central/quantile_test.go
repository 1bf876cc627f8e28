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
func logChances(d Distribution, rank, scale int64) (chances []float64) {
	var total float64
	for _, r := range d.runs(rank) {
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
		shift, weight := rapid.Int64Range(-20*Unit, 20*Unit).Draw(t, "margin"), rapid.Int64Range(Unit/256, Unit).Draw(t, "weight")
		m := mustCalibrate(t, rapid.SampledFrom([]Noise{Laplace, Gaussian}).Draw(t, "noise"), 1, 1e-6, Shape{Groups: 1, Measures: 1})
		allowed := float64(weight) / float64(m.scale.Int64())
		if m.noise == Gaussian { // This is the ε of the sign of the Gaussian noise.
			allowed = math.Log(normalTail(-allowed/2) / normalTail(allowed/2))
		}
		d := distributionOf(weights, last)
		before := logChances(d, d.rank(q)+shift, m.choiceScale(q))
		weights[rapid.IntRange(0, last).Draw(t, "position")] += weight
		d = distributionOf(weights, last)
		after := logChances(d, d.rank(q)+shift, m.choiceScale(q))
		for position := range last + 1 {
			if loss := math.Abs(after[position] - before[position]); loss > allowed {
				t.Fatalf("position %d loses %v, and %v is allowed", position, loss, allowed)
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
	for position, chance := range logChances(d, rank, scale) {
		chance = math.Exp(chance)
		if got := counts[position] / draws; math.Abs(got-chance) > math.Sqrt(2*chance*exponent)+2*exponent/3 {
			t.Errorf("position %d has the rate %v, want %v", position, got, chance)
		}
	}
}
