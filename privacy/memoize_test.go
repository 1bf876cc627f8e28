package privacy

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"
)

// memoizedCases has each design that auto can memoize, with an item for it.
var memoizedCases = []struct {
	spec Spec
	item Item
}{
	{Spec{Epsilon: 1, Values: 3}, Item{Index: 1}},
	{Spec{Epsilon: 1, Values: 96}, Item{Index: 1}},
	{Spec{Epsilon: 1}, Item{Text: "value 1"}},
	{Spec{Epsilon: 1, Values: 6, Set: true}, SetItem(1, 4)},
	{Spec{Epsilon: 1, Values: 30, MaxFlags: 1}, SetItem(1)},
	{Spec{Epsilon: 1, Values: 30, MaxFlags: 2}, SetItem(1, 4)},
	{Spec{Epsilon: 1, Values: 12, Groups: 2, MaxFlags: 2}, SetItem(1, 4)},
}

func addReport(t testing.TB, m *Mechanism, rng *Rand, item Item, memo *Memo, counters []int64) {
	t.Helper()
	report, err := m.Randomize(rng, item, memo)
	if err != nil {
		t.Fatal(err)
	}
	cells, err := m.Cells(nil, report)
	if err != nil {
		t.Fatal(err)
	}
	for _, cell := range cells {
		counters[cell]++
	}
}

func TestMemoizingCostsLittleInOneWindow(t *testing.T) {
	for _, values := range []int{2, 3, 4, 5, 6, 8, 9, 14, 16, 22, 32, 41, 60, 96, 130, 400, 1000, 10_000} {
		for _, epsilon := range []float64{0.1, 0.5, 1, 1.5, 2, 3, 4, 6, 8} {
			m, fresh := mustNew(t, Spec{Epsilon: epsilon, Values: values, Memoize: true}), mustNew(t, Spec{Epsilon: epsilon, Values: values})
			if values == 96 {
				fresh = mustNew(t, specFor(ss, epsilon, values))
			}
			if ratio := m.meanVariance() / fresh.meanVariance(); ratio > 1.25 || m.params.EpsilonInf != epsilon+1 {
				t.Errorf("%+v has %.2f times the variance of %s", m.params, ratio, fresh.params.Mechanism)
			}
		}
	}
}

func TestMemoizedDefaultTakesPairsAndNoLargeSubset(t *testing.T) {
	for _, c := range []struct {
		epsilon float64
		values  int
		want    string
	}{{4, 96, ss}, {3, 40, ss}, {1, 9, ss}, {2, 96, pgr}, {1, 6, lgrr}, {2, 14, lgrr}} {
		if p := mustNew(t, Spec{Epsilon: c.epsilon, Values: c.values, Memoize: true}).params; p.Mechanism != c.want || p.Subset > 2 {
			t.Errorf("auto picks %+v, want %s", p, c.want)
		}
	}
}

func TestMemoizedDefaultMatchesSubsetSelectionOnAdult(t *testing.T) {
	truth := dataset(t, "adult_hours")
	for _, epsilon := range []float64{1, 2, 4} {
		const fleets = 16
		m, rng, got := mustNew(t, Spec{Epsilon: epsilon, Values: len(truth), Memoize: true}), seeded(1), 0.0
		for range fleets {
			got += meanSquare(simulate(t, m, rng, truth).Counts, truth) / fleets
		}
		want := 1e6 * mustNew(t, specFor(ss, epsilon, len(truth))).meanVariance() / float64(sum(truth))
		t.Logf("ε = %v: %s has %.3f times the error of ss", epsilon, m.params.Mechanism, got/want)
		if got > 1.25*want {
			t.Errorf("ε = %v: the error is %.3g, and that of ss %.3g", epsilon, got, want)
		}
	}
}

func TestAYearOfReportsRepeatsOneAnswerAcrossRestarts(t *testing.T) {
	for _, c := range append(memoizedCases[1:], struct {
		spec Spec
		item Item
	}{Spec{Epsilon: 2, Values: 1, Mean: true}, Item{Fraction: 0.37}}) {
		c.spec.Memoize = true
		const days = 365
		m, rng, memo, seen, most := mustNew(t, c.spec), seeded(1), new(Memo), map[string]float64{}, 0.0
		for range days {
			report, err := m.Randomize(rng, c.item, memo)
			if err != nil {
				t.Fatal(err)
			}
			seen[string(report)]++
			most, memo = max(most, seen[string(report)]), restarted(t, memo)
		}
		p := m.memoized.second.Chance()
		p += (1 - p) / math.Exp(m.logOutputs())
		if math.Abs(most-days*p) > sigmas*math.Sqrt(days*p*(1-p)) {
			t.Errorf("%+v: the commonest report came %v times, want about %.0f", m.params, most, days*p)
		}
		if stored, _ := memo.MarshalBinary(); len(stored) != memoHeader+4 {
			t.Errorf("%+v: the memo has grown to %d bytes", m.params, len(stored))
		}
	}
}

func TestMemoizedCountsAreUnbiasedAndTheirSumsCovered(t *testing.T) {
	const devices, windows, fleets = 60, 6, 250
	for _, c := range memoizedCases {
		c.spec.Memoize = true
		t.Run(fmt.Sprint(c.spec), func(t *testing.T) {
			t.Parallel()
			p := mustNew(t, c.spec).params
			if p.sketched() {
				p.Rows = 4
			}
			m, rng := build(p), seeded(1)
			var misses, squares, stated float64
			for range fleets {
				memos, total := make([]Memo, devices), NewUnbiased(max(p.Values+p.Groups, 2))
				for range windows {
					counters := make([]int64, m.Counters())
					for i := range memos {
						addReport(t, m, rng, c.item, &memos[i], counters)
					}
					u, err := m.Estimate(counters, devices, names(2))
					if err != nil {
						t.Fatal(err)
					}
					total.Add(u, nil)
				}
				miss := total.Counts[1] - devices*windows
				misses, squares, stated = misses+miss, squares+miss*miss, stated+total.Variances[1]
			}
			// The seed is fixed. Leaving out the lasting noise would give a ratio above 2.
			if math.Abs(misses) > sigmas*math.Sqrt(squares) || squares > 1.3*stated || squares < 0.6*stated {
				t.Errorf("bias %.1f, and %.2f times the stated variance", misses/fleets, squares/stated)
			}
		})
	}
}

// historyChance is the exact probability of a sequence of reports, given the values
// behind them. first[value][answer] and second[answer][report] are the two rounds.
func historyChance(first, second [][]float64, values, reports []int) float64 {
	chance := 1.0
	for value := range first {
		sum := 0.0
		for answer, p := range first[value] {
			for day, held := range values {
				if held == value {
					p *= second[answer][reports[day]]
				}
			}
			sum += p
		}
		chance *= sum
	}
	return chance
}

func sequences(symbols, length int) [][]int {
	all := [][]int{nil}
	for range length {
		var longer [][]int
		for _, s := range all {
			for symbol := range symbols {
				longer = append(longer, append(s[:len(s):len(s)], symbol))
			}
		}
		all = longer
	}
	return all
}

func TestPrintedBoundsHoldOnEveryShortHistory(t *testing.T) {
	for _, c := range []struct {
		params  Params
		favored [][]int // the outputs that each value favors
	}{
		{Params{Mechanism: lgrr, Epsilon: 2, EpsilonInf: 4, Values: 2}, [][]int{{0}, {1}}},
		{Params{Mechanism: lgrr, Epsilon: 0.3, EpsilonInf: 1.3, Values: 3}, [][]int{{0}, {1}, {2}}},
		{Params{Mechanism: piecewise, Epsilon: 1, EpsilonInf: 2, Values: 1, Levels: 3}, [][]int{{0, 1}, {1, 2}, {2, 3}}},
		{Params{Mechanism: ss, Epsilon: 1, EpsilonInf: 2, Values: 4, Subset: 2}, [][]int{{0, 1, 2}, {0, 3, 4}, {1, 3, 5}, {2, 4, 5}}},
	} {
		m := build(c.params)
		outputs, favored := int(math.Round(math.Exp(m.logOutputs()))), float64(len(c.favored[0]))
		weight := func(epsilon float64) float64 { return favored*math.Expm1(epsilon) + float64(outputs) }
		repeat := math.Expm1(c.params.Epsilon) / weight(c.params.Epsilon) / (math.Expm1(c.params.EpsilonInf) / weight(c.params.EpsilonInf))
		var first, second [][]float64
		for _, likely := range c.favored {
			row := make([]float64, outputs)
			for answer := range row {
				row[answer] = 1 / weight(c.params.EpsilonInf)
			}
			for _, answer := range likely {
				row[answer] *= math.Exp(c.params.EpsilonInf)
			}
			first = append(first, row)
		}
		for answer := range outputs {
			row := make([]float64, outputs)
			for report := range row {
				row[report] = (1 - repeat) / float64(outputs)
			}
			row[answer] += repeat
			second = append(second, row)
		}
		for days := 1; days <= 4; days++ {
			var unchanging, changing float64
			histories := sequences(len(first), days)
			for _, reports := range sequences(outputs, days) {
				least, most, leastSame, mostSame := 1.0, 0.0, 1.0, 0.0
				for i, values := range histories {
					p := historyChance(first, second, values, reports)
					least, most = min(least, p), max(most, p)
					if i%((len(histories)-1)/(len(first)-1)) == 0 { // the same value on every day
						leastSame, mostSame = min(leastSame, p), max(mostSame, p)
					}
				}
				unchanging, changing = max(unchanging, math.Log(mostSame/leastSame)), max(changing, math.Log(most/least))
			}
			if bound := m.UnchangingEpsilon(int64(days)); unchanging > bound+1e-9 || days == 4 && unchanging < 0.6*bound {
				t.Errorf("%+v, %d days of one value: the loss is %v, and the bound %v", c.params, days, unchanging, bound)
			}
			if bound := m.HistoryEpsilon(int64(days)); changing > bound+1e-9 || changing < 0.35*bound {
				t.Errorf("%+v, %d days of any values: the loss is %v, and the bound %v", c.params, days, changing, bound)
			}
		}
	}
}

func TestNearbyNumbersShareAMemoizedAnswer(t *testing.T) {
	m, rng, memo := mustNew(t, Spec{Epsilon: 2, Values: 1, Mean: true, Memoize: true}), seeded(1), new(Memo)
	for i := range 100 {
		addReport(t, m, rng, Item{Fraction: 0.4 + float64(i)/1e4}, memo, make([]int64, m.Counters()))
	}
	if m.Loss(memo) > 2*m.params.EpsilonInf {
		t.Errorf("a number that barely moves drew answers worth ε = %v", m.Loss(memo))
	}
}

// A build that derived other answers from a stored memo would spend privacy again.
func TestStoredMemoGivesTheSameAnswersInTheGeneralSecondRound(t *testing.T) {
	var got [][]byte
	for _, c := range memoizedCases[1:] {
		c.spec.Memoize, c.spec.EpsilonInf = true, c.spec.Epsilon+1e-12
		m := mustNew(t, c.spec)
		report, err := m.Randomize(NewRand(), c.item, &Memo{owner: m.memoOwner, secret: [32]byte{1, 2, 3}})
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, m.memoOwner[:2], report)
	}
	if got, want := fmt.Sprintf("%x", bytes.Join(got, nil)), "5b9d46e590010b03747af00501ca1c0fecc08050040057e00f"; got != want {
		t.Errorf("got %s", got)
	}
}

// Earlier reports can give away the memoized answer, and then only the second round protects the next one.
func TestRevealsGivesTheLossOfAReportAfterOthers(t *testing.T) {
	m := build(Params{Mechanism: lgrr, Epsilon: 2, EpsilonInf: 3, Values: 2})
	keep := (1 + math.Tanh(1)/math.Tanh(1.5)) / 2
	if loss := math.Log(keep / (1 - keep)); loss <= 2.45 || loss > 2.46 || !strings.Contains(m.Reveals(), "ε = 2.46 ") {
		t.Errorf("the loss is %g, and the text is %q", loss, m.Reveals())
	}
}

func TestOneMemoizedReportHasTheRatesOfAFreshOne(t *testing.T) {
	for _, c := range memoizedCases {
		c.spec.Memoize = true
		params, err := Resolve(c.spec)
		if err != nil {
			t.Fatal(err)
		}
		memoizing := build(params)
		fresh, err := New(params.Fresh())
		if err != nil || fresh.Longitudinal() || !memoizing.Longitudinal() || fresh.Counters() != memoizing.Counters() {
			t.Fatalf("%+v became %+v (%v)", params, params.Fresh(), err)
		}
		if a, b := memoizing.rates(), fresh.rates(); math.Abs(a.Other-b.Other) > 1e-9 || math.Abs(a.Gap()-b.Gap()) > 1e-9 {
			t.Errorf("%s has the rates %+v, and %+v with fresh noise", params.Mechanism, a, b)
		}
	}
	if hashed := (Params{Mechanism: loloha, Epsilon: 1, EpsilonInf: 2}); hashed.Fresh() != hashed {
		t.Error("loloha has no fresh form with the same counters")
	}
}
