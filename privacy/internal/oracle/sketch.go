package oracle

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
)

// Sketch counts keys without a dictionary. A device picks one of several rows,
// hashes its key to a column with that row's function, and randomizes the
// column with the inner oracle.
type Sketch struct {
	Inner       Oracle
	Rows, Width int
	// Spread is the number of a row's counters that support one column.
	Spread int
	Seed   uint32
}

const (
	rowSize  = 2
	mersenne = 1<<61 - 1
)

// Key maps a string into the hash functions' field.
func Key(text string) uint64 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint64(sum[:]) % mersenne
}

// polynomial is a hash function. Random quadratics over a prime field are
// three-wise independent.
type polynomial [3]uint64

func (s Sketch) function(row int) (f polynomial) {
	input := binary.BigEndian.AppendUint32([]byte("hushgram sketch row"), s.Seed)
	sum := sha256.Sum256(binary.BigEndian.AppendUint32(input, uint32(row)))
	for i := range f {
		f[i] = binary.BigEndian.Uint64(sum[8*i:]) % mersenne
	}
	return f
}

func (f *polynomial) column(key uint64, width int) int {
	column, _ := bits.Mul64(multiplyAdd(multiplyAdd(f[0], key, f[1]), key, f[2])<<3, uint64(width))
	return int(column)
}

func multiplyAdd(a, b, c uint64) uint64 {
	high, low := bits.Mul64(a, b)
	sum := (high<<3 | low>>61) + low&mersenne + c
	sum = sum&mersenne + sum>>61
	if sum >= mersenne {
		sum -= mersenne
	}
	return sum
}

func (s Sketch) Size() int     { return rowSize + s.Inner.Size() }
func (s Sketch) Counters() int { return s.Rows * s.Inner.Counters() }

// Randomize fills a zeroed report.
func (s Sketch) Randomize(rng *rand.Rand, key uint64, report []byte) {
	row := rng.IntN(s.Rows)
	f := s.function(row)
	putNumber(report[:rowSize], row)
	s.Inner.Randomize(rng, f.column(key, s.Width), report[rowSize:])
}

func (s Sketch) Cells(dst []uint32, report []byte) ([]uint32, error) {
	row := number(report[:rowSize])
	cells, err := s.Inner.Cells(dst, report[rowSize:])
	if err != nil || row >= uint32(s.Rows) {
		return dst, ErrImpossible
	}
	offset := row * uint32(s.Inner.Counters())
	for i := len(dst); i < len(cells); i++ {
		cells[i] += offset
	}
	return cells, nil
}

// Supports returns the total support that the counted reports give each key.
func (s Sketch) Supports(counters []int64, keys []uint64) []float64 {
	supports, size := make([]float64, len(keys)), s.Inner.Counters()
	var columns []float64
	if len(keys) > s.Width {
		columns = make([]float64, s.Width)
	}
	for row := range s.Rows {
		f, support := s.function(row), s.Inner.Decode(counters[row*size:][:size])
		for column := range columns {
			columns[column] = support(column)
		}
		for i, key := range keys {
			if column := f.column(key, s.Width); columns != nil {
				supports[i] += columns[column]
			} else {
				supports[i] += support(column)
			}
		}
	}
	return supports
}

// Collisions gives how much the heavy keys add to each key's unbiased count, by sharing its column
// in more rows than one in Width. That is negative if they share it in fewer.
func (s Sketch) Collisions(keys, heavy []uint64, heavyCounts []float64) []float64 {
	if len(heavy) == 0 {
		return nil
	}
	shared, inColumn := make([]float64, len(keys)), make([]float64, s.Width)
	for row := range s.Rows {
		f := s.function(row)
		clear(inColumn)
		for i, key := range heavy {
			inColumn[f.column(key, s.Width)] += heavyCounts[i]
		}
		for i, key := range keys {
			shared[i] += inColumn[f.column(key, s.Width)]
		}
	}
	own, all := map[uint64]float64{}, 0.0
	for i, key := range heavy {
		own[key], all = heavyCounts[i], all+heavyCounts[i]
	}
	chance := 1 / float64(s.Width)
	for i, key := range keys {
		shared[i] = (shared[i]/float64(s.Rows) - own[key] - chance*(all-own[key])) / (1 - chance)
	}
	return shared
}

func (s Sketch) Rates() Rates {
	inner, collide := s.Inner.Rates(), 1/float64(s.Width)
	other := inner.Other + collide*inner.Gap()
	apart := 2*collide*inner.OwnPair + (1-2*collide)*inner.OtherPair
	return binaryRates(inner.Own, other, collide*inner.Own+(1-collide)*inner.OwnPair, collide*other+(1-collide)*apart)
}

// CollisionVariance is what sharing a finite set of hash functions adds to
// the variance of a count, given the sum of the squares of all true counts.
func (s Sketch) CollisionVariance(squares float64) float64 {
	return squares / (float64(s.Rows) * float64(s.Width-1))
}

// LargestCollision bounds what one collision in one row adds to a count.
func (s Sketch) LargestCollision(squares float64) float64 {
	return math.Sqrt(squares) / float64(s.Rows)
}

// Squares estimates the sum of the squares of all true counts, named or not,
// from how much more the counters vary than chance would have them.
func (s Sketch) Squares(counters []int64, reports float64) float64 {
	var sum, pairs float64
	for _, c := range counters {
		sum += float64(c)
		pairs += float64(c) * float64(c-1)
	}
	cells := float64(len(counters))
	excess := pairs/cells - sum/cells*sum/cells*(1-1/max(1, reports))
	supporting := float64(s.Spread) / float64(s.Inner.Counters())
	lift := s.Rates().Gap() / (1 - supporting) / float64(s.Spread*s.Rows)
	return min(max(0, excess/(lift*lift*supporting*(1-supporting))), reports*reports)
}
