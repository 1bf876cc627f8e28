package analysis

import (
	"math"
	"slices"

	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

var summaryRanks = []float64{0.05, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99}

// placedCounts are a version's own buckets, which start at the cell first, and the place of each in the frame.
type placedCounts struct {
	*privacy.Unbiased
	first  int
	places []int
	slack  float64
}

type bucketCounts []placedCounts

// average gives the mean of weight(bucket) over the reports that hold a number. Weights are from 0 to 1.
func (counts bucketCounts) average(buckets int, weight func(bucket int) float64) ratio.Ratio {
	sums, slack := privacy.NewUnbiased(3), 0.0
	var part, rest, whole []term
	for _, c := range counts {
		part, rest, whole = part[:0], rest[:0], whole[:0]
		for i, place := range c.places {
			if cell := c.first + i; place < buckets {
				w := weight(place)
				part, rest, whole = append(part, term{cell, w}), append(rest, term{cell, 1 - w}), append(whole, term{cell, 1})
			}
		}
		sums.Add(combine(*c.Unbiased, [][]term{part, rest, whole}), nil)
		slack = addSteps(slack, c.slack, *c.Unbiased)
	}
	return ratioAt(sums, 0, slack)
}

// ratioAt reads three counts in a row as a part, the rest and their whole.
func ratioAt(sums privacy.Unbiased, first int, slack float64) ratio.Ratio {
	return ratio.Ratio{
		Part: sums.Counts[first], Whole: sums.Counts[first+2], Slack: slack,
		PartVariance: sums.Variances[first], RestVariance: sums.Variances[first+1], WholeVariance: sums.Variances[first+2],
	}
}

// below gives the share of the numbers that lie below each edge.
func (counts bucketCounts) below(edges bucketEdges) []ratio.Ratio {
	sums, window, slack := privacy.NewUnbiased(3*len(edges)), privacy.NewUnbiased(3*len(edges)), 0.0
	for _, c := range counts {
		c.splitAtEdges(&window, len(edges))
		sums.Add(window, nil)
		slack = addSteps(slack, c.slack, *c.Unbiased)
	}
	below := make([]ratio.Ratio, len(edges))
	for edge := range below {
		below[edge] = ratioAt(sums, 3*edge, slack)
	}
	return below
}

// splitAtEdges stores three counts for each edge: the numbers below it, the rest, and all of them.
// Places rise with the buckets, so one pass from each end does it.
func (c placedCounts) splitAtEdges(out *privacy.Unbiased, edges int) {
	buckets, _ := slices.BinarySearch(c.places, edges+1) // The catch-all holds no numbers.
	var part, rest runningSum
	for edge, next := 0, 0; edge < edges; edge++ {
		for ; next < buckets && c.places[next] <= edge; next++ {
			part.add(c.Unbiased, term{c.first + next, 1})
		}
		part.store(out, 3*edge)
	}
	next := buckets - 1
	for edge := edges - 1; edge >= 0; edge-- {
		for ; next >= 0 && c.places[next] > edge; next-- {
			rest.add(c.Unbiased, term{c.first + next, 1})
		}
		rest.store(out, 3*edge+1)
	}
	whole := rest
	for ; next >= 0; next-- {
		whole.add(c.Unbiased, term{c.first + next, 1})
	}
	for edge := range edges {
		whole.store(out, 3*edge+2)
	}
}

// summary works from unbiased counts alone. Counts that are kept from being negative put mass in
// every empty bucket, and far buckets then outweigh the real numbers. It is nil if no report seems
// to hold a number.
func (counts bucketCounts) summary(edges bucketEdges) *histogram.Summary {
	below := counts.below(edges)
	if below[0].Whole <= 0 {
		return nil
	}
	d := newDistribution(edges, below)
	s := &histogram.Summary{Mean: d.openEnds(counts.mean(edges))}
	for _, rank := range summaryRanks {
		s.Quantiles = append(s.Quantiles, histogram.Quantile{Rank: rank, Statistic: d.quantile(rank)})
	}
	return s
}

// bucketEdges bound the buckets. Bucket i lies between edges i-1 and i, and the first and last
// bucket are taken to hold only their one edge.
type bucketEdges []float64

func (e bucketEdges) lower(bucket int) float64 { return e[max(bucket-1, 0)] }
func (e bucketEdges) upper(bucket int) float64 { return e[min(bucket, len(e)-1)] }

// typical is the number that stands for a bucket in a mean. Among buckets of equal width it is the
// middle. Where they widen steadily, middles overstate the mean of any smooth distribution, by 8%
// if widths double. The trapezoid rule on a logarithmic scale gives the point that does not.
func (e bucketEdges) typical(bucket int) float64 {
	width := func(bucket int) float64 { return e.upper(bucket)/2 - e.lower(bucket)/2 }
	share := 0.5
	if bucket > 1 && bucket < len(e)-1 {
		if growth := min(width(bucket)/width(bucket-1), width(bucket+1)/width(bucket), 1e6); growth > 1.001 {
			share = (growth*math.Log(growth)/(growth-1) - 1) / (growth - 1)
		}
	}
	return between(e.lower(bucket), e.upper(bucket), share)
}

// fraction scales the number that stands for each bucket, so that the edges run from 0 to 1.
func (e bucketEdges) fraction(number func(bucket int) float64) func(bucket int) float64 {
	first, last := e[0], e[len(e)-1]
	return func(bucket int) float64 { return (number(bucket)/2 - first/2) / (last/2 - first/2) }
}

// between is the point at a share of the way from one number to another. It cannot overflow.
func between(from, to, share float64) float64 {
	return ratio.Clamp((1-share)*from+share*to, from, to)
}

// mean takes its low end from numbers at their buckets' lower edges, and its high end from the upper.
func (counts bucketCounts) mean(edges bucketEdges) histogram.Statistic {
	first, last := edges[0], edges[len(edges)-1]
	at := func(edge func(bucket int) float64) ratio.Ratio {
		return counts.average(len(edges)+1, edges.fraction(edge))
	}
	lower, upper := at(edges.lower), at(edges.upper)
	low, _ := lower.Interval()
	_, high := upper.Interval()
	estimate := ratio.Clamp(at(edges.typical).Part/lower.Whole, 0, 1)
	low, high = min(low, estimate), max(high, estimate)
	return histogram.Statistic{
		Estimate: between(first, last, estimate), Low: between(first, last, low), High: between(first, last, high),
		Coarse: (upper.Part-lower.Part)/lower.Whole >= (high-low)/2,
	}
}
