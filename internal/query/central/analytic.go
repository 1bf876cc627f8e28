package central

import (
	"math"
	"math/big"
	"strconv"
)

// roundUp outweighs the floating-point error of the formulas here, so that
// every calibration errs toward more noise.
const roundUp = 1 + 1e-7

// AnalyticSigma is the smallest σ at which Gaussian noise makes a query of L2
// sensitivity 1 (ε, δ)-differentially private (Balle and Wang, 2018). It is
// infinite unless ε and δ are positive.
func AnalyticSigma(epsilon, delta float64) float64 {
	if !(epsilon > 0 && delta > 0) {
		return math.Inf(1)
	}
	return roundUp * smallest(func(sigma float64) bool {
		shift, centre := 1/(2*sigma), epsilon*sigma
		return normalTail(centre-shift)-math.Exp(epsilon)*normalTail(centre+shift) <= delta
	})
}

// normalTail is the chance that a standard normal exceeds x.
func normalTail(x float64) float64 {
	return math.Erfc(x/math.Sqrt2) / 2
}

// normalQuantile inverts normalTail. Unlike math.Erfcinv it stays accurate for
// tails far below 1e-16.
func normalQuantile(tail float64) float64 {
	return smallest(func(x float64) bool { return normalTail(x) <= tail })
}

// smallest finds by bisection the least positive x for which enough is true.
func smallest(enough func(x float64) bool) float64 {
	low, high := 0.0, 1.0
	for !enough(high) && !math.IsInf(high, 1) {
		low, high = high, 2*high
	}
	for range 64 {
		if middle := (low + high) / 2; enough(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}

// decimal reads a finite x as the decimal that a person typed, so that ten
// charges of 0.1 fit a budget of 1 exactly.
func decimal(x float64) *big.Rat {
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(x, 'g', -1, 64))
	return exact
}
