package privacy

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hushgram/hushgram/privacy/internal/oracle"
)

// maxLevels is above the best number of levels at MaxEpsilon.
const maxLevels = 2047

// IsMean reports whether the mechanism takes an [Item] with a Fraction, and
// estimates the mean in each of Values groups.
func (p Params) IsMean() bool { return p.Mechanism == piecewise }

// withLevels takes the number of levels with the least variance for evenly spread numbers.
func withLevels(p Params) Params {
	p.Levels = 3
	for next := p; next.Levels <= min(maxLevels, MaxCounters/p.Values-1); next.Levels += 2 {
		if build(next).evenSumVariance() > build(p).evenSumVariance() {
			break
		}
		p = next
	}
	return p
}

// evenSumVariance is the variance per report of a group's sum on the scale from -1
// to 1, if groups are equal and numbers are evenly spread.
func (m *Mechanism) evenSumVariance() float64 {
	// Square is linear between levels, so its values half-way give its exact mean.
	squares, gaps, groups := 0.0, float64(m.params.Levels-1), float64(m.params.Values)
	for i := range m.params.Levels - 1 {
		squares += m.piecewise.Square((2*float64(i)+1)/gaps-1) / gaps
	}
	return m.piecewise.SumVariance(squares/groups, 1/(3*groups), 1)
}

// MeanVariance predicts the variance of a group's mean, as a fraction of the range,
// for planning. The group has the given share of the devices, and all its numbers
// are at the given fraction of the range. The ends, 0 and 1, are the worst case.
func (m *Mechanism) MeanVariance(fraction, share float64, devices int64) float64 {
	n, t := float64(devices), 2*fraction-1
	size := share * n
	group := groupSums{size, size * t, size * m.piecewise.Square(t), size * t * t}
	return m.sumNoise(n, []groupSums{group}, []float64{-t}, []float64{1}) / (4 * size * size)
}

// groupSums describes a group's numbers on the scale from -1 to 1. The squares are
// those that [oracle.Piecewise.SumVariance] takes.
type groupSums struct{ size, sum, squares, plainSquares float64 }

// sumNoise is the variance of a weighted total of the groups' estimated sizes and sums.
func (m *Mechanism) sumNoise(n float64, groups []groupSums, sizeWeights, sumWeights []float64) float64 {
	rates, sizes := m.rates(), NewUnbiased(len(groups))
	var variance, allSizeWeights float64
	for _, w := range sizeWeights {
		allSizeWeights += w
	}
	for i, g := range groups {
		sizes.Variances[i], sizes.Covariances[i] = rates.Variance(g.size, n), rates.Covariance(g.size, n)
		if w := sumWeights[i]; w != 0 {
			// A sum rises with its own group's size, and falls with the size of the others.
			withSizes := g.sum * (sizeWeights[i]*(1-rates.Own) - (allSizeWeights-sizeWeights[i])*rates.Other) / rates.Gap()
			variance += w*w*m.piecewise.SumVariance(g.squares, g.plainSquares, n) + 2*w*withSizes
		}
	}
	return max(0, variance+sizes.LinearVariance(sizeWeights))
}

// Means is the estimate of one window of a mean. Numbers are fractions of the range.
type Means struct {
	// Sizes and Sums have, for each group, the unbiased number of its devices and
	// the unbiased sum of their numbers.
	Sizes, Sums []float64
	Reports     int64

	mechanism *Mechanism
	assumed   []groupSums // the nearest possible values, from which variances are computed
}

// EstimateMeans reads the counters of a mean.
func (m *Mechanism) EstimateMeans(counters []int64, reports int64) (Means, error) {
	if !m.params.IsMean() {
		return Means{}, fmt.Errorf("%s estimates no mean: call Estimate", m.params.Mechanism)
	}
	if err := m.checkCounters(counters, reports); err != nil {
		return Means{}, err
	}
	n, rates, support := float64(reports), m.rates(), m.piecewise.Decode(counters)
	means := Means{Reports: reports, mechanism: m}
	for group := range m.params.Values {
		size := (support(group) - n*rates.Other) / rates.Gap()
		sum, squares := m.piecewise.Sums(counters, group, n)
		means.Sizes, means.Sums = append(means.Sizes, size), append(means.Sums, (size+sum)/2)
		means.assumed = append(means.assumed, nearestSums(m.piecewise, min(max(size, 0), n), sum, squares))
	}
	return means, nil
}

// nearestSums cuts estimates to what a group of this size can have. Reports do not show
// the plain squares, so it takes the least that they can be, which errs toward more variance.
func nearestSums(p *oracle.Piecewise, size, sum, squares float64) groupSums {
	if size == 0 {
		return groupSums{}
	}
	mean := min(max(sum/size, -1), 1)
	squares = min(max(squares, size*p.Square(mean)), size*p.Square(1))
	return groupSums{size, size * mean, squares, max(size*mean*mean, squares-size*p.MaxSpread())}
}

// Only keeps some groups, in the order given. Combining those costs no time for the others.
func (e Means) Only(groups []int) Means {
	kept := Means{Reports: e.Reports, mechanism: e.mechanism}
	for _, group := range groups {
		kept.Sizes, kept.Sums = append(kept.Sizes, e.Sizes[group]), append(kept.Sums, e.Sums[group])
		kept.assumed = append(kept.assumed, e.assumed[group])
	}
	return kept
}

// Combine gives the total of sizeWeights[i]·Sizes[i] + sumWeights[i]·Sums[i] as an
// [Unbiased] with one count, so that [Unbiased.Add] can add it up over windows.
// Missing weights are zero.
func (e Means) Combine(sizeWeights, sumWeights []float64) Unbiased {
	u, m, n := NewUnbiased(1), e.mechanism, float64(e.Reports)
	onSizes, onSums := make([]float64, len(e.Sizes)), make([]float64, len(e.Sizes))
	for i := range e.Sizes {
		u.Counts[0] += entry(sizeWeights, i)*e.Sizes[i] + entry(sumWeights, i)*e.Sums[i]
		onSums[i] = entry(sumWeights, i) / 2
		onSizes[i] = entry(sizeWeights, i) + onSums[i]
		u.Step = max(u.Step, math.Abs(onSums[i])*m.piecewise.Step()+math.Abs(onSizes[i])/m.rates().Gap())
	}
	u.Reports, u.Variances[0] = e.Reports, m.sumNoise(n, e.assumed, onSizes, onSums)
	u.NullVariances[0] = u.Variances[0]
	if m.memoized != nil {
		u.Lasting[0] = math.Sqrt(m.memoized.first.sumNoise(n, e.assumed, onSizes, onSums))
	}
	return u
}

// InnerSpread estimates the sum of x(1−x) over a group's numbers x. With their mean, it gives their variance.
// It errs toward less of that by as much as [Means.Combine] errs toward more noise.
func (e Means) InnerSpread(group int) float64 {
	return (e.assumed[group].size - e.assumed[group].plainSquares) / 4
}

// Mean is a mean as a fraction of the range.
type Mean struct {
	// Unbiased may lie outside 0 to 1. In a private group it is a ratio of two unbiased figures.
	Unbiased float64
	// Estimate is Unbiased cut to the range, and Low and High are a 95% interval.
	// They are 0 and 1 if the reports cannot tell that the groups have any devices.
	Estimate, Low, High float64
}

var errNoWindows = errors.New("a mean needs at least one window")

// MeanOf pools the given groups over windows that have the same groups. With no
// groups given, it pools all. The interval is Fieller's, and covers the noise only.
func MeanOf(windows []Means, groups ...int) (Mean, error) {
	if len(windows) == 0 {
		return Mean{}, errNoWindows
	}
	pooled := func(sizeWeight, sumWeight float64) Unbiased {
		total := NewUnbiased(1)
		for _, w := range windows {
			sizes, sums := make([]float64, len(w.Sizes)), make([]float64, len(w.Sizes))
			for i := range sizes {
				if len(groups) == 0 || slices.Contains(groups, i) {
					sizes[i], sums[i] = sizeWeight, sumWeight
				}
			}
			total.Add(w.Combine(sizes, sums), nil)
		}
		return total
	}
	size := pooled(1, 0)
	mean := Mean{Unbiased: 0.5, High: 1}
	if size.Counts[0] > 0 {
		mean.Unbiased = pooled(0, 1).Counts[0] / size.Counts[0]
	}
	mean.Estimate = min(max(mean.Unbiased, 0), 1)
	if size.Counts[0] <= Z95*math.Sqrt(size.Variances[0]) {
		return mean, nil
	}
	// A candidate is in the interval if sum − candidate·size cannot be told from zero.
	plausible := func(candidate float64) bool {
		rest := pooled(-candidate, 1)
		return math.Abs(rest.Counts[0]) <= Z95*math.Sqrt(rest.Variances[0])+rest.Step/2
	}
	mean.Low, mean.High = lastPlausible(mean.Estimate, 0, plausible), lastPlausible(mean.Estimate, 1, plausible)
	return mean, nil
}

// lastPlausible bisects toward an end of the range, and rounds toward that end.
func lastPlausible(inside, end float64, plausible func(float64) bool) float64 {
	for range 30 {
		if middle := (inside + end) / 2; plausible(middle) {
			inside = middle
		} else {
			end = middle
		}
	}
	return end
}
