package oracle

import (
	"math"
	"math/rand/v2"
	"slices"
)

// Subset sends a fixed number of values, likely with the true one among them,
// as a bitmap or, if that is shorter, as an ascending list.
type Subset struct {
	values, chosen int
	include        coin
}

// NewSubset chooses at most half of the values.
func NewSubset(epsilon float64, values, chosen int) Subset {
	weight := float64(chosen) * math.Exp(epsilon)
	return Subset{values, chosen, roundedCoin(weight / (weight + float64(values-chosen)))}
}

func (s Subset) Size() int     { return min((s.values+7)/8, s.chosen*numberSize(s.values)) }
func (s Subset) Counters() int { return s.values }
func (s Subset) listed() bool  { return s.Size() < (s.values+7)/8 }

func (s Subset) Favored() float64 { return float64(s.chosen) / float64(s.values) }

func (s Subset) Randomize(rng *rand.Rand, value int, report []byte) {
	if !s.listed() {
		s.choose(rng, value, func(i int) bool {
			before := report[i/8]
			report[i/8] |= 1 << (i % 8)
			return report[i/8] != before
		})
		return
	}
	list := make([]int, 0, s.chosen)
	s.choose(rng, value, func(i int) (added bool) {
		list, added = insert(list, i)
		return added
	})
	s.encode(list, report)
}

// insert adds n to an ascending list, unless it is there already.
func insert(list []int, n int) (_ []int, added bool) {
	at, found := slices.BinarySearch(list, n)
	if found {
		return list, false
	}
	return slices.Insert(list, at, n), true
}

// encode fills a zeroed report with an ascending list.
func (s Subset) encode(list []int, report []byte) {
	size, listed := numberSize(s.values), s.listed()
	for at, i := range list {
		if listed {
			putNumber(report[at*size:][:size], i)
		} else {
			report[i/8] |= 1 << (i % 8)
		}
	}
}

// choose draws the subset. It passes values to add, which reports whether each was new.
func (s Subset) choose(rng *rand.Rand, value int, add func(int) bool) {
	missing := s.chosen
	if s.include.toss(rng) {
		add(value)
		missing--
	}
	for missing > 0 {
		if add(uniformExcept(rng, s.values, value)) {
			missing--
		}
	}
}

func (s Subset) Cells(dst []uint32, report []byte) ([]uint32, error) {
	if !s.listed() {
		cells, err := bitmapCells(dst, report, s.values)
		if err != nil || len(cells)-len(dst) != s.chosen {
			return dst, ErrImpossible
		}
		return cells, nil
	}
	cells, least := dst, uint32(0)
	for size := numberSize(s.values); len(report) > 0; report = report[size:] {
		cell := number(report[:size])
		if cell < least || cell >= uint32(s.values) {
			return dst, ErrImpossible
		}
		cells, least = append(cells, cell), cell+1
	}
	return cells, nil
}

func (Subset) Decode(counters []int64) func(int) float64 { return counterPerValue(counters) }

func (s Subset) Rates() Rates {
	p, w, others := s.include.chance(), float64(s.chosen), float64(s.values-1)
	otherPair := (w - 1) * (w - 2*p) / (others * max(1, others-1))
	return binaryRates(p, (w-p)/others, p*(w-1)/others, otherPair)
}
