package privacy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// MaxSetFlags is the most flags that a set may list.
	MaxSetFlags = 1000
	// maxGroupedFlags is the most flags of a set, counted over all its private groups.
	maxGroupedFlags = 10_000
	// maxRun fills three bytes, and is the best run at MaxEpsilon.
	maxRun = 24
	// minSampled is how many reports must be expected to sample each flag before
	// it is estimated from those alone. The chance that a flag has none, which
	// would bias its estimate, is then below e^-40.
	minSampled = 40
)

// SetItem is the item of a device on which the flags with these indexes are
// on. Their order and repeats do not matter.
func SetItem(indexes ...int) Item {
	var bitmap []byte
	for _, i := range indexes {
		if i < 0 || i > MaxSetFlags {
			i = MaxSetFlags // in no set, so Randomize refuses it
		}
		bitmap = append(bitmap, make([]byte, max(0, i/8+1-len(bitmap)))...)
		bitmap[i/8] |= 1 << (i % 8)
	}
	return Item{flags: string(bitmap)}
}

// IsSet reports whether the mechanism takes a [SetItem], and estimates how many
// devices hold each of Values flags.
func (p Params) IsSet() bool { return p.Mechanism == flags || p.Mechanism == privset || p.Padding != 0 }

// flagCount is the number of flags in the set, not counting groups.
func (p Params) flagCount() int { return p.Values / max(p.Groups, 1) }

// paddedSize is the number of items that a device of privset holds. With private
// groups, one more item says which group it is in.
func (p Params) paddedSize() int { return p.Padding + min(p.Groups, 1) }

// maxSubset leaves enough subsets that miss the padded set for a device to find one quickly.
func (p Params) maxSubset() int { return (p.Values + p.Groups) / p.paddedSize() }

func (p Params) checkSet() error {
	switch {
	case p.Groups < 0 || p.Groups > 0 && (p.Values%p.Groups != 0 || p.Values > maxGroupedFlags):
		return fmt.Errorf("a set with %d groups and %d flags in all is out of range: give every group the same flags, and keep to %d in all", p.Groups, p.Values, maxGroupedFlags)
	case p.Groups > 0 && p.Mechanism != privset:
		return fmt.Errorf("%s cannot count a set by private groups: choose auto", p.Mechanism)
	case p.flagCount() < 1 || p.flagCount() > MaxSetFlags:
		return fmt.Errorf("a set of %d flags is out of range: list 1 to %d", p.flagCount(), MaxSetFlags)
	case slices.Contains(longitudinal, p.Mechanism):
		// Each report would sample another flag, so one set would spend ε∞ many times.
		return fmt.Errorf("%s is longitudinal for single values only: choose auto", p.Mechanism)
	case p.sketched():
		return fmt.Errorf("%s is a sketch, which a set has no use for: choose auto", p.Mechanism)
	case p.Padding < 0 || p.Padding > p.flagCount() || p.Padding == 0 && p.Mechanism == privset:
		return fmt.Errorf("padding is %d: it must be from 1 to %d", p.Padding, p.flagCount())
	}
	return nil
}

// padding is the size to which a device pads its set, or zero if it does not.
func (spec Spec) padding() (int, error) {
	listed := spec.Values / max(spec.Groups, 1)
	switch {
	case !spec.Set && spec.Mechanism != flags && spec.Mechanism != privset && spec.MaxFlags == 0:
		return 0, nil
	case listed < 1:
		return 0, errors.New("a set needs flags: list them")
	case spec.MaxFlags < 0 || spec.MaxFlags > listed:
		return 0, fmt.Errorf("max_flags is %d: it must be from 1 to %d", spec.MaxFlags, listed)
	case spec.Mechanism == flags:
		return 0, nil
	}
	return cmp.Or(spec.MaxFlags, listed), nil
}

// bestForSet takes the design with the least variance in its worst case. The
// reports of privset are longer, so it must also be clearly better for rare flags.
func bestForSet(p Params, memoize bool) Params {
	best := bestForDictionary(p, memoize)
	if sampled := withRun(p); build(sampled).meanVariance()*1.01 < build(best).meanVariance() {
		best = sampled
	}
	subset, other, gain := build(withOverlap(p)), build(best), 1.05
	if memoize {
		gain = memoizedSubsetGain
	}
	if subset.meanVariance() < other.meanVariance() && subset.NullVariance(1)*gain < other.NullVariance(1) {
		return subset.params
	}
	return best
}

// withOverlap sets up privset. The subset grows while that cuts a rare flag's variance
// by a thousandth.
func withOverlap(p Params) Params {
	p.Mechanism, p.Subset = privset, 1
	for p.Subset < p.maxSubset() {
		next := p
		next.Subset++
		if build(next).NullVariance(1)*1.001 > build(p).NullVariance(1) {
			break
		}
		p = next
	}
	return p
}

func withRun(p Params) Params {
	best := Params{Mechanism: flags, Epsilon: p.Epsilon, Values: p.Values, Run: 1}
	for next := best; next.Run <= min(p.Values, maxRun); next.Run++ {
		if build(next).meanVariance() < build(best).meanVariance() {
			best = next
		}
	}
	return best
}

func (p Params) setInput(item Item) (input, error) {
	var held []int
	for i := range 8 * len(item.flags) {
		if item.flags[i/8]>>(i%8)&1 == 1 {
			held = append(held, i)
		}
	}
	k := p.flagCount()
	if item.Index < 0 || item.Index >= max(p.Groups, 1) || item.Text != "" || len(held) > 0 && held[len(held)-1] >= k {
		return input{}, fmt.Errorf("the value is not a set of these %d flags", k)
	}
	return input{index: item.Index, flags: held}, nil
}

// privSetItems numbers a device's flags within its group, keeps a random Padding of them
// if there are more, and adds the item of the group itself.
func (p Params) privSetItems(rng *rand.Rand, in input) []int {
	items := make([]int, len(in.flags), len(in.flags)+1)
	for i, flag := range in.flags {
		items[i] = in.index*p.flagCount() + flag
	}
	if len(items) > p.Padding {
		rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
		items = items[:p.Padding]
	}
	if p.Groups > 0 {
		items = append(items, p.Values+in.index)
	}
	return items
}

// FlagCovariance is the covariance of two counts of a set with private groups, in one
// window, given how many devices hold both items, exactly one, and neither. A rate in
// a group needs it for the flag and the group's size.
func (m *Mechanism) FlagCovariance(both, one, neither float64) float64 {
	r := m.rates()
	return (both*(r.OwnPair-r.Own*r.Own) + one*(r.OwnPair-r.Own*r.Other) + neither*(r.OtherPair-r.Other*r.Other)) / (r.Gap() * r.Gap())
}

// usesSample reports whether n reports are enough for [oracle.Flags.EstimateFromSample].
func (m *Mechanism) usesSample(n float64) bool {
	return m.flags != nil && m.flags.SampledShare() < 1 && n*m.flags.SampledShare() >= minSampled
}

// maxVarianceNear bounds a variance, which peaks at a share of one half, over the
// interval around an estimated share. The variance at the estimate itself would
// make intervals too narrow near 0 and 1.
func maxVarianceNear(share float64, variance func(share float64) float64) float64 {
	nearest := 0.5
	for range 3 {
		nearest = min(max(min(share, 1-share)+Z95*math.Sqrt(variance(nearest)), 0), 0.5)
	}
	return variance(nearest)
}

// estimateSet gives a count for each flag of each group, and then the size of each
// group. It leaves out covariances, since flags overlap and are never added up.
func (m *Mechanism) estimateSet(counters []int64, reports int64) Unbiased {
	u, n, rates := NewUnbiased(m.params.Values+m.params.Groups), float64(reports), m.rates()
	u.Reports, u.Step = reports, 1/rates.Gap()
	if m.usesSample(n) {
		u.Step *= 2
		for i := range u.Counts {
			share, variance := m.flags.EstimateFromSample(counters, i, n)
			u.Counts[i], u.Variances[i] = share*n, maxVarianceNear(share, variance)*n*n
		}
		copy(u.NullVariances, u.Variances)
	} else {
		support := m.channel.(decoder).Decode(counters)
		u.PerHolder = max(0, rates.Variance(1, 1)-rates.Variance(0, 1))
		for i := range u.Counts {
			u.Counts[i] = (support(i) - n*rates.Other) / rates.Gap()
			u.Variances[i] = rates.Variance(min(max(u.Counts[i], 0), n), n)
			u.NullVariances[i] = rates.Variance(0, n)
		}
	}
	if m.Longitudinal() {
		for i, count := range u.Counts {
			u.Lasting[i] = math.Sqrt(min(u.Variances[i], m.permanent.Variance(min(max(count, 0), n), n)))
		}
	}
	return u
}

// decoder is any channel but a sketch.
type decoder interface {
	Decode(counters []int64) func(value int) float64
}
