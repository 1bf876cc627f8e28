package privacy

import "math"

// DefaultDelta is the δ at which plans state the guarantee from shuffling.
const DefaultDelta = 1e-6

// ShuffledEpsilon is the central ε, at delta, of a shuffled set of reports from
// honest, distinct senders who each randomize at local. It evaluates the
// numerical bound of Feldman, McMillan and Talwar ("Hiding Among the Clones"),
// rounding every step against privacy, and is never above local.
func ShuffledEpsilon(local float64, reports int64, delta float64) float64 {
	if !(local > 0 && local <= MaxEpsilon && delta > 0 && delta < 1) || reports < 2 {
		return local
	}
	groups := cloneGroups(local, reports, delta)
	return bisect(local, 0, func(central float64) bool { return groups.within(local, central, delta) })
}

// LocalEpsilonFor is the greatest local ε, up to [MaxEpsilon], whose shuffled
// reports are private at central and delta.
func LocalEpsilonFor(central float64, reports int64, delta float64) float64 {
	if !(central > 0 && central < MaxEpsilon && delta > 0 && delta < 1) || reports < 2 {
		return min(central, MaxEpsilon)
	}
	return bisect(central, MaxEpsilon, func(local float64) bool { return ShuffledEpsilon(local, reports, delta) <= central })
}

// bisect searches between a point where ok holds and one where it may not,
// and returns the last point where it held, to about four digits.
func bisect(good, bad float64, ok func(float64) bool) float64 {
	for i := 0; i < 60 && math.Abs(good-bad) > 1e-4*good; i++ {
		if middle := (good + bad) / 2; ok(middle) {
			good = middle
		} else {
			bad = middle
		}
	}
	return good
}

// clones is the distribution of the number of other reports that could be the
// target's own. Nearby numbers are grouped to save time. More clones hide the
// target better, so it is safe to treat each group as its smallest number.
type clones []cloneGroup

type cloneGroup struct{ least, chance float64 }

const (
	// ignoredShare is the part of δ that is set aside for the tails, which are not summed.
	ignoredShare = 1e-3
	// maxClones bounds the work; larger fleets get the guarantee of this one.
	maxClones = 1e9
)

func cloneGroups(local float64, reports int64, delta float64) clones {
	p := math.Exp(-local)
	n := min(float64(reports-1), math.Floor(maxClones/p))
	// By Bernstein's inequality, less than half the ignored share lies below low.
	tail := math.Log(2/ignoredShare) - math.Log(delta)
	reach := math.Sqrt(2*n*p*(1-p)*tail) + 2*tail/3
	low, high := max(0, math.Floor(n*p-reach)), min(n, math.Ceil(n*p+reach))
	width := max(1, math.Floor(n*p/500))
	groups := make(clones, int((high-low)/width)+1)
	if len(groups) == 1 {
		return clones{{low, 1}}
	}
	mode, odds, sum := min(n, math.Floor((n+1)*p)), p/(1-p), 0.0
	for c, weight := mode, 1.0; c <= high; c, weight = c+1, weight*odds*(n-c)/(c+1) {
		groups[int((c-low)/width)].chance += weight
		sum += weight
	}
	for c, weight := mode, 1.0; c > low; c-- {
		weight *= c / (odds * (n - c + 1))
		groups[int((c-1-low)/width)].chance += weight
		sum += weight
	}
	for i := range groups {
		groups[i] = cloneGroup{low + float64(i)*width, groups[i].chance / sum}
	}
	return groups
}

func (groups clones) within(local, central, delta float64) bool {
	sum := 0.0
	for _, g := range groups {
		sum += g.chance * divergence(local, central, g.least)
	}
	return sum <= delta*(1-ignoredShare)
}

// divergence is the δ at central of telling the target's two inputs apart
// among c clones, of which a binomial half look like each input.
func divergence(local, central, c float64) float64 {
	truthful := 1 / (1 + math.Exp(-local))
	gain := -truthful * math.Expm1(central-local)
	loss := truthful * (math.Exp(central) - math.Exp(-local))
	// An outcome with a+1 reports like the first input counts once
	// gain·B(a) exceeds loss·B(a+1), where B is the binomial mass.
	a := min(c, math.Floor((loss*c-gain)/(gain+loss))+1)
	mass := math.Exp(logFactorial(c) - logFactorial(a) - logFactorial(c-a) - c*math.Ln2)
	sum := 0.0
	for ; a <= c && mass*gain > sum*1e-9; a++ {
		next := mass * (c - a) / (a + 1)
		sum += max(0, gain*mass-loss*next)
		mass = next
	}
	return sum
}

func logFactorial(n float64) float64 {
	log, _ := math.Lgamma(n + 1)
	return log
}
