package oracle

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
)

// Unary sends one noisy bit per value, as a bitmap. With E = e^ε, sue sets the device's own bit with
// probability √E/(√E+1) and every other with 1/(√E+1). For oue, these are 1/2 and 1/(E+1).
// A sketch of sue is cms.
type Unary struct {
	values            int
	keepOne, keepZero coin
}

// NewSymmetricUnary spends half of epsilon on each of the two bits that differ.
func NewSymmetricUnary(epsilon float64, values int) Unary {
	keep := newResponse(epsilon/2, 2).keep
	return Unary{values, keep, keep}
}

// NewOptimizedUnary spends all of epsilon on the zeros, which are many.
func NewOptimizedUnary(epsilon float64, values int) Unary {
	return Unary{values, roundedCoin(0.5), roundedCoin(1 / (1 + math.Exp(-epsilon)))}
}

func (u Unary) Size() int     { return (u.values + 7) / 8 }
func (u Unary) Counters() int { return u.values }

func (u Unary) Randomize(rng *rand.Rand, value int, report []byte) {
	u.flip(rng, u.keepZero, report)
	report[value/8] &^= 1 << (value % 8)
	if u.keepOne.toss(rng) {
		report[value/8] |= 1 << (value % 8)
	}
}

// flip inverts each value's bit, unless its own toss keeps it.
func (u Unary) flip(rng *rand.Rand, keep coin, report []byte) {
	var flips [8]byte
	for first := 0; first < u.values; first += 64 {
		binary.LittleEndian.PutUint64(flips[:], ^keep.tosses(rng)&(math.MaxUint64>>max(0, first+64-u.values)))
		for i := range min(8, u.Size()-first/8) {
			report[first/8+i] ^= flips[i]
		}
	}
}

func (u Unary) Cells(dst []uint32, report []byte) ([]uint32, error) {
	return bitmapCells(dst, report, u.values)
}

func (Unary) Decode(counters []int64) func(int) float64 { return counterPerValue(counters) }

func (u Unary) Rates() Rates {
	p, q := u.keepOne.chance(), 1-u.keepZero.chance()
	return binaryRates(p, q, p*q, q*q)
}
