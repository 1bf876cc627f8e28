package central

import (
	"math"
	"math/big"
	"slices"
)

// A Point is a position on a grid, and the weight of the devices there. One
// device weighs at most a [Unit].
type Point struct {
	Position int
	Weight   int64
}

// A Distribution is how devices lie on a grid of the positions from 0 to Last.
// Its points are in order of position.
type Distribution struct {
	Points []Point
	Last   int
}

// rank is the part q of the total weight, rounded down. q counts to six decimals.
func (d Distribution) rank(q float64) int64 {
	const million = 1_000_000
	var total int64
	for _, p := range d.Points {
		total += p.Weight
	}
	parts := int64(math.Round(q * million))
	return total/million*parts + total%million*parts/million
}

// Quantile is the first position at which the weight so far reaches the part q
// of the whole, or NaN if there is no device. It is not private.
func (d Distribution) Quantile(q float64) float64 {
	rest := d.rank(q)
	for _, p := range d.Points {
		rest -= p.Weight
		if rest <= 0 {
			return float64(p.Position)
		}
	}
	return math.NaN()
}

// Quantile estimates a quantile's position at the cost of one measure. Half of
// that pays for an interval, which misses with probability at most miss.
func (m Mechanism) Quantile(s *Sampler, d Distribution, q, miss float64) (estimate, low, high int) {
	rank, scale := d.rank(q), m.part(0.25).choiceScale(q)
	// A position on the wrong side of the quantile is at least this far from an end's rank.
	margin := int64(math.Ceil(float64(scale) * math.Log(float64(d.Last+1)/(miss/2))))
	return s.position(d, rank, m.part(0.5).choiceScale(q)), s.position(d, rank-margin, scale), s.position(d, rank+margin, scale)
}

// Median estimates the median's position at the cost of one measure.
func (m Mechanism) Median(s *Sampler, d Distribution) int {
	return s.position(d, d.rank(0.5), m.choiceScale(0.5))
}

// choiceScale calibrates [Sampler.position] to cost what noise on one measure does.
// A device moves each position's distance by at most max(q, 1-q) of its weight.
func (m Mechanism) choiceScale(q float64) int64 {
	const rankRounding = 1 + 1e-4
	scale := float64(m.scale.Int64())
	if m.noise == Gaussian {
		// An ε-private choice tells no more than Gaussian noise with σ = √(2/π)/ε does.
		scale *= math.Sqrt(math.Pi / 2)
	}
	return int64(math.Ceil(rankRounding * 2 * max(q, 1-q) * scale))
}

// A run is adjacent positions that lie equally far, in weight, from a rank.
type run struct {
	first, count int
	distance     int64
}

// runs covers the grid. A rank beyond either end belongs to that end, so some run
// always has the distance 0.
func (d Distribution) runs(rank int64) (runs []run) {
	points := d.Points
	if len(points) == 0 || points[0].Position > 0 {
		points = slices.Concat([]Point{{}}, points)
	}
	if points[len(points)-1].Position < d.Last {
		points = append(slices.Clip(points), Point{Position: d.Last})
	}
	var below int64
	next := 0
	for _, p := range points {
		if p.Position > next {
			runs = append(runs, run{next, p.Position - next, max(below-rank, rank-below)})
		}
		var distance int64
		if p.Position > 0 {
			distance = max(distance, below-rank)
		}
		below, next = below+p.Weight, p.Position+1
		if p.Position < d.Last {
			distance = max(distance, rank-below)
		}
		runs = append(runs, run{p.Position, 1, distance})
	}
	return runs
}

// position is the exponential mechanism: it draws a position with probability
// proportional to exp(-distance/scale). To be exact it proposes runs by powers of
// two, which integers can hold, and then rejects the excess.
func (s *Sampler) position(d Distribution, rank, scale int64) int {
	const mostHalvings = 40
	runs := d.runs(rank)
	halvings := func(r run) int64 { return min(r.distance/scale, mostHalvings) }
	ends, total := make([]int64, len(runs)), int64(0)
	for i, r := range runs {
		total += int64(r.count) << (mostHalvings - halvings(r))
		ends[i] = total
	}
	for {
		i, _ := slices.BinarySearch(ends, s.below(big.NewInt(total)).Int64()+1)
		r := runs[i]
		if s.bernoulliTwoOverE(halvings(r)) && s.bernoulliExp(big.NewInt(r.distance-halvings(r)*scale), big.NewInt(scale)) {
			return r.first + int(s.below(big.NewInt(int64(r.count))).Int64())
		}
	}
}

// bernoulliTwoOverE is true with probability (2/e)^power. Each factor is the series
// of [Sampler.bernoulliExpSmall] for 1/e, given that it passed its step of chance 1/2.
func (s *Sampler) bernoulliTwoOverE(power int64) bool {
	for range power {
		step := int64(3)
		for s.bernoulli(one, big.NewInt(step)) {
			step++
		}
		if step%2 == 0 {
			return false
		}
	}
	return true
}
