package privacy

import (
	"fmt"
	"math"

	"github.com/hushgram/hushgram/privacy/internal/oracle"
	"github.com/hushgram/hushgram/privacy/internal/shrink"
)

// Unbiased holds signed counts whose expectation is the truth, with their
// noise. Each slice has one entry per value. Only Counts and Variances are
// required of an Unbiased that is built by hand; [Unbiased.Add] keeps all
// fields right.
type Unbiased struct {
	Counts, Variances []float64
	// NullVariances are the variances if a value's true count were zero.
	NullVariances []float64
	// Covariances give the covariance of two different counts i and j as
	// Covariances[i] + Covariances[j]. Nil means none.
	Covariances []float64
	// Lasting is the standard deviation of the part of the noise that returns
	// in every window: memoized answers and hash collisions. Nil means none.
	Lasting []float64
	// Step is how far one report can move a count.
	Step float64
	// Collision is how far one hash collision can move a count.
	Collision float64
	Reports   int64
}

// NewUnbiased returns the empty sum over a number of values.
func NewUnbiased(values int) Unbiased {
	zeros := func() []float64 { return make([]float64, values) }
	return Unbiased{Counts: zeros(), Variances: zeros(), NullVariances: zeros(), Covariances: zeros(), Lasting: zeros()}
}

// Estimate reads the counters of a number of reports. The result has an entry
// for each index of the dictionary or set or, for open strings, for each candidate.
func (m *Mechanism) Estimate(counters []int64, reports int64, candidates []string) (Unbiased, error) {
	if err := m.checkCounters(counters, reports); err != nil {
		return Unbiased{}, err
	}
	if len(candidates) > MaxCandidates {
		return Unbiased{}, fmt.Errorf("%d candidates are above the limit of %d: ask for fewer at a time", len(candidates), MaxCandidates)
	}
	if m.params.IsSet() {
		return m.estimateSet(counters, reports), nil
	}
	n, rates := float64(reports), m.rates()
	if m.params.Values == 1 {
		u := NewUnbiased(1)
		u.Counts[0], u.Reports = n, reports
		return u, nil
	}
	supports, collisions := m.supports(counters, candidates), 0.0
	u := NewUnbiased(len(supports))
	u.Reports, u.Step = reports, 1/rates.Gap()
	if m.sketch != nil {
		squares := m.sketch.Squares(counters, n)
		collisions, u.Collision = m.sketch.CollisionVariance(squares), m.sketch.LargestCollision(squares)
	}
	for i, support := range supports {
		u.Counts[i] = (support - n*rates.Other) / rates.Gap()
	}
	// Variances depend on the true counts; the nearest possible ones stand in.
	for i, count := range shrink.Project(u.Counts, n, m.params.Values > 0) {
		u.Variances[i] = rates.Variance(count, n) + collisions
		u.NullVariances[i] = rates.Variance(0, n) + collisions
		u.Covariances[i] = rates.Covariance(count, n)
		u.Lasting[i] = math.Sqrt(collisions)
		if m.Longitudinal() {
			u.Lasting[i] = math.Sqrt(m.permanent.Variance(count, n) + collisions)
		}
	}
	return u, nil
}

// NullVariance is the variance of the count of a value that none of the reports
// hold, apart from hash collisions.
func (m *Mechanism) NullVariance(reports int64) float64 {
	return m.rates().Variance(0, float64(reports))
}

func (m *Mechanism) checkCounters(counters []int64, reports int64) error {
	if len(counters) != m.Counters() {
		return fmt.Errorf("the sketch has %d counters, and %s with these parameters has %d", len(counters), m.params.Mechanism, m.Counters())
	}
	for i, c := range counters {
		if c < 0 || c > reports {
			return fmt.Errorf("counter %d is %d, which %d reports cannot add up to", i, c, reports)
		}
	}
	return nil
}

func (m *Mechanism) supports(counters []int64, candidates []string) []float64 {
	if m.sketch == nil {
		support := m.channel.(decoder).Decode(counters)
		supports := make([]float64, m.params.Values)
		for i := range supports {
			supports[i] = support(i)
		}
		return supports
	}
	keys := make([]uint64, m.params.Values)
	for i := range keys {
		keys[i] = uint64(i)
	}
	if m.params.Values == 0 {
		for _, candidate := range candidates {
			keys = append(keys, oracle.Key(candidate))
		}
	}
	return m.sketch.Supports(counters, keys)
}

// entry reads an optional slice.
func entry(values []float64, i int) float64 {
	if i < len(values) {
		return values[i]
	}
	return 0
}

// LinearVariance is the variance of the sum of weights[i]·Counts[i]. Missing
// weights are zero.
func (u Unbiased) LinearVariance(weights []float64) float64 {
	var own, weight, shared float64
	for i, variance := range u.Variances {
		w, covariance := entry(weights, i), entry(u.Covariances, i)
		own += w * w * (variance - 2*covariance)
		weight += w
		shared += w * covariance
	}
	return max(0, own+2*weight*shared)
}

// Add adds another window or version to u, which must come from [NewUnbiased]
// or [Mechanism.Estimate]. Value i of other goes to places[i], or nowhere if
// that is negative; nil keeps every value in its place. Places must differ.
//
// Lasting noise does not average out, so it is added as if the same devices
// held the same values throughout, which is the worst case.
func (u *Unbiased) Add(other Unbiased, places []int) {
	for i, count := range other.Counts {
		to := i
		if places != nil {
			to = places[i]
		}
		if to < 0 {
			continue
		}
		repeated := 2 * u.Lasting[to] * entry(other.Lasting, i)
		u.Counts[to] += count
		u.Variances[to] += other.Variances[i] + repeated
		u.NullVariances[to] += other.nullVariance(i) + repeated
		u.Covariances[to] += entry(other.Covariances, i)
		if repeated > 0 {
			// Lasting noise is correlated across values as the rest is.
			u.Covariances[to] *= u.Variances[to] / (u.Variances[to] - repeated)
		}
		u.Lasting[to] += entry(other.Lasting, i)
	}
	u.Step = max(u.Step, other.Step)
	u.Collision += other.Collision
	u.Reports += other.Reports
}

func (u Unbiased) nullVariance(i int) float64 {
	if i < len(u.NullVariances) {
		return u.NullVariances[i]
	}
	return u.Variances[i]
}
