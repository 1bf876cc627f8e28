package oracle

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

// In these tests a value is a set, read as a bitmap of four flags.
const fourFlags = 4

func members(set int) (held []int) {
	for flag := range fourFlags {
		if set>>flag&1 == 1 {
			held = append(held, flag)
		}
	}
	return held
}

// setDesign has its two-byte or one-byte reports numbered below 256.
type setDesign struct {
	distribution distribution
	rates        Rates
	draw         func(rng *rand.Rand, held []int) byte
	decode       func(report int) func(flag int) float64
	most         int // flags that a device may hold and be counted in full
}

func countOne(c Channel, report ...byte) []int64 {
	counters := make([]int64, c.Counters())
	cells, _ := c.Cells(nil, report)
	for _, cell := range cells {
		counters[cell]++
	}
	return counters
}

func setLaw(chance func(set, report int) float64, reports int) distribution {
	l := make(distribution, 1<<fourFlags)
	for set := range l {
		l[set] = make([]float64, 256)
		for report := range reports {
			l[set][report] = chance(set, report)
		}
	}
	return l
}

func sampledDesign(epsilon float64, run int) setDesign {
	f := NewFlags(epsilon, fourFlags, run)
	return setDesign{
		distribution: setLaw(func(set, report int) float64 {
			twice := set<<fourFlags | set
			return f.exact(report%f.answers, twice>>(report>>run)%f.answers) / fourFlags
		}, fourFlags<<run),
		rates: f.Rates(),
		draw: func(rng *rand.Rand, held []int) byte {
			report := make([]byte, f.Size())
			f.Randomize(rng, held, report)
			return report[0]<<run | report[1]
		},
		decode: func(report int) func(int) float64 {
			return f.Decode(countOne(f, byte(report>>run), byte(report%f.answers)))
		},
		most: fourFlags,
	}
}

func paddedDesign(inner Oracle, padding int) setDesign {
	single := distributionOf(inner, fourFlags+1)
	return setDesign{
		distribution: setLaw(func(set, report int) float64 {
			held := members(set)
			slots := max(padding, len(held))
			sum := float64(slots-len(held)) * single[fourFlags][report]
			for _, flag := range held {
				sum += single[flag][report]
			}
			return sum / float64(slots)
		}, 256),
		rates: inner.Rates().Padded(padding),
		draw: func(rng *rand.Rand, held []int) byte {
			report := []byte{0}
			inner.Randomize(rng, Pad(rng, held, padding, fourFlags), report)
			return report[0]
		},
		decode: func(report int) func(int) float64 { return inner.Decode(countOne(inner, byte(report))) },
		most:   padding,
	}
}

func setDesigns(epsilon float64) []setDesign {
	return []setDesign{
		sampledDesign(epsilon, 1), sampledDesign(epsilon, 3), sampledDesign(epsilon, fourFlags),
		paddedDesign(NewDirect(epsilon, fourFlags+1), 1), paddedDesign(NewSubset(epsilon, fourFlags+1, 2), 2),
	}
}

func TestWorstLikelihoodRatioOfTwoSetsIsJustUnderEpsilon(t *testing.T) {
	for _, epsilon := range []float64{1e-6, 0.1, 1, 4, 9.9, 20} {
		for i, d := range setDesigns(epsilon) {
			t.Run(fmt.Sprint(i, " ", epsilon), func(t *testing.T) { d.distribution.checkRatio(t, epsilon) })
		}
	}
}

func TestSamplesOfSetsFollowTheExactDistribution(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, d := range setDesigns(2) {
		d.distribution.checkSamples(t, func(set int, report []byte) { report[0] = d.draw(rng, members(set)) })
	}
}

func TestRatesOfSetsAreTheExactMomentsOfDecoding(t *testing.T) {
	for i, d := range setDesigns(1.5) {
		for set, row := range d.distribution {
			if len(members(set)) > d.most {
				continue
			}
			for flag := range fourFlags {
				mean, square := d.rates.Other, d.rates.OtherSquare
				if set>>flag&1 == 1 {
					mean, square = d.rates.Own, d.rates.OwnSquare
				}
				for report, p := range row {
					support := d.decode(report)(flag)
					mean, square = mean-p*support, square-p*support*support
				}
				if math.Abs(mean) > 1e-12 || math.Abs(square) > 1e-12 {
					t.Errorf("design %d, set %04b, flag %d: moments are off by %v and %v", i, set, flag, mean, square)
				}
			}
		}
	}
}

// The laws above are small. This takes the coin to the largest numbers of
// answers, where rounding down could make the truth too rare instead.
func TestResponseStaysWithinEpsilonForAnyNumberOfAnswers(t *testing.T) {
	for _, answers := range []int{2, 1447, 1_000_000, 1 << 24} {
		for _, epsilon := range []float64{1e-6, 0.1, 1, 9.9, 20} {
			kept, swapped := newResponse(epsilon, answers).chances()
			if ratio := kept / swapped; ratio <= 1 || ratio > math.Exp(epsilon) {
				t.Errorf("%d answers at ε = %v have a ratio of e^%v", answers, epsilon, math.Log(ratio))
			}
		}
	}
}
