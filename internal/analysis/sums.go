package analysis

import (
	"math"
	"slices"

	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// term is one count of an Unbiased, with its weight.
type term struct {
	cell   int
	weight float64
}

// runningSum is a weighted sum of counts that grows term by term, and can be read after each.
type runningSum struct {
	count, weight, covariance float64
	// These add up squared weights times each count's variance, null variance, covariance term and lasting variance.
	variance, nullVariance, ownCovariance, lasting float64
	largestWeight                                  float64
}

func (s *runningSum) add(u *privacy.Unbiased, t term) {
	square := t.weight * t.weight
	s.count += t.weight * u.Counts[t.cell]
	s.weight += t.weight
	s.covariance += t.weight * u.Covariances[t.cell]
	s.variance += square * u.Variances[t.cell]
	s.nullVariance += square * u.NullVariances[t.cell]
	s.ownCovariance += square * u.Covariances[t.cell]
	s.lasting += square * u.Lasting[t.cell] * u.Lasting[t.cell]
	s.largestWeight = max(s.largestWeight, math.Abs(t.weight))
}

// store makes the sum so far one of out's counts. Its variance is that of [privacy.Unbiased.LinearVariance].
func (s *runningSum) store(out *privacy.Unbiased, i int) {
	pairs := 2 * (s.weight*s.covariance - s.ownCovariance)
	out.Counts[i], out.Covariances[i] = s.count, s.weight*s.covariance
	out.Variances[i], out.NullVariances[i] = max(0, s.variance+pairs), max(0, s.nullVariance+pairs)
	out.Lasting[i] = lastingPart(out.Variances[i], s.lasting, s.variance)
}

// combine gives weighted sums of u's counts, with their noise. The covariances of the result hold
// only if all sums have the same total weight and share no cell.
func combine(u privacy.Unbiased, sums [][]term) privacy.Unbiased {
	out := privacy.NewUnbiased(len(sums))
	out.Reports, out.Provisional, out.Repeated = u.Reports, u.Provisional, u.Repeated
	for i, terms := range sums {
		var sum runningSum
		for _, t := range terms {
			sum.add(&u, t)
		}
		sum.store(&out, i)
		out.Step = max(out.Step, sum.largestWeight*u.Step)
	}
	return out
}

// setCount makes a single count one of u's. [privacy.Unbiased.Add] would pass over all of u for each.
func setCount(u *privacy.Unbiased, i int, single privacy.Unbiased) {
	u.Counts[i], u.Lasting[i] = single.Counts[0], single.Lasting[0]
	u.Variances[i], u.NullVariances[i] = single.Variances[0], single.NullVariances[0]
	u.Step, u.PerHolder = max(u.Step, single.Step), max(u.PerHolder, single.PerHolder)
	u.Provisional = u.Provisional || single.Provisional
}

// lastingPart gives the deviation of a sum's noise that returns in every window. It is the same
// part of the sum's variance as lasting is of all, which are variances of the sum's terms.
func lastingPart(variance, lasting, all float64) float64 {
	if all <= 0 {
		return 0
	}
	return math.Sqrt(variance * min(1, lasting/all))
}

// covariancesWithSum gives the covariance of each of n counts, from first on, with their sum.
func covariancesWithSum(u privacy.Unbiased, first, n int) []float64 {
	terms, sum := u.Covariances[first:][:n], 0.0
	for _, term := range terms {
		sum += term
	}
	covariances := make([]float64, n)
	for i, term := range terms {
		covariances[i] = u.Variances[first+i] + float64(n-2)*term + sum
	}
	return covariances
}

// gather gives n sums, each of the cells that place sends to it.
func gather(u privacy.Unbiased, n int, place func(cell int) int) privacy.Unbiased {
	sums := make([][]term, n)
	for cell := range u.Counts {
		sums[place(cell)] = append(sums[place(cell)], term{cell, 1})
	}
	return combine(u, sums)
}

// total adds up counts that versions list in different places, and notes how many reports could
// have gone to each.
type total struct {
	privacy.Unbiased
	outOf []int64
}

func newTotal(n int) *total { return &total{privacy.NewUnbiased(n), make([]int64, n)} }

// add sends count i of u to places[i].
func (t *total) add(u privacy.Unbiased, places []int) {
	listed, shared := make([]bool, len(t.outOf)), false
	for _, place := range places {
		if listed[place] {
			shared = true
		} else {
			listed[place] = true
			t.outOf[place] += u.Reports
		}
	}
	if shared {
		u, places = gather(u, len(t.outOf), func(cell int) int { return places[cell] }), nil
	}
	step, perHolder := addSteps(t.Step, u.Step, u), addSteps(t.PerHolder, u.PerHolder, u)
	t.Add(u, places)
	t.Step, t.PerHolder = step, perHolder
}

// addSteps gives how far one device can move a sum that u joins, from how far it can move the sum
// so far and u. Memoized noise moves all of a device's reports the same way, so its steps add up.
func addSteps(soFar, step float64, u privacy.Unbiased) float64 {
	if slices.ContainsFunc(u.Lasting, func(deviation float64) bool { return deviation > 0 }) {
		return soFar + step
	}
	return max(soFar, step)
}

// values refines the counts, which sum to limit if exhaustive and otherwise to at most that.
func (t *total) values(limit float64, exhaustive bool) []histogram.Value {
	estimates := privacy.Refine(t.Unbiased, limit, exhaustive)
	if exhaustive && slices.Min(t.outOf) < t.Reports {
		t.confine(estimates, limit)
	}
	return t.toValues(estimates)
}

// confine corrects the values that only some versions list. Refining moves counts by amounts that
// suit the noise of all reports, which can swamp a count of few of them. Such a count goes back
// inside its own interval, and the values that every version lists make up the difference.
func (t *total) confine(estimates []privacy.Estimate, limit float64) {
	left, common := limit, 0.0
	for i, plain := range privacy.Intervals(t.Unbiased, limit, true) {
		e := &estimates[i]
		if t.outOf[i] == t.Reports {
			common += e.Estimate
			continue
		}
		if 2*t.outOf[i] < t.Reports {
			e.Estimate, e.Low, e.High = ratio.Clamp(e.Estimate, plain.Low, plain.High), plain.Low, plain.High
		}
		e.Estimate = ratio.Clamp(e.Estimate, 0, float64(t.outOf[i]))
		left -= e.Estimate
	}
	if common == 0 {
		estimates[len(estimates)-1].Estimate = max(left, 0) // Every version has the catch-all.
		return
	}
	for i := range estimates {
		if t.outOf[i] == t.Reports {
			estimates[i].Estimate *= max(left, 0) / common
		}
	}
}

// toValues keeps each count within the reports that could hold its value.
func (t *total) toValues(estimates []privacy.Estimate) []histogram.Value {
	values := make([]histogram.Value, len(estimates))
	for i, e := range estimates {
		base := float64(t.outOf[i])
		values[i] = histogram.Value{Estimate: min(e.Estimate, base), Unbiased: e.Unbiased, Low: e.Low, High: min(e.High, base), Detected: e.Detected}
		if t.outOf[i] < t.Reports {
			values[i].OutOf = t.outOf[i]
		}
	}
	return values
}

// label names values in place, and splits off the catch-all if there is one after them.
func label(values []histogram.Value, labels []string) (listed []histogram.Value, other *histogram.Value) {
	round(values)
	for i, name := range labels {
		values[i].Value = name
	}
	if len(values) > len(labels) {
		other = &values[len(labels)]
	}
	return values[:len(labels):len(labels)], other
}

// round keeps three decimals, which halves the JSON. Each estimate carries what it lost over to the
// next, so that their sum stays right however many there are.
func round(values []histogram.Value) {
	const scale = 1000
	carry := 0.0
	for i := range values {
		v := &values[i]
		if v.Estimate > 0 {
			exact := v.Estimate*scale + carry
			rounded := ratio.Clamp(math.Round(exact), 0, math.Ceil(v.Estimate*scale))
			v.Estimate, carry = rounded/scale, exact-rounded
		}
		// Adding zero turns -0 into 0.
		v.Unbiased = math.Round(v.Unbiased*scale)/scale + 0
		v.Low = min(math.Floor(v.Low*scale)/scale, v.Estimate) + 0
		v.High = max(math.Ceil(v.High*scale)/scale, v.Estimate) + 0
	}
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
