// Package ratio computes shares of noisy counts, and their intervals. It stands apart from package
// analysis because histogram.Parse also needs it, for results that were stored without shares.
package ratio

import (
	"math"

	"github.com/hushgram/hushgram/privacy"
)

// Ratio is a noisy part of a noisy whole, such as a value's count within its group. The three
// variances also fix the covariances, since the part and the rest add up to the whole.
type Ratio struct {
	Part, Whole                               float64
	PartVariance, RestVariance, WholeVariance float64
	// Slack is added to each margin, because noise is not normal where few reports hold a value.
	Slack float64
}

// Variance is that of part − share·whole.
func (r Ratio) Variance(share float64) float64 {
	return max(0, (1-share)*r.PartVariance+share*r.RestVariance-share*(1-share)*r.WholeVariance)
}

// Interval is Fieller's 95% interval: the shares for which part − share·whole could be zero.
// It is 0 to 1 if the whole cannot be told from zero.
func (r Ratio) Interval() (low, high float64) {
	if r.Whole <= privacy.Z95*math.Sqrt(r.WholeVariance) {
		return 0, 1
	}
	rest := r
	rest.Part, rest.PartVariance, rest.RestVariance = r.Whole-r.Part, r.RestVariance, r.PartVariance
	return r.lowerBound(), 1 - rest.lowerBound()
}

// lowerBound is the smaller root of (part − slack − share·whole)² = z²·variance(share).
func (r Ratio) lowerBound() float64 {
	const z2 = privacy.Z95 * privacy.Z95
	part, covariance := r.Part-r.Slack, (r.WholeVariance+r.PartVariance-r.RestVariance)/2
	a, b, c := r.Whole*r.Whole-z2*r.WholeVariance, part*r.Whole-z2*covariance, part*part-z2*r.PartVariance
	if part <= 0 || c <= 0 || b <= 0 {
		return 0
	}
	return min(1, c/(b+math.Sqrt(max(0, b*b-a*c))))
}

// Clamp keeps x between two bounds.
func Clamp(x, least, most float64) float64 { return min(max(x, least), most) }

// SharesOf gives each unbiased count's part of their sum. If some are negative, it gives the
// nearest shares that are not.
func SharesOf(counts []float64) []float64 {
	var sum float64
	for _, count := range counts {
		sum += count
	}
	sum = max(sum, 1)
	shares := privacy.Project(counts, sum)
	for i := range shares {
		shares[i] /= sum
	}
	return shares
}

// RoundShare keeps a share and its interval from 0 to 1, at nine decimals, which tell one report in a billion.
func RoundShare(estimate, low, high float64) (float64, float64, float64) {
	const scale = 1e9
	estimate = math.Round(Clamp(estimate, 0, 1)*scale) / scale
	return estimate, Clamp(math.Floor(low*scale)/scale, 0, estimate), Clamp(math.Ceil(high*scale)/scale, estimate, 1)
}
