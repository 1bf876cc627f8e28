package histogram

import (
	"math"

	"github.com/hushgram/hushgram/privacy"
)

// fraction is a noisy part of a noisy whole, such as a value's count within its group. The three
// variances also fix the covariances, since the part and the rest add up to the whole.
type fraction struct {
	part, whole                               float64
	partVariance, restVariance, wholeVariance float64
	// slack is added to each margin, because noise is not normal where few reports hold a value.
	slack float64
}

// slackOf gives what the interval of one of u's counts adds to a normal one, for a value that
// nobody seems to hold. Each report must hold exactly one of u's values.
func slackOf(u privacy.Unbiased) float64 {
	var added float64
	for i, variance := range u.Variances {
		added += variance - u.NullVariances[i]
	}
	perHolder := max(0, added/float64(max(u.Reports, 1)))
	return privacy.Z95*privacy.Z95*perHolder + u.Step/2
}

// variance is that of part − share·whole.
func (f fraction) variance(share float64) float64 {
	return max(0, (1-share)*f.partVariance+share*f.restVariance-share*(1-share)*f.wholeVariance)
}

// interval is Fieller's 95% interval: the shares for which part − share·whole could be zero.
// It is 0 to 1 if the whole cannot be told from zero.
func (f fraction) interval() (low, high float64) {
	if f.whole <= privacy.Z95*math.Sqrt(f.wholeVariance) {
		return 0, 1
	}
	rest := f
	rest.part, rest.partVariance, rest.restVariance = f.whole-f.part, f.restVariance, f.partVariance
	return f.lowerBound(), 1 - rest.lowerBound()
}

// lowerBound is the smaller root of (part − slack − share·whole)² = z²·variance(share).
func (f fraction) lowerBound() float64 {
	const z2 = privacy.Z95 * privacy.Z95
	part, covariance := f.part-f.slack, (f.wholeVariance+f.partVariance-f.restVariance)/2
	a, b, c := f.whole*f.whole-z2*f.wholeVariance, part*f.whole-z2*covariance, part*part-z2*f.partVariance
	if part <= 0 || c <= 0 || b <= 0 {
		return 0
	}
	return min(1, c/(b+math.Sqrt(max(0, b*b-a*c))))
}

func clamp(x, least, most float64) float64 { return min(max(x, least), most) }
