package analysis

import (
	"maps"
	"math"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/streams/histogram"
)

// measured is one side's figure, in the metric's own unit.
type measured struct {
	histogram.Statistic
	// lower and upper give the two ends of the interval before they are cut to the possible range.
	// Their centres differ where buckets leave the figure uncertain even without noise.
	lower, upper bound
	// from and to are the possible range.
	from, to float64
	size     float64
	unknown  bool
	// ratio is what a share or a mean was read from.
	ratio ratio.Ratio
}

// bound is one end of an interval: an unbiased figure, and the margin on that side of it.
type bound struct{ centre, margin float64 }

// measure estimates the side's figure, with an interval of z standard deviations.
func (s *side) measure(asked figure, z float64, sampled bool) (err error) {
	sources, groups := s.sources, s.places(s.private)
	if len(sources) == 0 {
		// The public group is empty. Reading the others still checks the question.
		sources, groups = within(s.all, everyGroup), nil
	}
	repeats := 0.0
	if sampled {
		repeats = repeatsOf(sources)
	}
	// widen takes the mean of x(1−x) over the devices' figures x. It is zero for a share, and
	// says how much less a mean varies between samples than a share of the same size would.
	widen := func(r ratio.Ratio, inner float64) ratio.Ratio {
		spread := 1.0
		if share := r.Part / r.Whole; share > 0 && share < 1 {
			spread = ratio.Clamp(1-inner/(share*(1-share)), 0, 1)
		}
		r.Z, r.Sampling = z, spread*repeats*max(r.Whole, 0)
		return r
	}
	switch {
	case asked.statistic == statisticShare:
		if s.rate, err = readShare(s.frame, sources, asked.values); err != nil {
			return err
		}
		var r ratio.Ratio
		if groups != nil {
			r = widen(s.rate(groups...), 0)
		}
		s.measured = measureRatio(0, 1, r, r, r)
	case s.header.Type == config.TypeMean:
		windows, err := readMeans(s.frame, sources)
		if err != nil {
			return err
		}
		s.rate = windows.ratio
		r := widen(s.rate(groups...), windows.innerSpread(groups))
		s.measured = measureRatio(sources[0].Min, sources[0].Max, r, r, r)
	default:
		cells, err := readCells(s.frame, sources)
		if err != nil {
			return err
		}
		edges := bucketEdges(s.frame.edges)
		s.measured = measureNumber(cells(groups...), edges, asked, widen)
		if asked.statistic == statisticMean {
			s.rate = func(groups ...int) ratio.Ratio {
				return cells(groups...).average(len(edges)+1, edges.fraction(edges.typical))
			}
		}
	}
	return nil
}

// repeatsOf is how many times more the sources' reports vary between samples than as many separate
// devices would. Reports carry no id, so it takes the worst case: the same devices in every window.
func repeatsOf(sources []*source) float64 {
	inWindow := map[int64]float64{}
	for _, s := range sources {
		for _, p := range s.parts {
			inWindow[p.start] += float64(p.Reports)
		}
	}
	var deviations float64
	for _, start := range slices.Sorted(maps.Keys(inWindow)) {
		deviations += math.Sqrt(inWindow[start])
	}
	return deviations * deviations / float64(reportsOf(sources))
}

// innerSpread is the mean of x(1−x) over the numbers x of some groups.
func (windows meanWindows) innerSpread(groups []int) float64 {
	var inner, size float64
	for _, w := range windows {
		for _, own := range w.members.of(groups...) {
			inner, size = inner+w.InnerSpread(own), size+w.Sizes[own]
		}
	}
	return inner / max(size, 1)
}

// measureRatio reads a figure between from and to, given its best guess and the least and the most that it can be.
func measureRatio(from, to float64, best, least, most ratio.Ratio) measured {
	m := measured{from: from, to: to, size: best.Whole, ratio: best, unknown: !best.Known()}
	if m.unknown {
		m.Statistic = histogram.Statistic{Estimate: between(from, to, 0.5), Low: from, High: to, Coarse: true}
		m.lower.centre, m.upper.centre = from, to
		return m
	}
	below, _ := least.Margins()
	_, above := most.Margins()
	low, high := least.Part/least.Whole, most.Part/most.Whole
	m.lower, m.upper = bound{from + low*(to-from), below * (to - from)}, bound{from + high*(to-from), above * (to - from)}
	m.Estimate = between(from, to, best.Part/best.Whole)
	m.Low, m.High = min(between(from, to, low-below), m.Estimate), max(between(from, to, high+above), m.Estimate)
	m.Coarse = high-low > below+above
	return m
}

func measureNumber(counts bucketCounts, edges bucketEdges, asked figure, widen func(ratio.Ratio, float64) ratio.Ratio) measured {
	mean := func(edge func(bucket int) float64) ratio.Ratio {
		x := edges.fraction(edge)
		inner := counts.average(len(edges)+1, func(bucket int) float64 { return x(bucket) * (1 - x(bucket)) })
		return widen(counts.average(len(edges)+1, x), inner.Part/max(inner.Whole, 1))
	}
	m := measureRatio(edges[0], edges[len(edges)-1], mean(edges.typical), mean(edges.lower), mean(edges.upper))
	if m.unknown {
		m.AtLeast, m.AtMost = true, true
		return m
	}
	below := counts.below(edges)
	for i := range below {
		below[i] = widen(below[i], 0)
	}
	d := newDistribution(edges, below)
	if asked.statistic == statisticMean {
		m.Statistic = d.openEnds(m.Statistic)
		return m
	}
	m.Statistic = d.quantile(asked.rank)
	m.lower, m.upper = bound{centre: m.Low}, bound{centre: m.High}
	return m
}

// correlationWith is the correlation between the noise of two private groups, which comes from the
// same reports. It follows from how the variance of both together differs from the sum of their own.
func (s *side) correlationWith(other *side) float64 {
	mine, theirs := s.places(s.private), s.places(other.private)
	if s.rate == nil || s.unknown || other.unknown || theirs == nil || slices.Equal(mine, theirs) {
		return 0
	}
	share := ratio.Clamp((s.ratio.Part/s.ratio.Whole+other.ratio.Part/other.ratio.Whole)/2, 0, 1)
	a, b := s.rate(mine...).Variance(share), s.rate(theirs...).Variance(share)
	covariance := (s.rate(slices.Concat(mine, theirs)...).Variance(share) - a - b) / 2
	// The groups are sampled independently, which weakens the correlation.
	a, b = a+share*(1-share)*s.ratio.Sampling, b+share*(1-share)*other.ratio.Sampling
	if a*b == 0 {
		return 0
	}
	return ratio.Clamp(covariance/math.Sqrt(a*b), -1, 1)
}

// joinMargins is the margin of a difference, from the margins of its two terms. This is the method
// of variance estimates recovery (Zou and Donner, 2008), which keeps the asymmetry of each interval.
func joinMargins(a, b, correlation float64) float64 {
	return math.Hypot(a-correlation*b, b*math.Sqrt(1-correlation*correlation))
}

// excess gives an interval for b − factor·a. The factor must not be negative.
func excess(a, b measured, factor, correlation float64) (low, high float64) {
	low = b.lower.centre - factor*a.upper.centre - joinMargins(b.lower.margin, factor*a.upper.margin, correlation)
	high = b.upper.centre - factor*a.lower.centre + joinMargins(b.upper.margin, factor*a.lower.margin, correlation)
	return low, high
}

// joined gives a difference or a ratio the marks that follow from those of its two sides.
func joined(a, b measured, estimate, low, high float64) histogram.Statistic {
	return histogram.Statistic{
		Estimate: estimate, Low: min(low, estimate), High: max(high, estimate),
		AtLeast: b.AtLeast || a.AtMost, AtMost: b.AtMost || a.AtLeast, Coarse: a.Coarse || b.Coarse,
	}
}

// difference is b minus a.
func difference(a, b measured, correlation float64) histogram.Statistic {
	low, high := excess(a, b, 1, correlation)
	least, most := b.from-a.to, b.to-a.from
	return joined(a, b, b.Estimate-a.Estimate, ratio.Clamp(low, least, most), ratio.Clamp(high, least, most))
}

// quotient is b divided by a. Its interval holds each factor for which b − factor·a could be zero.
func quotient(a, b measured, correlation float64) *histogram.Statistic {
	if a.from < 0 || b.from < 0 || b.unknown || a.lower.centre <= a.lower.margin {
		return nil
	}
	// No larger factor is plausible, whatever the correlation.
	most := max(0, b.upper.centre+b.upper.margin) / (a.lower.centre - a.lower.margin)
	low := ratio.Bisect(most, 0, func(factor float64) bool {
		low, _ := excess(a, b, factor, correlation)
		return low <= 0
	})
	high := ratio.Bisect(0, most, func(factor float64) bool {
		_, high := excess(a, b, factor, correlation)
		return high >= 0
	})
	s := joined(a, b, b.Estimate/a.Estimate, low, high)
	return &s
}
