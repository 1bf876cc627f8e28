package central

import (
	"math"
	"slices"
)

// A Search is what a release must find privately before it measures anything.
// Each step takes a share of the budget: of ε under Laplace noise, and of 1/σ²
// under Gaussian noise, since that is what adds up over steps.
type Search struct {
	// Bounds counts the measures that lack bounds, and BoundsShare pays for them all.
	Bounds      int
	BoundsShare float64
	// Groups is set when the query does not say how many groups a device may count in.
	Groups bool
}

// The shares that pay for weighing the groups, and for the limit on a device's groups.
const weightsShare, limitShare = 0.15, 0.02

// GroupsShare is the share of the budget that a search for groups takes.
const GroupsShare = weightsShare + limitShare

// rest is the share that is left for the measures.
func (s Search) rest() float64 {
	if s.Groups {
		return 1 - s.BoundsShare - GroupsShare
	}
	return 1 - s.BoundsShare
}

// A histogram for bounds has a bin for zero and, on each side of it, a bin for each
// power of two from 2^MinExponent to 2^MaxExponent, which is the bin's outer edge.
const (
	MinExponent = -30
	MaxExponent = 59
	ZeroBin     = MaxExponent - MinExponent + 1
	Bins        = 2*ZeroBin + 1
)

// Bounds finds bounds that take in zero and most devices, from a histogram to which
// a device adds at most one [Unit]. It reports false if no bin stands out from the noise.
func (m Mechanism) Bounds(s *Sampler, histogram []int64) (low, high float64, found bool) {
	noise := m.whole.part(m.search.BoundsShare / float64(m.search.Bounds))
	noisy := make([]float64, Bins)
	for i, total := range histogram {
		noisy[i] = float64(noise.Add(s, total)) / Unit
	}
	// Noise alone passes the first level, in any bin, in one release of a million.
	certain, likely := noise.Margin(2e-6/Bins), noise.Margin(0.05)
	if slices.Max(noisy) < certain {
		return 0, 0, false
	}
	edge := func(direction int) float64 {
		outermost := 0
		for bin := 1; bin <= ZeroBin; bin++ {
			count := noisy[ZeroBin+direction*bin]
			if count >= certain || outermost > 0 && bin == outermost+1 && count >= likely {
				outermost = bin
			}
		}
		if outermost == 0 {
			return 0
		}
		return math.Ldexp(float64(direction), MinExponent+outermost-1)
	}
	return edge(-1), edge(1), true
}

// FullWeight is the weight of a group whose devices count in full.
const FullWeight = 64

// A Candidate is what weighted set union (Gopi et al., 2020) learns about a group
// before it is measured.
type Candidate struct {
	// Weight scales what devices add to the group. A group that is surely large can
	// bear more noise, and a low weight leaves more of its devices for smaller groups.
	// At 0 the group is surely too small, and is left out.
	Weight int
	// evidence is the group's noisy total, in standard deviations of its noise.
	evidence float64
}

// Weigh judges a group by a total to which a device in n groups adds Unit/√n.
// The result must not be shown, since a group of one device can pass.
func (m Mechanism) Weigh(s *Sampler, total int64) Candidate {
	// The levels are in standard deviations. They were chosen by simulation, and affect accuracy only.
	const promising, large = 1.5, 3.5
	noise := m.whole.part(weightsShare)
	c := Candidate{evidence: float64(noise.Add(s, total)) / Unit / noise.Deviation()}
	if c.evidence > promising {
		c.Weight = int(math.Round(FullWeight * max(0.25, min(1, large/c.evidence))))
	}
	return c
}

// KeepsCandidate is [Mechanism.Keeps] after a search for groups. It joins the two noisy
// totals of the group into one of unit variance. Each of the groups that a device lifts to
// MinDevices has at most that many Units in both, so the bound of selectAbove holds.
func (m Mechanism) KeepsCandidate(c Candidate, noisyDevices int64) bool {
	const lifted = MinDevices + 1.0/Unit
	first := c.evidence - lifted/m.whole.part(weightsShare).Deviation()
	second := (float64(noisyDevices)/Unit - lifted) / m.Deviation()
	margin := (m.Threshold() - lifted) / m.Deviation()
	return math.Sqrt(weightsShare)*first+math.Sqrt(1-weightsShare)*second >= margin
}

// The limit on a device's groups is chosen among powers of two, in LimitSteps steps
// for each doubling, up to the position LastLimit.
const LimitSteps, LastLimit = 4, 39

// GroupLimit is the number of groups, of full weight, that the median device is in.
func (m Mechanism) GroupLimit(s *Sampler, devices Distribution) int {
	return int(math.Round(math.Exp2(float64(m.whole.part(limitShare).Median(s, devices)) / LimitSteps)))
}
