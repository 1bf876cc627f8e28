package privacy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hushgram/hushgram/privacy/internal/oracle"
)

const (
	// MaxSetFlags is the most flags that a set may list.
	MaxSetFlags = 1000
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
func (p Params) IsSet() bool { return p.Mechanism == flags || p.Padding != 0 }

func (p Params) checkSet() error {
	switch {
	case p.Values < 1 || p.Values > MaxSetFlags:
		return fmt.Errorf("a set of %d flags is out of range: list 1 to %d", p.Values, MaxSetFlags)
	case p.EpsilonInf != 0 || slices.Contains(longitudinal, p.Mechanism):
		// Each report samples other flags, so one set would spend ε∞ many times.
		return errors.New("a set cannot be longitudinal: remove epsilon_inf and choose auto, or declare a boolean metric for each flag")
	case p.sketched():
		return fmt.Errorf("%s is a sketch, which a set has no use for: choose auto", p.Mechanism)
	case p.Padding < 0 || p.Padding > p.Values:
		return fmt.Errorf("padding is %d: it must be from 1 to %d", p.Padding, p.Values)
	}
	return nil
}

// padding is the size to which a device pads its set, or zero if it does not.
func (spec Spec) padding() (int, error) {
	switch {
	case !spec.Set && spec.Mechanism != flags && spec.MaxFlags == 0:
		return 0, nil
	case spec.Values < 1:
		return 0, errors.New("a set needs flags: list them")
	case spec.MaxFlags < 0 || spec.MaxFlags > spec.Values:
		return 0, fmt.Errorf("max_flags is %d: it must be from 1 to %d", spec.MaxFlags, spec.Values)
	case spec.Mechanism == flags:
		return 0, nil
	}
	return cmp.Or(spec.MaxFlags, spec.Values), nil
}

// bestForSet takes the design with the smaller variance in its worst case.
func bestForSet(p Params) Params {
	padded, sampled := bestForDictionary(p), withRun(p)
	if build(sampled).meanVariance()*1.01 < build(padded).meanVariance() {
		return sampled
	}
	return padded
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

func (m *Mechanism) randomizeSet(rng *Rand, item Item) ([]byte, error) {
	var held []int
	for i := range 8 * len(item.flags) {
		if item.flags[i/8]>>(i%8)&1 == 1 {
			held = append(held, i)
		}
	}
	k := m.params.Values
	if item.Index != 0 || item.Text != "" || len(held) > 0 && held[len(held)-1] >= k {
		return nil, fmt.Errorf("the value is not a set of these %d flags", k)
	}
	report := make([]byte, m.ReportSize())
	if m.flags != nil {
		m.flags.Randomize(rng.Rand, held, report)
	} else {
		m.direct.Randomize(rng.Rand, oracle.Pad(rng.Rand, held, m.params.Padding, k), report)
	}
	return report, nil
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

// estimateSet leaves out covariances, since flags overlap and are never added up.
func (m *Mechanism) estimateSet(counters []int64, reports int64) Unbiased {
	u, n, rates := NewUnbiased(m.params.Values), float64(reports), m.rates()
	u.Reports, u.Step = reports, 1/rates.Gap()
	if m.usesSample(n) {
		u.Step *= 2
		for i := range u.Counts {
			share, variance := m.flags.EstimateFromSample(counters, i, n)
			u.Counts[i], u.Variances[i] = share*n, maxVarianceNear(share, variance)*n*n
		}
		copy(u.NullVariances, u.Variances)
		return u
	}
	for i, support := range m.supports(counters, nil) {
		u.Counts[i] = (support - n*rates.Other) / rates.Gap()
		u.Variances[i] = rates.Variance(min(max(u.Counts[i], 0), n), n)
		u.NullVariances[i] = rates.Variance(0, n)
	}
	return u
}
