package oracle

import (
	"math"
	"math/rand/v2"
)

// response is randomized response: it keeps the true answer, or swaps it for another at random.
type response struct {
	answers int
	keep    coin
}

func newResponse(epsilon float64, answers int) response {
	odds := math.Exp(epsilon)
	return response{answers, roundedCoin(odds / (odds + float64(answers-1)))}
}

func (r response) draw(rng *rand.Rand, truth int) int {
	if r.keep.toss(rng) {
		return truth
	}
	return uniformExcept(rng, r.answers, truth)
}

// chances returns the probability of the true answer, and of each other one.
func (r response) chances() (kept, swapped float64) {
	kept = r.keep.chance()
	return kept, (1 - kept) / float64(r.answers-1)
}

func uniformExcept(rng *rand.Rand, limit, excluded int) int {
	n := rng.IntN(limit - 1)
	if n >= excluded {
		n++
	}
	return n
}

// Direct is generalized randomized response.
type Direct struct {
	oneCounter
	response
}

// NewDirect needs at least two values, like every constructor in this package.
func NewDirect(epsilon float64, values int) Direct {
	return Direct{oneCounter{values}, newResponse(epsilon, values)}
}

func (d Direct) Randomize(rng *rand.Rand, value int, report []byte) {
	putNumber(report, d.draw(rng, value))
}

func (Direct) Decode(counters []int64) func(int) float64 { return counterPerValue(counters) }

func (d Direct) Rates() Rates {
	kept, swapped := d.chances()
	return binaryRates(kept, swapped, 0, 0)
}

func (Direct) questions() int          { return 1 }
func (Direct) answer(_, value int) int { return value }

func (r response) Favored() float64 { return 1 / float64(r.answers) }
