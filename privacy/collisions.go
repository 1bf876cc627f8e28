package privacy

import (
	"math"
	"slices"

	"github.com/hushgram/hushgram/privacy/internal/oracle"
)

// heavyDeviations is how far above zero a count must be for its collisions to be taken out.
const heavyDeviations = 5

// sketchCounts gives the unbiased count of each index of the dictionary, or of each candidate,
// without the collisions of the heavy ones. It also gives the sum of the squares of the counts
// whose collisions remain.
func (m *Mechanism) sketchCounts(counters []int64, n float64, candidates, common []string) (counts []float64, squares float64) {
	keys, wanted := m.sketchKeys(candidates, common)
	rates := m.rates()
	counts = m.sketch.Supports(counters, keys)
	for i, support := range counts {
		counts[i] = (support - n*rates.Other) / rates.Gap()
	}
	squares = m.sketch.Squares(counters, n)
	least := heavyDeviations * math.Sqrt(rates.Variance(0, n)+m.sketch.CollisionVariance(squares))
	listed := map[uint64]bool{}
	var heavyKeys []uint64
	var heavyCounts []float64
	for i, count := range counts {
		if count > least && !listed[keys[i]] {
			listed[keys[i]] = true
			heavyKeys, heavyCounts = append(heavyKeys, keys[i]), append(heavyCounts, count)
			squares -= count * count
		}
	}
	counts = counts[:wanted]
	for i, excess := range m.sketch.Collisions(keys[:wanted], heavyKeys, heavyCounts) {
		counts[i] -= excess
	}
	return counts, max(squares, 0)
}

// sketchKeys gives the keys whose counts are wanted, followed by those of the common strings.
func (m *Mechanism) sketchKeys(candidates, common []string) (keys []uint64, wanted int) {
	if m.params.Values > 0 {
		for i := range m.params.Values {
			keys = append(keys, uint64(i))
		}
		return keys, len(keys)
	}
	for _, text := range slices.Concat(candidates, common) {
		keys = append(keys, oracle.Key(text))
	}
	return keys, len(candidates)
}
