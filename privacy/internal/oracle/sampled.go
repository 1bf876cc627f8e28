package oracle

import "math/rand/v2"

// SampledBit is dBitFlip with d = 1: a report names one value and says, with
// noise, whether the device holds it. The report is twice that value's index plus the bit.
// The published dBitFlipPM has no second round. At ε = ε∞/2, it has the same variance as dbitflip.
type SampledBit struct {
	oneCounter
	response
}

// NewSampledBit spends all of epsilon on the one bit.
func NewSampledBit(epsilon float64, values int) SampledBit {
	return SampledBit{oneCounter{2 * values}, newResponse(epsilon, 2)}
}

func (s SampledBit) questions() int { return s.counters / 2 }

func (SampledBit) answer(asked, value int) int {
	if asked == value {
		return 1
	}
	return 0
}

func (s SampledBit) Randomize(rng *rand.Rand, value int, report []byte) {
	asked := rng.IntN(s.questions())
	putNumber(report, 2*asked+s.draw(rng, s.answer(asked, value)))
}

func (s SampledBit) Decode(counters []int64) func(int) float64 {
	p, q := s.chances()
	return func(value int) float64 { return p*float64(counters[2*value+1]) - q*float64(counters[2*value]) }
}

func (s SampledBit) Rates() Rates {
	p, q := s.chances()
	values := float64(s.questions())
	return Rates{Own: (p - q) / values, OwnSquare: (p*p*p + q*q*q) / values, OtherSquare: p * q / values}
}
