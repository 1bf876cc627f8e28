package analysis

import (
	"math"
	"slices"

	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/streams/histogram"
)

// occupiedDeviations is how far above zero the count of a tail of the buckets must be for the tail
// to count as holding numbers. It is above the usual 1.96 because every edge is tested.
const occupiedDeviations = 3

// distribution is the distribution function of a number, at the edges of its buckets.
type distribution struct {
	edges bucketEdges
	// below is the unbiased share of numbers below each edge, and fitted the same made monotone.
	below  []ratio.Ratio
	fitted []float64
	// The buckets before firstOccupied cannot be told from empty, nor can those after lastOccupied.
	firstOccupied, lastOccupied int
}

func newDistribution(edges bucketEdges, below []ratio.Ratio) distribution {
	d := distribution{edges: edges, below: below, fitted: fitMonotone(below), firstOccupied: len(edges)}
	for edge, f := range below {
		if f.Part > occupiedDeviations*math.Sqrt(f.PartVariance)+f.Slack {
			d.firstOccupied = min(d.firstOccupied, edge)
		}
		if f.Whole-f.Part > occupiedDeviations*math.Sqrt(f.RestVariance)+f.Slack {
			d.lastOccupied = edge + 1
		}
	}
	return d
}

// openEnds marks a mean that numbers beyond the edges may move. No count can be proved to be zero,
// so only numbers that were seen there leave it open.
func (d distribution) openEnds(mean histogram.Statistic) histogram.Statistic {
	mean.AtMost, mean.AtLeast = d.firstOccupied == 0, d.lastOccupied == len(d.edges)
	mean.Coarse = mean.Coarse || mean.AtMost || mean.AtLeast
	return mean
}

// fitMonotone gives the rising sequence from 0 to 1 that is nearest to the unbiased shares. This is
// isotonic regression, weighted by precision.
func fitMonotone(below []ratio.Ratio) []float64 {
	type pool struct {
		share, weight float64
		edges         int
	}
	var pools []pool
	for _, f := range below {
		share := f.Part / f.Whole
		next := pool{share, 1 / (1 + f.Variance(ratio.Clamp(share, 0, 1))), 1}
		for len(pools) > 0 && pools[len(pools)-1].share > next.share {
			last := pools[len(pools)-1]
			weight := last.weight + next.weight
			next = pool{(last.share*last.weight + next.share*next.weight) / weight, weight, last.edges + next.edges}
			pools = pools[:len(pools)-1]
		}
		pools = append(pools, next)
	}
	var fitted []float64
	for _, p := range pools {
		fitted = append(fitted, slices.Repeat([]float64{ratio.Clamp(p.share, 0, 1)}, p.edges)...)
	}
	return fitted
}

// quantile reads its estimate from the fitted distribution. For its interval it rules buckets out
// from each end and stops at the first that it cannot, so the many tests share one error rate.
func (d distribution) quantile(rank float64) histogram.Statistic {
	edges := d.edges
	bucket, _ := slices.BinarySearch(d.fitted, rank)
	lowest, highest := 0, len(edges)
	for ; lowest < bucket; lowest++ {
		if _, high := d.below[lowest].Interval(); high >= rank {
			break
		}
	}
	for ; highest > bucket; highest-- {
		if low, _ := d.below[highest-1].Interval(); low <= rank {
			break
		}
	}
	s := histogram.Statistic{Low: edges.lower(lowest), High: edges.upper(highest), AtMost: lowest == 0, AtLeast: highest == len(edges), Coarse: true}
	// In an empty tail, noise alone decides where the fitted distribution reaches the rank. The
	// estimate then stays as near to the numbers that were seen as the interval allows.
	seen := d.firstOccupied <= d.lastOccupied
	switch {
	case seen && bucket > d.lastOccupied:
		s.Estimate = max(edges.upper(d.lastOccupied), s.Low)
	case seen && bucket < d.firstOccupied:
		s.Estimate = min(edges.lower(d.firstOccupied), s.High)
	case bucket == 0 || bucket == len(edges):
		s.Estimate = edges.lower(bucket)
	default:
		within := (rank - d.fitted[bucket-1]) / (d.fitted[bucket] - d.fitted[bucket-1])
		s.Estimate, s.Coarse = between(edges.lower(bucket), edges.upper(bucket), within), lowest == highest
	}
	return s
}
