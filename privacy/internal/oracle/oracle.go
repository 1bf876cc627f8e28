// Package oracle holds the frequency oracles. Each one is a randomizer, a way to
// add its reports to counters, and a way to read those counters. Begin at [Oracle].
//
// A report supports a value if that value makes it more likely than others do.
// A value's count is estimated from how much support it has.
//
// Constructors trust their arguments, which package privacy checks.
package oracle

import (
	"errors"
	"math/bits"
	"math/rand/v2"
)

// Channel is the part of an oracle that a collector needs to count reports.
type Channel interface {
	// Size is the length of every report.
	Size() int
	Counters() int
	// Cells appends the counters that a report of Size bytes adds one to.
	Cells(dst []uint32, report []byte) ([]uint32, error)
	Rates() Rates
}

// Oracle randomizes the values 0…k-1.
type Oracle interface {
	Channel
	// Randomize fills a zeroed report.
	Randomize(rng *rand.Rand, value int, report []byte)
	// Decode returns the total support that the counted reports give a value.
	Decode(counters []int64) func(value int) float64
}

// ErrImpossible marks a report that the randomizer never makes.
var ErrImpossible = errors.New("no honest device sends this report")

// Rates are the moments of the support that one report gives a value.
type Rates struct {
	Own, Other             float64 // mean, for the device's value and for another
	OwnSquare, OtherSquare float64 // mean square
	OwnPair, OtherPair     float64 // mean product for two values, with and without the device's
}

// binaryRates gives the rates of a support that is zero or one.
func binaryRates(own, other, ownPair, otherPair float64) Rates {
	return Rates{own, other, own, other, ownPair, otherPair}
}

// Gap is the support that a device adds by holding a value.
func (r Rates) Gap() float64 { return r.Own - r.Other }

// Variance is that of the unbiased count of a value that count of n devices hold.
func (r Rates) Variance(count, n float64) float64 {
	own, other := r.OwnSquare-r.Own*r.Own, r.OtherSquare-r.Other*r.Other
	return max(0, count*own+(n-count)*other) / (r.Gap() * r.Gap())
}

// Covariance is a value's term in the covariance of two unbiased counts, which
// is the sum of their terms.
func (r Rates) Covariance(count, n float64) float64 {
	own, other := r.OwnPair-r.Own*r.Other, r.OtherPair-r.Other*r.Other
	return (count*own + (n/2-count)*other) / (r.Gap() * r.Gap())
}

// coin is a probability in units of 2^-64.
type coin uint64

// roundedCoin rounds a probability down by far more than any floating-point
// error. Heads always favours the true value, so the rounding only adds noise.
func roundedCoin(p float64) coin { return coin(min(p, 1) * (1 - 0x1p-46) * 0x1p64) }

func (c coin) toss(rng *rand.Rand) bool { return rng.Uint64() < uint64(c) }

// tosses makes 64 tosses, one to a bit. It compares 64 uniform numbers with c from the highest
// digit down, and stops once each has differed, which takes about eight digits.
func (c coin) tosses(rng *rand.Rand) (heads uint64) {
	for undecided, place := ^uint64(0), 63; undecided != 0 && place >= 0; place-- {
		digit := -(uint64(c) >> place & 1)
		differ := undecided & (rng.Uint64() ^ digit)
		heads |= differ & digit
		undecided &^= differ
	}
	return heads
}

func (c coin) chance() float64 { return float64(c) * 0x1p-64 }

// numberSize is the number of bytes that the numbers below limit need.
func numberSize(limit int) int { return max(1, (bits.Len(uint(limit-1))+7)/8) }

func putNumber(dst []byte, n int) {
	for i := len(dst) - 1; i >= 0; i-- {
		dst[i] = byte(n)
		n >>= 8
	}
}

func number(src []byte) (n uint32) {
	for _, b := range src {
		n = n<<8 | uint32(b)
	}
	return n
}

// oneCounter is the encoding of oracles whose report is the number of a counter.
type oneCounter struct{ counters int }

func (o oneCounter) Size() int     { return numberSize(o.counters) }
func (o oneCounter) Counters() int { return o.counters }

func (o oneCounter) Cells(dst []uint32, report []byte) ([]uint32, error) {
	cell := number(report)
	if cell >= uint32(o.counters) {
		return dst, ErrImpossible
	}
	return append(dst, cell), nil
}

// bitmapCells appends the set bits of a bitmap of the given length.
func bitmapCells(dst []uint32, bitmap []byte, length int) ([]uint32, error) {
	if length%8 != 0 && bitmap[len(bitmap)-1]>>(length%8) != 0 {
		return dst, ErrImpossible
	}
	for i, b := range bitmap {
		for ; b != 0; b &= b - 1 {
			dst = append(dst, uint32(i*8+bits.TrailingZeros8(b)))
		}
	}
	return dst, nil
}

// counterPerValue decodes oracles that keep one counter per value.
func counterPerValue(counters []int64) func(int) float64 {
	return func(value int) float64 { return float64(counters[value]) }
}
