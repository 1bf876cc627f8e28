package central

import (
	"cmp"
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

// intervalShare is the part of a quantile's budget that pays for its interval.
const intervalShare = 0.1

// Quantile estimates a quantile's position at the cost of one measure. It then draws
// the radius of an interval around it, which misses with probability at most miss.
func (m Mechanism) Quantile(s *Sampler, d Distribution, q, miss float64) (estimate, low, high int) {
	rank, scale := d.rank(q), m.part(intervalShare).choiceScale(q)
	estimate = s.position(d, rank, m.part(1-intervalShare).choiceScale(q))
	// Each radius is about a fifth larger than the last, since fewer choices need a smaller margin.
	radii := []int{0}
	for r := 0; r < max(estimate, d.Last-estimate); {
		r += 1 + r/5
		radii = append(radii, r)
	}
	// An interval that misses the quantile has at least this distance.
	margin := int64(math.Ceil(float64(scale) * math.Log(float64(len(radii))/miss)))
	radius := radii[s.choose(d.radiusRuns(rank, margin, estimate, radii), scale)]
	return estimate, max(0, estimate-radius), min(d.Last, estimate+radius)
}

// radiusRuns has a run for each radius. The distance is 0 for the first whose interval around
// centre passes the rank by the margin on both sides. The last radius must cover the grid.
func (d Distribution) radiusRuns(rank, margin int64, centre int, radii []int) (runs []run) {
	var excess int64
	for i, radius := range radii {
		reach := int64(math.MaxInt64) // A side that ends with the grid cannot miss.
		if centre-radius > 0 {
			reach = rank - d.weightBelow(centre-radius)
		}
		if centre+radius < d.Last {
			reach = min(reach, d.weightBelow(centre+radius+1)-rank)
		}
		runs = append(runs, run{i, 1, max(0, margin-reach, excess)})
		excess = reach - margin
	}
	return runs
}

func (d Distribution) weightBelow(position int) (weight int64) {
	for _, p := range d.Points {
		if p.Position >= position {
			break
		}
		weight += p.Weight
	}
	return weight
}

// Median estimates the median's position at the cost of one measure.
func (m Mechanism) Median(s *Sampler, d Distribution) int {
	return s.position(d, d.rank(0.5), m.choiceScale(0.5))
}

// choiceScale calibrates [Sampler.choose] to cost what noise on one measure does.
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

// runs covers the grid. A position whose devices span the rank has a negative distance, which
// is how deep the rank lies among them, so a value that many devices share stands out further.
// A rank beyond either end belongs to that end.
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
		distance := int64(math.MinInt64)
		if p.Position > 0 {
			distance = below - rank
		}
		below, next = below+p.Weight, p.Position+1
		if p.Position < d.Last || d.Last == 0 {
			distance = max(distance, rank-below)
		}
		runs = append(runs, run{p.Position, 1, distance})
	}
	return runs
}

// position draws a position near a rank.
func (s *Sampler) position(d Distribution, rank, scale int64) int {
	return s.choose(d.runs(rank), scale)
}

// choose is the exponential mechanism: it draws a position with probability
// proportional to exp(-distance/scale). To be exact it proposes runs by powers of
// two, which integers can hold, and then rejects the excess.
func (s *Sampler) choose(runs []run, scale int64) int {
	const mostHalvings = 40
	nearest := slices.MinFunc(runs, func(a, b run) int { return cmp.Compare(a.distance, b.distance) }).distance
	halvings := func(r run) int64 { return min((r.distance-nearest)/scale, mostHalvings) }
	ends, total := make([]int64, len(runs)), int64(0)
	for i, r := range runs {
		total += int64(r.count) << (mostHalvings - halvings(r))
		ends[i] = total
	}
	for {
		i, _ := slices.BinarySearch(ends, s.below(big.NewInt(total)).Int64()+1)
		r := runs[i]
		if s.bernoulliTwoOverE(halvings(r)) && s.bernoulliExp(big.NewInt(r.distance-nearest-halvings(r)*scale), big.NewInt(scale)) {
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
