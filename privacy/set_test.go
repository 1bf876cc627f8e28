package privacy

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func countSets(t *testing.T, m *Mechanism, rng *Rand, fleet []Item) Unbiased {
	t.Helper()
	counters := make([]int64, m.Counters())
	var cells []uint32
	for _, item := range fleet {
		report, err := m.Randomize(rng, item, new(Memo))
		if err == nil {
			cells, err = m.Cells(cells[:0], report)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, cell := range cells {
			counters[cell]++
		}
	}
	u, err := m.Estimate(counters, int64(len(fleet)), nil)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// The seed is fixed, so no run fails by chance.
const setTrials = 1000

// checkFlags runs a fleet with one flag on every device, one on half, one on a
// few and one on none. It checks bias and coverage, and returns each flag's
// variance as a multiple of what the rates give, and its mean margin.
func checkFlags(t *testing.T, m *Mechanism, devices int) (variances, margins [4]float64) {
	t.Helper()
	half, few, n, rng := devices/2, devices/25, float64(devices), seeded(1)
	fleet := slices.Concat(slices.Repeat([]Item{SetItem(0, 1)}, half), slices.Repeat([]Item{SetItem(0, 2)}, few), slices.Repeat([]Item{SetItem(0)}, half-few))
	truth := []float64{n, float64(half), float64(few), 0}
	var misses, squares, covered [4]float64
	for range setTrials {
		u := countSets(t, m, rng, fleet)
		u.Counts, u.Variances = u.Counts[:len(truth)], u.Variances[:len(truth)]
		for i, e := range Refine(u, n*float64(m.params.Values), false) {
			miss := e.Unbiased - truth[i]
			misses[i], squares[i] = misses[i]+miss, squares[i]+miss*miss
			margins[i] += (e.High - e.Low) / 2 / n / setTrials
			if e.Low <= truth[i] && truth[i] <= e.High {
				covered[i]++
			}
		}
	}
	for i, count := range truth {
		if math.Abs(misses[i]) > sigmas*math.Sqrt(squares[i]) || covered[i] < 0.94*setTrials {
			t.Errorf("%+v, flag %d: bias %.2f, coverage %.3f", m.params, i, misses[i]/setTrials, covered[i]/setTrials)
		}
		variances[i] = squares[i] / setTrials / m.rates().Variance(count, n)
	}
	return variances, margins
}

func checkPlannedMargin(t *testing.T, spec Spec, devices int64, margins [4]float64) {
	t.Helper()
	if plan, err := PlanEpsilon(spec, devices); err != nil || math.Abs(plan.WorstMargin/slices.Max(margins[:])-1) > 0.1 {
		t.Errorf("%+v: margins are %.3f, and the plan says %.3f, %v", spec, margins, plan.WorstMargin, err)
	}
}

func TestSetsAreUnbiasedCoveredAndAsPlanned(t *testing.T) {
	const devices = 100
	for _, spec := range []Spec{
		{Epsilon: 0.5, Values: 30, Set: true},
		{Epsilon: 2, Values: 30, Set: true},
		{Epsilon: 8, Values: 30, Set: true},
		{Epsilon: 6, Values: 4, Set: true},
		{Epsilon: 1, Values: 30, MaxFlags: 2},
		{Epsilon: 8, Values: 30, MaxFlags: 3},
		{Epsilon: 2, Values: 4, Set: true, Mechanism: oue},
	} {
		m := mustNew(t, spec)
		variances, margins := checkFlags(t, m, devices)
		// A variance's relative deviation is at most that of a Poisson count in steps of one report.
		events := m.rates().Variance(0, devices) * m.rates().Gap() * m.rates().Gap()
		if spread := sigmas * math.Sqrt((2+1/events)/setTrials); slices.Min(variances[:]) < 1-spread || slices.Max(variances[:]) > 1+spread {
			t.Errorf("%+v: variances are %.2f of theory", m.params, variances)
		}
		checkPlannedMargin(t, spec, devices, margins)
	}
}

func TestPollingHelpsRareAndUniversalFlags(t *testing.T) {
	const devices = 200
	for _, spec := range []Spec{{Epsilon: 2, Values: 6, Set: true}, {Epsilon: 4, Values: 8, Set: true}, {Epsilon: 12, Values: 60, Set: true}} {
		variances, margins := checkFlags(t, mustNew(t, spec), devices)
		// A variance has a relative deviation of sqrt(2/setTrials) = 0.045.
		if math.Abs(variances[1]-1) > 0.2 || max(variances[0], variances[2], variances[3]) > 0.9 {
			t.Errorf("%+v: variances are %.2f of the worst", spec, variances)
		}
		checkPlannedMargin(t, spec, devices, margins)
	}
}

func TestAutoIsTheMostAccurateDesignForASet(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		k, epsilon := rapid.IntRange(1, MaxSetFlags).Draw(rt, "flags"), rapid.Float64Range(0.01, MaxEpsilon).Draw(rt, "epsilon")
		spec := Spec{Epsilon: epsilon, Values: k, Set: true, MaxFlags: rapid.IntRange(0, k).Draw(rt, "most")}
		m := mustNew(t, spec)
		spec.Mechanism = grr
		least := mustNew(t, spec).meanVariance()
		for d := 1; d <= k; d++ { // d flags, each bit at ε/d
			gap := math.Tanh(epsilon / float64(2*d))
			least = min(least, (float64(k)/float64(d)/(gap*gap)-1)/4)
		}
		if m.meanVariance() > 1.011*least || m.ReportSize() > MaxSetFlags/8+1 {
			rt.Fatalf("%+v has variance %v in %d bytes, and another design %v", m.params, m.meanVariance(), m.ReportSize(), least)
		}
	})
}

func TestSetParamsOutOfRangeAreRefused(t *testing.T) {
	for _, c := range []struct {
		params Params
		want   string
	}{
		{Params{Mechanism: flags, Values: 5}, "run is 0"},
		{Params{Mechanism: flags, Values: 5, Run: 6}, "run is 6"},
		{Params{Mechanism: flags, Values: 100, Run: 64}, "run is 64"},
		{Params{Mechanism: flags, Run: 1}, "0 flags"},
		{Params{Mechanism: flags, Values: MaxSetFlags + 1, Run: 1}, "1001 flags"},
		{Params{Mechanism: flags, Values: 5, Run: 1, Padding: 1}, "another mechanism"},
		{Params{Mechanism: oue, Values: 5, Padding: 2, EpsilonInf: 2}, "memoizes nothing"},
		{Params{Mechanism: privset, Values: 5, Subset: 1}, "padding is 0"},
		{Params{Mechanism: privset, Values: 5, Padding: 2, Subset: 3}, "subset is 3"},
		{Params{Mechanism: privset, Values: 5, Groups: 2, Padding: 2, Subset: 1}, "2 groups"},
		{Params{Mechanism: grr, Values: 6, Groups: 2, Padding: 2}, "private groups"},
		{Params{Mechanism: grr, Values: 5, Run: 1}, "another mechanism"},
		{Params{Mechanism: grr, Values: 5, Padding: -1}, "padding is -1"},
		{Params{Mechanism: grr, Values: 5, Padding: 6}, "padding is 6"},
		{Params{Mechanism: lgrr, Values: 5, Padding: 2}, "longitudinal"},
		{Params{Mechanism: cms, Values: 5, Padding: 2, Rows: 2, Width: 2}, "sketch"},
	} {
		c.params.Epsilon = 1
		if _, err := New(c.params); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.params, err, c.want)
		}
	}
}

func TestSetsAndSingleValuesAreNotMistakenForEachOther(t *testing.T) {
	set, enum := mustNew(t, Spec{Epsilon: 1, Values: 5, Set: true}), mustNew(t, Spec{Epsilon: 1, Values: 5})
	for _, item := range []Item{SetItem(5), SetItem(-1), SetItem(1, math.MaxInt), {Index: 1}, {Text: "a"}} {
		if _, err := set.Randomize(seeded(1), item, nil); err == nil {
			t.Errorf("a set of 5 flags takes %v", item)
		}
	}
	if _, err := enum.Randomize(seeded(1), SetItem(1), nil); err == nil {
		t.Error("a dictionary takes a set")
	}
}

// The first payload was worked out from docs/mechanisms.md.
func TestARunOfFlagsWrapsAround(t *testing.T) {
	m, err := New(Params{Mechanism: flags, Epsilon: 1, Values: 30, Run: 3})
	if err != nil {
		t.Fatal(err)
	}
	if cells, err := m.Cells(nil, []byte{0x1c, 0x06}); err != nil || !slices.Equal(cells, []uint32{2 * 28, 2*29 + 1, 1}) {
		t.Errorf("got counters %v, %v", cells, err)
	}
	for _, report := range [][]byte{{30, 0}, {0, 8}} {
		if _, err := m.Cells(nil, report); err == nil {
			t.Errorf("%x is counted", report)
		}
	}
}

// The figures are n times the variance of a rare flag's share under PrivSet with its best subset.
func TestAutoMatchesPrivSet(t *testing.T) {
	for size, figures := range map[[2]int][3]float64{
		{20, 3}: {8.5, 1.01, 0.064}, {100, 4}: {14.9, 2.48, 0.11}, {100, 8}: {27.5, 3.87, 0.187}, {500, 8}: {32, 5.6, 0.33},
	} {
		for i, epsilon := range []float64{1, 2, 4} {
			m := mustNew(t, Spec{Epsilon: epsilon, Values: size[0], MaxFlags: size[1]})
			if ratio := m.NullVariance(1) / figures[i]; ratio > 1.05 {
				t.Errorf("%+v has %.2f times the variance of PrivSet", m.params, ratio)
			}
		}
	}
}

func TestSetCountsFlagsAndSizesOfPrivateGroups(t *testing.T) {
	const devices, flag, size = 60, 4 + 1, 8 + 1 // flag 1 of group 1, and the size of group 1
	m, rng, member := mustNew(t, Spec{Epsilon: 3, Values: 8, Groups: 2, MaxFlags: 2}), seeded(1), SetItem(1, 2)
	member.Index = 1
	fleet := slices.Concat(slices.Repeat([]Item{member}, 30), slices.Repeat([]Item{{Index: 1}}, 10), slices.Repeat([]Item{SetItem(0, 1, 2, 3)}, 20))
	var misses, squares, overfull float64
	for range 4 * setTrials {
		u := countSets(t, m, rng, fleet)
		miss := u.Counts[flag] - 0.75*u.Counts[size]
		misses, squares = misses+miss, squares+miss*miss
		overfull += u.Counts[size-1] / (4 * setTrials)
	}
	if math.Abs(misses) > sigmas*math.Sqrt(squares) {
		t.Errorf("the bias is %.2f", misses/(4*setTrials))
	}
	within(t, "size of a group whose devices have too many flags", overfull, 20, sigmas*math.Sqrt(m.rates().Variance(20, devices)/(4*setTrials))/20)
	want := m.rates().Variance(30, devices) + 0.75*0.75*m.rates().Variance(40, devices) - 2*0.75*m.FlagCovariance(30, 10, 20)
	within(t, "variance of a flag against its group's size", squares/(4*setTrials), want, sigmas*math.Sqrt(2.0/(4*setTrials)))
}
