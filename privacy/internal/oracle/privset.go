package oracle

import (
	"math"
	"math/rand/v2"
	"slices"
)

// PrivSet reports on a set (Wang et al., INFOCOM 2018). A device pads its set to a
// fixed size with blanks, and sends a subset of all flags and blanks. A subset
// that overlaps the padded set is e^ε times as likely as one that does not.
type PrivSet struct {
	subset         Subset // encodes the report
	flags, padding int
	overlap        coin
}

// NewPrivSet needs padding·chosen to be at most flags.
func NewPrivSet(epsilon float64, flags, padding, chosen int) PrivSet {
	s := PrivSet{subset: Subset{values: flags + padding, chosen: chosen}, flags: flags, padding: padding}
	weight := math.Exp(epsilon) * s.Favored()
	s.overlap = roundedCoin(weight / (weight + 1 - s.Favored()))
	return s
}

func (s PrivSet) Size() int        { return s.subset.Size() }
func (s PrivSet) Counters() int    { return s.subset.Counters() }
func (s PrivSet) Favored() float64 { return -math.Expm1(s.logDisjoint(0)) }

func (s PrivSet) Cells(dst []uint32, report []byte) ([]uint32, error) {
	return s.subset.Cells(dst, report)
}

func (PrivSet) Decode(counters []int64) func(int) float64 { return counterPerValue(counters) }

// logDisjoint is the log of the chance that a uniform subset misses the padded set,
// given that it contains some particular items from outside that set.
func (s PrivSet) logDisjoint(given int) (sum float64) {
	for drawn := given; drawn < s.subset.chosen; drawn++ {
		sum += math.Log1p(-float64(s.padding) / float64(s.subset.values-drawn))
	}
	return sum
}

// Randomize fills a zeroed report, given at most padding distinct flags that are on.
func (s PrivSet) Randomize(rng *rand.Rand, held []int, report []byte) {
	blanks := s.padding - len(held)
	padded := func(item int) bool { return item >= s.flags && item < s.flags+blanks || slices.Contains(held, item) }
	overlap, items := s.overlap.toss(rng), make([]int, 0, s.subset.chosen)
	for {
		items = items[:0]
		for len(items) < s.subset.chosen {
			items, _ = insert(items, rng.IntN(s.subset.values))
		}
		if slices.ContainsFunc(items, padded) == overlap {
			s.subset.encode(items, report)
			return
		}
	}
}

// included is the chance that a report contains some particular items, if at least
// one of them is in the padded set and if none is.
func (s PrivSet) included(items int) (held, other float64) {
	uniform := 1.0
	for i := range items {
		uniform *= float64(s.subset.chosen-i) / float64(s.subset.values-i)
	}
	high, low := s.overlap.chance()/s.Favored(), (1-s.overlap.chance())/(1-s.Favored())
	return uniform * high, uniform * (high - (high-low)*math.Exp(s.logDisjoint(items)))
}

// Rates has an OwnPair that holds whether the device has one of two flags or both.
func (s PrivSet) Rates() Rates {
	own, other := s.included(1)
	ownPair, otherPair := s.included(2)
	return binaryRates(own, other, ownPair, otherPair)
}
