// Package crowd is the mathematics of PROCHLO's encode, shuffle, analyze (Bittau et al.,
// SOSP 2017), without I/O.
//
// On a device, an [Encoder] picks the values to send, and a [Scheme] gives each a secret share and
// a crowd id. The first shuffler applies a [Blinder] to the ids, the second reads them with its
// [Unmasker] and thins each crowd by a [Rule], and an [Analyzer] opens what is left.
package crowd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sort"

	"github.com/hushgram/hushgram/privacy"
)

// Limits of a rule.
const (
	MinDelta    = 1e-12
	MaxMeanDrop = 100_000
)

// HonestSenders is what a rule's guarantee assumes, and is printed wherever its δ is. The shufflers
// cannot tell a forged report from a true one. So the drop may fall on forged reports alone, and leave
// the true ones uncovered without the collector knowing.
const HonestSenders = "honest, distinct senders (nobody forges reports with the device token)"

// topWeight keeps every weight exact in a float64, and their sum within a uint64.
const topWeight = 1 << 45

// Rule drops a random number of reports from a crowd, and forwards the rest if enough remain.
type Rule struct {
	// Floor is the fewest reports that a crowd is forwarded with.
	Floor int64
	// MeanDrop, added to what was forwarded, estimates a crowd's size.
	MeanDrop int64

	// cumulative[d] is the weight of dropping at most d. Integers make the draw exact.
	cumulative []uint64
	margin     float64
}

// NewRule calibrates the truncated geometric drop: k+X reports go, where X in -k..k has weight
// e^(-ε|X|). The forwarded counts of all crowds are then (ε, δ)-private for adding or removing
// one report. The noise is that of Desfontaines, Voss, Gipson and Mandayam, "Differentially
// private partition selection", shifted so that it never adds.
func NewRule(epsilon, delta float64, floor int) (*Rule, error) {
	if err := privacy.CheckEpsilon("ε", epsilon); err != nil {
		return nil, err
	}
	if !(delta >= MinDelta && delta < 1) {
		return nil, fmt.Errorf("δ is %v; a crowd needs one from %v to below 1, such as 1e-6", delta, MinDelta)
	}
	// Rounding up keeps neighbouring weights within e^ε, so only the two ends cost any δ.
	decay := math.Exp(-epsilon) * (1 + 1e-15)
	side, total := []uint64{topWeight}, uint64(topWeight)
	for last := float64(topWeight); last > delta*(1-1e-15)*float64(total); {
		if len(side) > MaxMeanDrop {
			return nil, fmt.Errorf("ε = %v at δ = %v would drop more than %d reports of every value; raise ε", epsilon, delta, MaxMeanDrop)
		}
		last = math.Ceil(last * decay)
		side, total = append(side, uint64(last)), total+2*uint64(last)
	}
	k := len(side) - 1
	return newRule(floor, k, 2*k, func(drop int) uint64 { return side[max(drop-k, k-drop)] }), nil
}

// ChangeCost turns the ε or δ of adding or removing one report into that of changing a device's
// value. Each of its reports then leaves one crowd and joins another. Zero fragments means one report.
func ChangeCost(perReport float64, fragments int) float64 {
	return 2 * float64(max(fragments, 1)) * perReport
}

// PaperRule is PROCHLO's own, for comparison: a rounded normal drop with mean 10 and deviation 2,
// then a floor of 20. Its δ at ε = 2.25 is 1.04e-6.
func PaperRule() *Rule {
	const mean, deviation, floor = 10, 2, 20
	atMost := func(drop int) uint64 {
		if drop < 0 {
			return 0
		}
		return uint64(topWeight * math.Erfc((mean-0.5-float64(drop))/(deviation*math.Sqrt2)) / 2)
	}
	return newRule(floor, mean, mean+8*deviation, func(drop int) uint64 { return atMost(drop) - atMost(drop-1) })
}

func newRule(floor, mean, most int, weight func(drop int) uint64) *Rule {
	rule := &Rule{Floor: int64(max(floor, 1)), MeanDrop: int64(mean), cumulative: make([]uint64, most+1)}
	var sum uint64
	for drop := range rule.cumulative {
		sum += weight(drop)
		rule.cumulative[drop] = sum
	}
	rule.margin = rule.dropMargin()
	return rule
}

// MostDropped is the most reports that a crowd can lose.
func (r *Rule) MostDropped() int64 { return int64(len(r.cumulative) - 1) }

func (r *Rule) total() uint64 { return r.cumulative[len(r.cumulative)-1] }

// Forward draws how many reports of a crowd go on: none, or at least the floor.
func (r *Rule) Forward(random *rand.Rand, size int64) int64 {
	draw := random.Uint64N(r.total())
	left := size - int64(sort.Search(len(r.cumulative), func(drop int) bool { return r.cumulative[drop] > draw }))
	if left < r.Floor {
		return 0
	}
	return left
}

// z95 is half the width of a normal 95% interval, in standard deviations.
const z95 = 1.96

// dropMargin is the distance from the mean that a drop exceeds in at most 5% of crowds. It is at least 1.96
// deviations, so that the margins of several releases can be added in quadrature.
func (r *Rule) dropMargin() float64 {
	var reach, variance float64
	var before uint64
	for drop, upTo := range r.cumulative {
		gap := float64(r.MeanDrop - int64(drop))
		variance += gap * gap * float64(upTo-before) / float64(r.total())
		if float64(upTo) > tail*float64(r.total()) {
			reach = max(reach, gap)
		}
		before = upTo
	}
	return max(reach, z95*math.Sqrt(variance))
}

// Estimate gives the size of a forwarded crowd before sampling at a rate, and its 95% margin.
// Near the floor it is too high, because the crowds that lost more are not seen: see [Rule.Luck].
func (r *Rule) Estimate(forwarded int64, rate float64) (size, margin float64) {
	sampled := float64(forwarded + r.MeanDrop)
	if rate == 1 {
		return sampled, r.margin
	}
	// As in Wilson's interval, the sampling's variance is that at the upper end, since a small sample
	// understates it. Half a report more allows for counts being whole numbers.
	shift := z95 * z95 * (1 - rate) / 2
	return sampled / rate, (0.5 + shift + math.Sqrt(shift*shift+2*shift*sampled+r.margin*r.margin)) / rate
}

// Clears reports whether a forwarded crowd was too large for any drop, or with near certainty for
// the sampling, to have taken it below the floor. Only then is [Rule.Estimate] unbiased.
func (r *Rule) Clears(forwarded int64, rate float64) bool {
	const deviations = 4
	sampling := deviations * math.Sqrt(float64(forwarded)*(1-rate))
	return float64(forwarded)-sampling >= float64(r.Floor+r.MostDropped())
}

// Unseen is the upper end of the 95% interval for a crowd that was not forwarded.
func (r *Rule) Unseen(rate float64) float64 {
	size, margin := r.Estimate(r.Floor-1, rate)
	return size + margin
}
