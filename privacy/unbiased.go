package privacy

import (
	"fmt"
	"math"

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
	// Repeated is the part of the variances, from 0 to 1, that allows for lasting
	// noise in a sum of windows. If devices or their values change, it is absent.
	Repeated float64
	// Step is how far one report can move a count.
	Step float64
	// PerHolder is the variance that one holder of a flag adds to its count. Variances
	// show that too, but not if every holder's report has left the flag out.
	PerHolder float64
	// Collision is how far one hash collision can move a count.
	Collision float64
	Reports   int64
	// Provisional says that more reports may come, and that someone may look after each of them.
	Provisional bool
}

// NewUnbiased returns the empty sum over a number of values.
func NewUnbiased(values int) Unbiased {
	zeros := func() []float64 { return make([]float64, values) }
	return Unbiased{Counts: zeros(), Variances: zeros(), NullVariances: zeros(), Covariances: zeros(), Lasting: zeros()}
}

// Estimate reads the counters of a number of reports. The result has an entry
// for each index of the dictionary or set or, for open strings, for each candidate.
func (m *Mechanism) Estimate(counters []int64, reports int64, candidates []string) (Unbiased, error) {
	return m.EstimateSum(counters, reports, 1, candidates, nil)
}

// EstimateSum is [Mechanism.Estimate] for the added counters of several windows. It allows
// for memoized noise that repeats in all of them, which is tight if they are of one size.
//
// Common lists strings that many devices may hold, whether or not they are candidates.
// The hash collisions of heavy strings among both lists are taken out of the counts.
func (m *Mechanism) EstimateSum(counters []int64, reports int64, windows int, candidates, common []string) (Unbiased, error) {
	if err := m.checkCounters(counters, reports); err != nil {
		return Unbiased{}, err
	}
	if len(candidates) > MaxCandidates {
		return Unbiased{}, fmt.Errorf("%d candidates are above the limit of %d: ask for fewer at a time", len(candidates), MaxCandidates)
	}
	if m.params.IsSet() {
		u := m.estimateSet(counters, reports)
		m.repeatMemoized(&u, windows, nil)
		return u, nil
	}
	n, rates := float64(reports), m.rates()
	if m.params.Values == 1 {
		u := NewUnbiased(1)
		u.Counts[0], u.Reports = n, reports
		return u, nil
	}
	var counts []float64
	var collisions, largestCollision float64
	if m.sketch != nil {
		var squares float64
		counts, squares = m.sketchCounts(counters, n, candidates, common)
		collisions, largestCollision = m.sketch.CollisionVariance(squares), m.sketch.LargestCollision(squares)
	} else {
		support := m.channel.(decoder).Decode(counters)
		counts = make([]float64, m.params.Values)
		for i := range counts {
			counts[i] = (support(i) - n*rates.Other) / rates.Gap()
		}
	}
	u := NewUnbiased(len(counts))
	u.Counts, u.Reports, u.Step, u.Collision = counts, reports, 1/rates.Gap(), largestCollision
	// Variances depend on the true counts; the nearest possible ones stand in.
	assumed := shrink.Project(u.Counts, n, m.params.Values > 0)
	for i, count := range assumed {
		u.Variances[i], u.NullVariances[i], u.Covariances[i] = rates.Variance(count, n), rates.Variance(0, n), rates.Covariance(count, n)
		if m.Longitudinal() {
			u.Lasting[i] = math.Sqrt(m.permanent.Variance(count, n))
		}
	}
	m.repeatMemoized(&u, windows, assumed)
	for i := range u.Counts {
		u.Variances[i] += collisions
		u.NullVariances[i] += collisions
		u.Lasting[i] = math.Hypot(u.Lasting[i], math.Sqrt(collisions))
	}
	return u, nil
}

// repeatMemoized turns the noise of reports from separate devices into that of the same devices
// in each of several windows. Covariances follow from the assumed counts, which a set lacks.
func (m *Mechanism) repeatMemoized(u *Unbiased, windows int, assumed []float64) {
	if !m.Longitudinal() || windows <= 1 {
		return
	}
	repeats, n, least := float64(windows), float64(u.Reports), u.leastVariance()
	for i, lasting := range u.Lasting {
		u.Variances[i] += (repeats - 1) * lasting * lasting
		u.NullVariances[i] += (repeats - 1) * min(lasting*lasting, m.permanent.Variance(0, n))
		u.Lasting[i] *= math.Sqrt(repeats)
	}
	for i, count := range assumed {
		u.Covariances[i] += (repeats - 1) * m.permanent.Covariance(count, n)
	}
	u.Step, u.PerHolder = u.Step*repeats, u.PerHolder*repeats
	u.setLeastVariance(least)
}

// leastVariance is the sum of the variances if no noise repeats.
func (u Unbiased) leastVariance() float64 {
	var sum float64
	for _, variance := range u.Variances {
		sum += variance
	}
	return sum * (1 - u.Repeated)
}

// setLeastVariance sets Repeated, once the variances have changed.
func (u *Unbiased) setLeastVariance(least float64) {
	u.Repeated = 0
	if most := u.leastVariance(); most > least {
		u.Repeated = 1 - least/most
	}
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
	least := u.leastVariance()
	for i, count := range other.Counts {
		to := i
		if places != nil {
			to = places[i]
		}
		if to < 0 {
			continue
		}
		repeated := 2 * u.Lasting[to] * entry(other.Lasting, i)
		least += other.Variances[i] * (1 - other.Repeated)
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
	u.setLeastVariance(least)
	u.Step, u.PerHolder = max(u.Step, other.Step), max(u.PerHolder, other.PerHolder)
	u.Collision += other.Collision
	u.Reports += other.Reports
	u.Provisional = u.Provisional || other.Provisional
}

func (u Unbiased) nullVariance(i int) float64 {
	if i < len(u.NullVariances) {
		return u.NullVariances[i]
	}
	return u.Variances[i]
}
