package privacy

import (
	"math"
	"slices"

	"github.com/hushgram/hushgram/privacy/internal/shrink"
)

const (
	// Z95 is the half-width of a 95% interval, in standard deviations.
	Z95 = 1.959963984540054
	// FalseDiscoveryRate bounds the expected share of detected values that no
	// device holds.
	FalseDiscoveryRate = 0.05
)

// Estimate is one value's count.
type Estimate struct {
	// Estimate is the best guess, and is never negative.
	Estimate float64
	// Unbiased is signed, and is the one for further arithmetic.
	Unbiased float64
	// Low and High are a 95% interval around Unbiased, widened to hold
	// Estimate. Like Unbiased, Low may be negative.
	Low, High float64
	// Detected says that the count is told from zero, at [FalseDiscoveryRate].
	Detected bool
}

// Refine post-processes unbiased counts. Estimates sum to total if the values
// are exhaustive, and otherwise to at most total.
func Refine(u Unbiased, total float64, exhaustive bool) []Estimate {
	total = max(total, 0)
	estimates, slope := u.intervals(total, exhaustive)
	// Intervals allow for the most noise that a sum of windows can have. Shrinking
	// assumes the least, or it would take a rare value that is clearly there for noise.
	certain := 1 - u.Repeated
	nulls := make([]float64, len(u.Counts))
	for i := range nulls {
		nulls[i] = u.nullVariance(i)
		if exhaustive {
			// Knowing the total cancels the noise that counts share, and
			// leaves what independent noise of this variance would.
			nulls[i] = max(0, nulls[i]-2*entry(u.Covariances, i))
		}
		nulls[i] *= certain
	}
	for i, best := range shrink.Counts(shrink.Problem{Counts: u.Counts, Nulls: nulls, Slope: certain * slope, Total: total, Exhaustive: exhaustive}) {
		e := &estimates[i]
		e.Estimate, e.Low, e.High = best, min(e.Low, best), max(e.High, best)
	}
	return estimates
}

// Intervals is [Refine] without shrinking. Each Estimate is the nearest possible
// count, and intervals are not widened to hold it.
func Intervals(u Unbiased, total float64, exhaustive bool) []Estimate {
	estimates, _ := u.intervals(max(total, 0), exhaustive)
	return estimates
}

// Project returns the nearest counts that are not negative and sum to total.
func Project(counts []float64, total float64) []float64 {
	return shrink.Project(counts, total, true)
}

func (u Unbiased) intervals(total float64, exhaustive bool) (_ []Estimate, slope float64) {
	assumed := shrink.Project(u.Counts, total, exhaustive)
	slope, step := u.slope(assumed), max(u.Step, 1)
	estimates, chances := make([]Estimate, len(u.Counts)), make([]float64, len(u.Counts))
	for i, count := range u.Counts {
		low, high := count, count
		if u.Variances[i] > 0 {
			variance := u.Variances[i] + slope*(count-assumed[i])
			centre, half := scoreInterval(variance, slope, step)
			low, high = count+min(0, centre-half), count+max(0, centre+half)
		}
		estimates[i] = Estimate{Estimate: assumed[i], Unbiased: count, Low: low, High: high}
		chances[i] = chanceUnderZero(count, u.nullVariance(i), max(step, u.Collision))
	}
	cutoff := discoveryCutoff(chances)
	if u.Provisional {
		// Each value has an equal part of the error rate, so the rate bounds the chance that
		// any value which nobody holds is ever detected.
		cutoff = math.Erfc(AnyTimeDeviations(u.Reports, FalseDiscoveryRate/float64(len(chances)))/math.Sqrt2) / 2
	}
	for i, chance := range chances {
		estimates[i].Detected = chance <= cutoff
	}
	return estimates, slope
}

// anyTimeScale is in reports. Bounds are tightest at about ten times as many, and loosen very slowly after that.
const anyTimeScale = 200

// AnyTimeDeviations is the number of standard deviations that the noise of a growing sum ever
// strays beyond, with at most the given chance, however often someone looks. It is the normal
// mixture boundary (Howard et al., 2021), at which the mixture's e-value reaches 1/chance.
func AnyTimeDeviations(reports int64, chance float64) float64 {
	n := float64(max(reports, 1))
	return math.Sqrt((1 + anyTimeScale/n) * math.Log((1+n/anyTimeScale)/(chance*chance)))
}

// slope is the variance that each holder of a value adds to its count, given
// the counts that the variances assume.
func (u Unbiased) slope(assumed []float64) float64 {
	var added, held float64
	for i, count := range assumed {
		added += u.Variances[i] - u.nullVariance(i)
		held += count
	}
	// PerHolder makes up for what the counts lack of one holder.
	return (added + u.PerHolder*max(0, 1-held)) / max(held, 1)
}

// scoreInterval holds each true count that the observed one is within Z95 of
// that count's own standard deviation from, plus half a step because counts
// are discrete. Unlike count ± Z95·σ, it holds for a few reports too. The
// centre is relative to the observed count.
func scoreInterval(variance, slope, step float64) (centre, half float64) {
	centre = Z95 * Z95 * slope / 2
	return centre, math.Sqrt(Z95*Z95*max(variance, 0)+centre*centre) + step/2
}

// chanceUnderZero is the probability of so high a count for a value that nobody
// holds. It takes the Poisson tail of noise that comes in the given steps; a
// normal tail would be too light where false reports or collisions are rare.
func chanceUnderZero(count, variance, step float64) float64 {
	expected, excess := variance/(step*step), count/step-0.5
	switch {
	case excess <= 0:
		return 1
	case expected <= 0:
		return 0
	}
	deviance := (expected+excess)*math.Log1p(excess/expected) - excess
	return math.Erfc(math.Sqrt(max(deviance, 0))) / 2
}

// discoveryCutoff is the step-up rule of Benjamini and Hochberg.
func discoveryCutoff(chances []float64) float64 {
	sorted := slices.Clone(chances)
	slices.Sort(sorted)
	for rank := len(sorted); rank > 0; rank-- {
		if sorted[rank-1] <= FalseDiscoveryRate*float64(rank)/float64(len(sorted)) {
			return sorted[rank-1]
		}
	}
	return -1
}
