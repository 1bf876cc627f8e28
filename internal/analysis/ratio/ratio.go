// Package ratio computes shares of noisy counts, and their intervals. It stands apart from package
// analysis because histogram.Parse also needs it, for results that were stored without shares.
package ratio

import (
	"cmp"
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
	// Sampling, times share·(1−share), is the variance that drawing the devices from a population
	// adds to part − share·whole. It is zero for an interval about the devices themselves.
	Sampling float64
	// Z is the half-width of intervals, in standard deviations. Zero stands for that of a single look at 95%.
	Z float64
}

func (r Ratio) z() float64 { return cmp.Or(r.Z, privacy.Z95) }

// Known reports whether the whole can be told from zero.
func (r Ratio) Known() bool { return r.Whole > r.z()*math.Sqrt(r.WholeVariance) }

// Margins gives how far Fieller's interval reaches below and above part/whole. It does not cut the
// interval at 0 and 1, which would make a difference of rare shares look too certain. The ratio must be known.
func (r Ratio) Margins() (below, above float64) {
	margin := func(direction float64) float64 {
		plausible := func(margin float64) bool {
			share := r.Part/r.Whole + direction*margin
			possible := Clamp(share, 0, 1)
			return margin*r.Whole <= r.z()*math.Sqrt(r.Variance(share)+possible*(1-possible)*r.Sampling)+r.Slack
		}
		most := 1.0
		for most < 1e9 && plausible(most) {
			most *= 2
		}
		return Bisect(0, most, plausible)
	}
	return margin(-1), margin(1)
}

// Bisect finds the last plausible number on the way from inside to end, and rounds toward end.
func Bisect(inside, end float64, plausible func(float64) bool) float64 {
	for range 60 {
		if middle := (inside + end) / 2; plausible(middle) {
			inside = middle
		} else {
			end = middle
		}
	}
	return end
}

// Variance is that of the noise of part − share·whole.
func (r Ratio) Variance(share float64) float64 {
	return max(0, (1-share)*r.PartVariance+share*r.RestVariance-share*(1-share)*r.WholeVariance)
}

// Interval is Fieller's interval: the shares for which part − share·whole could be zero.
// It is 0 to 1 if the whole cannot be told from zero.
func (r Ratio) Interval() (low, high float64) {
	if !r.Known() {
		return 0, 1
	}
	rest := r
	rest.Part, rest.PartVariance, rest.RestVariance = r.Whole-r.Part, r.RestVariance, r.PartVariance
	return r.lowerBound(), 1 - rest.lowerBound()
}

// lowerBound is the smaller root of (part − slack − share·whole)² = z²·variance(share).
func (r Ratio) lowerBound() float64 {
	z2 := r.z() * r.z()
	part, covariance := r.Part-r.Slack, (r.WholeVariance+r.PartVariance-r.RestVariance-r.Sampling)/2
	a, b, c := r.Whole*r.Whole-z2*(r.WholeVariance-r.Sampling), part*r.Whole-z2*covariance, part*part-z2*r.PartVariance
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
