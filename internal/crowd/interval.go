package crowd

import (
	"math"
	"sort"
)

// tail is the chance that a 95% interval may miss on each side.
const tail = 0.025

// Luck is how much further down the interval of [Rule.Estimate] must reach, because only the
// crowds that survive are seen. It is zero well above the floor. The upper end needs no such
// allowance, since survival makes a large drop less likely.
func (r *Rule) Luck(forwarded int64, rate float64) float64 {
	if r.Clears(forwarded, rate) {
		return 0
	}
	size, margin := r.Estimate(forwarded, rate)
	// The chance rises with the size, so this finds the smallest size that explains what was seen.
	lowest := forwarded + int64(sort.Search(int(size)-int(forwarded), func(dropped int) bool {
		return r.chanceOfAtLeast(forwarded, forwarded+int64(dropped), rate) > tail
	}))
	return max(0, size-margin-float64(lowest))
}

// chanceOfAtLeast is the chance that a crowd which survives has at least so many reports forwarded.
func (r *Rule) chanceOfAtLeast(forwarded, size int64, rate float64) float64 {
	if rate == 1 {
		return r.weightUpTo(size-forwarded) / r.weightUpTo(size-r.Floor)
	}
	// The binomial chances may be too small for a float64, so each is relative to that of the likeliest sample.
	likeliest := max(int64(float64(size)*rate), r.Floor)
	peak := logBinomial(likeliest, size, rate)
	var enough, surviving float64
	for sampled := r.Floor; sampled <= size; sampled++ {
		chance := math.Exp(logBinomial(sampled, size, rate) - peak)
		if sampled > likeliest && chance < 1e-30 {
			break
		}
		enough += chance * r.weightUpTo(sampled-forwarded)
		surviving += chance * r.weightUpTo(sampled-r.Floor)
	}
	return enough / surviving
}

// weightUpTo is the weight of dropping at most so many reports.
func (r *Rule) weightUpTo(drop int64) float64 {
	if drop < 0 {
		return 0
	}
	return float64(r.cumulative[min(drop, r.MostDropped())])
}

// logBinomial is the logarithm of the chance of sampling k of n, without the terms that do not depend on k.
func logBinomial(k, n int64, rate float64) float64 {
	taken, _ := math.Lgamma(float64(k + 1))
	left, _ := math.Lgamma(float64(n - k + 1))
	return float64(k)*math.Log(rate/(1-rate)) - taken - left
}
