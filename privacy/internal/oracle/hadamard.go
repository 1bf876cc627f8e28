package oracle

import (
	"math/bits"
	"math/rand/v2"
)

// Hadamard sends one noisy sign from the value's row of a Hadamard matrix. A sketch of it is hcms.
// For a value x among m, it picks l below m uniformly, and randomizes the parity b of the bits of
// l AND x. The report is 2l + b, as a number below 2m.
type Hadamard struct {
	oneCounter
	response
}

// NewHadamard needs a power of two of values.
func NewHadamard(epsilon float64, values int) Hadamard {
	return Hadamard{oneCounter{2 * values}, newResponse(epsilon, 2)}
}

func (h Hadamard) Randomize(rng *rand.Rand, value int, report []byte) {
	column := rng.IntN(h.counters / 2)
	putNumber(report, 2*column+h.draw(rng, bits.OnesCount(uint(column&value))%2))
}

func (h Hadamard) Decode(counters []int64) func(int) float64 {
	signs, reports := make([]int64, len(counters)/2), int64(0)
	for i := range signs {
		signs[i] = counters[2*i] - counters[2*i+1]
		reports += counters[2*i] + counters[2*i+1]
	}
	for span := 1; span < len(signs); span *= 2 {
		for start := 0; start < len(signs); start += 2 * span {
			for i := start; i < start+span; i++ {
				signs[i], signs[i+span] = signs[i]+signs[i+span], signs[i]-signs[i+span]
			}
		}
	}
	return func(value int) float64 { return float64(reports+signs[value]) / 2 }
}

func (h Hadamard) Rates() Rates {
	kept, _ := h.chances()
	return binaryRates(kept, 0.5, kept/2, 0.25)
}
