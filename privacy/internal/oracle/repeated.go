package oracle

import (
	"math"
	"math/rand/v2"
)

// Memory is what a device keeps for life.
type Memory interface {
	// Choice is a permanent random number that is independent of any value.
	Choice() uint64
	// Noise returns the same random stream whenever it is given the same input.
	Noise(input int) *rand.Rand
}

// Repeated randomizes twice: once for life, and once more for each report. The
// second round is set so that one report is distributed as the report of a
// one-report oracle, which therefore counts and decodes it.
type Repeated interface {
	Randomize(rng *rand.Rand, memory Memory, value int, report []byte)
	// Questions counts the permanent choices that reports disclose.
	Questions() int
	// SecondEpsilon is the ε of the second round alone.
	SecondEpsilon() float64
}

// Repeat memoizes the answers of permanent, and adds the noise that makes one report
// look like a report of single. Both must be the same kind of Direct, Unary, Hashing
// or SampledBit oracle, and single must have the smaller ε.
func Repeat(permanent, single Oracle) Repeated {
	// The second round keeps this share of the memoized answer's signal.
	kept := single.Rates().Gap() / permanent.Rates().Gap()
	if bits, ok := permanent.(Unary); ok {
		return repeatedBits{bits, roundedCoin((1 + kept) / 2)}
	}
	questions := permanent.(questionOracle)
	answers := questions.randomizedResponse().answers
	return repeatedAnswer{questions, response{answers, roundedCoin(kept + (1-kept)/float64(answers))}}
}

// questionOracle is an oracle that picks a question about the value, such as
// a hash function, and answers it by randomized response.
type questionOracle interface {
	questions() int
	answer(question, value int) int
	randomizedResponse() response
}

func (r response) randomizedResponse() response { return r }

// repeatedAnswer is l-grr, loloha and dbitflip. A device keeps one question for life, and memoizes a noisy
// answer for each true one. Of N answers, it reports the memoized one with probability D + (1−D)/N, where
// D = (e^ε−1)(e^ε∞+N−1)/((e^ε∞−1)(e^ε+N−1)). The report is question·N + answer.
type repeatedAnswer struct {
	permanent questionOracle
	again     response
}

func (r repeatedAnswer) Questions() int { return r.permanent.questions() }

func (r repeatedAnswer) SecondEpsilon() float64 {
	kept, swapped := r.again.chances()
	return math.Log(kept / swapped)
}

func (r repeatedAnswer) Randomize(rng *rand.Rand, memory Memory, value int, report []byte) {
	question := int(memory.Choice() % uint64(r.Questions()))
	truth := r.permanent.answer(question, value)
	memoized := r.permanent.randomizedResponse().draw(memory.Noise(truth), truth)
	putNumber(report, question*r.again.answers+r.again.draw(rng, memoized))
}

// repeatedBits is rappor and l-osue, which memoize the bitmap of sue and of oue at ε∞ for each value.
// A report keeps each bit with probability (1+D)/2, and otherwise flips it. D is tanh(ε/4)/tanh(ε∞/4)
// for rappor, and tanh(ε/2)/tanh(ε∞/2) for l-osue.
type repeatedBits struct {
	permanent Unary
	keep      coin
}

func (repeatedBits) Questions() int { return 1 }

// SecondEpsilon counts every bit, since two memoized answers may differ in all of them.
func (r repeatedBits) SecondEpsilon() float64 {
	return float64(r.permanent.values) * math.Log(r.keep.chance()/(1-r.keep.chance()))
}

func (r repeatedBits) Randomize(rng *rand.Rand, memory Memory, value int, report []byte) {
	r.permanent.Randomize(memory.Noise(value), value, report)
	r.permanent.flip(rng, r.keep, report)
}
