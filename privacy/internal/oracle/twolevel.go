package oracle

import (
	"math"
	"math/rand/v2"
)

// TwoLevel is a randomizer whose outputs have only two probabilities. Each input
// favors the same number of outputs, and makes those e^ε times as likely as the rest.
//
// Such a randomizer is a mixture: it sends either a uniform favored output or a
// uniform output of any kind. Replacing some of its outputs by uniform ones
// therefore gives exactly the same randomizer at a lower ε.
type TwoLevel interface {
	// Favored is the share of the outputs that one input favors.
	Favored() float64
}

// signal is the weight of the favored outputs in the mixture.
func signal(epsilon, favored float64) float64 {
	excess := math.Expm1(epsilon) * favored
	return excess / (1 + excess)
}

// SecondRound decides whether a report repeats the memoized answer or is uniform.
type SecondRound struct{ repeat coin }

// NewSecondRound turns the answers of r at epsilonInf into its reports at epsilon.
func NewSecondRound(r TwoLevel, epsilon, epsilonInf float64) SecondRound {
	// The extra margin covers the rounding in the randomizer that draws uniform outputs.
	return SecondRound{roundedCoin(signal(epsilon, r.Favored()) / signal(epsilonInf, r.Favored()) * (1 - 0x1p-44))}
}

// Repeats decides for one report.
func (s SecondRound) Repeats(rng *rand.Rand) bool { return s.repeat.toss(rng) }

// Chance is the probability of repeating the memoized answer.
func (s SecondRound) Chance() float64 { return s.repeat.chance() }
