// Package shrink turns unbiased counts into more accurate ones. Begin at [Counts].
package shrink

import (
	"math"
	"slices"
)

// Problem is a set of unbiased counts with independent noise.
type Problem struct {
	Counts []float64
	// A true count θ at index i has noise of variance Nulls[i] + Slope·θ.
	Nulls []float64
	Slope float64
	// The true counts sum to Total if Exhaustive, and otherwise to at most Total.
	Total      float64
	Exhaustive bool
}

// fit is a set of estimates, each with its derivative by its own count.
type fit struct{ counts, responses []float64 }

// Counts starts from Norm-Sub and moves toward three other estimates in turn,
// each time as far as Stein's unbiased estimate of the error says it pays:
// empirical Bayes with a smooth prior, the same with any prior, and even shares.
// Every one meets the constraints, so their blend does too.
func Counts(p Problem) []float64 {
	p.Slope = max(p.Slope, 0)
	if p.Exhaustive {
		p.Counts = p.centred()
	}
	best, values := p.project(p.unchanged()), float64(len(p.Counts))
	if values < leastShrunk || p.Total <= 0 {
		return best.counts
	}
	samples := p.samples()
	p.moveToward(best, p.bayes(samples, exponentials), func(gain, distance float64) float64 {
		// The risk estimate is noisy, so it is weighed against a presumption
		// that grows with the number of counts that there are to learn from.
		return (gain + presumption*values/(values+presumption)) / (distance + presumption)
	})
	p.moveToward(best, p.bayes(samples, atoms), jamesStein)
	p.moveToward(best, p.even(), jamesStein)
	return best.counts
}

// leastShrunk is the fewest counts that are shrunk. With their total known, fewer
// have under three degrees of freedom, where Stein's gain does not exist and
// shrinking would only bias a rate such as a boolean's.
const leastShrunk = 4

// presumption is in units of the noise's variance.
const presumption = 8

// jamesStein takes off the two degrees of freedom that choosing a step from
// the same data costs.
func jamesStein(gain, distance float64) float64 { return (gain - 2) / distance }

// moveToward moves from a share of the way to other. The estimated error is
// least at the share gain/distance; both are in units of the noise's variance.
func (p Problem) moveToward(from, other fit, share func(gain, distance float64) float64) {
	var gain, distance, noisy float64
	for i, count := range p.Counts {
		step, variance := other.counts[i]-from.counts[i], p.variance(i)
		gain += (count-from.counts[i])*step - variance*(other.responses[i]-from.responses[i])
		distance += step * step
		noisy += variance * step * step
	}
	unit := noisy / distance
	w := min(share(gain/unit, distance/unit), 1)
	if !(w > 0) {
		return
	}
	for i := range p.Counts {
		from.counts[i] += w * (other.counts[i] - from.counts[i])
		from.responses[i] += w * (other.responses[i] - from.responses[i])
	}
}

func (p Problem) variance(i int) float64 {
	return noise{p.Nulls[i], p.Slope}.variance(max(p.Counts[i], 0))
}

// centred takes the excess over the total from each count by its variance.
func (p Problem) centred() []float64 {
	excess, variance := -p.Total, 0.0
	for i, count := range p.Counts {
		excess += count
		variance += p.variance(i)
	}
	counts := slices.Clone(p.Counts)
	for i := range counts {
		if variance > 0 {
			counts[i] -= excess * p.variance(i) / variance
		}
	}
	return counts
}

// samples groups the counts whose noise is within a fifth of each other's.
// Only sums over versions with different dictionaries have several groups.
func (p Problem) samples() (samples []sample) {
	groups, greatest := map[int][]int{}, slices.Max(p.Nulls)
	for i, null := range p.Nulls {
		if null > greatest*1e-6 {
			class := int(2 * math.Log2(greatest/null))
			groups[class] = append(groups[class], i)
		}
	}
	for _, indices := range groups {
		null := 0.0
		for _, i := range indices {
			null += p.Nulls[i] / float64(len(indices))
		}
		samples = append(samples, newSample(p.Counts, indices, noise{null, p.Slope}))
	}
	return samples
}

func (p Problem) unchanged() fit {
	return fit{slices.Clone(p.Counts), slices.Repeat([]float64{1}, len(p.Counts))}
}

func (p Problem) bayes(samples []sample, of family) fit {
	f := p.unchanged()
	for _, s := range samples {
		s.posterior(of, f)
	}
	return p.project(f)
}

func (p Problem) even() fit {
	values, sum := len(p.Counts), 0.0
	for _, count := range p.Counts {
		sum += count
	}
	return p.project(fit{slices.Repeat([]float64{sum / float64(values)}, values), slices.Repeat([]float64{1 / float64(values)}, values)})
}

func (p Problem) project(f fit) fit {
	f.counts = Project(f.counts, p.Total, p.Exhaustive)
	for i, count := range f.counts {
		if count == 0 {
			f.responses[i] = 0
		}
	}
	return f
}
