package privacy

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var concrete = slices.Concat(oneRound, longitudinal)

// compact gives sketches few rows, so that a test can afford many fleets.
func compact(t testing.TB, spec Spec) *Mechanism {
	t.Helper()
	p := mustNew(t, spec).params
	if p.sketched() {
		p.Rows = 32
	}
	if p.Mechanism == cms {
		p.Width = 256
	}
	m, err := New(p)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestEveryPositionIsRandomizedAtTheStatedRate(t *testing.T) {
	for _, name := range concrete {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, values := range []int{7, 8, 9, 64, 65} {
				m := compact(t, specFor(name, 1.5, values))
				for _, held := range []int{0, values - 1} {
					truth := make([]int, values)
					truth[held] = 1500
					u := simulate(t, m, seeded(uint64(values+held)), truth)
					for i, count := range u.Counts {
						if limit := sigmas * (math.Sqrt(u.Variances[i]) + u.Step + u.Collision); math.Abs(count-float64(truth[i])) > limit {
							t.Errorf("position %d of %d counts %.0f, want %d ± %.0f", i, values, count, truth[i], limit)
						}
					}
				}
			}
		})
	}
}

func TestUnsentValueHasASignedCount(t *testing.T) {
	for _, spec := range []Spec{{Epsilon: 1, Values: 200}, {Epsilon: 1}, {Mechanism: hcms, Epsilon: 1}} {
		truth := make([]int, 200)
		truth[0] = 1000
		u := simulate(t, compact(t, spec), seeded(1), truth)
		unsent := Refine(u, 1000, spec.Values > 0)[1:]
		if !slices.ContainsFunc(unsent, func(e Estimate) bool { return e.Unbiased < 0 }) {
			t.Errorf("%+v: no unsent value has a negative count", spec)
		}
		for _, e := range unsent {
			if math.Abs(e.Unbiased) > sigmas*math.Sqrt(u.NullVariances[1]) || e.Estimate < 0 || e.Low >= e.Unbiased || e.High <= e.Unbiased {
				t.Errorf("%+v: an unsent value is %+v", spec, e)
			}
		}
	}
}

func TestOneValueIsCountedExactly(t *testing.T) {
	for _, name := range Mechanisms() {
		got := Refine(simulate(t, compact(t, specFor(name, 1, 1)), seeded(1), []int{20}), 20, true)
		if want := (Estimate{20, 20, 20, 20, true}); len(got) != 1 || got[0] != want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAnyResolvedMechanismAcceptsItsOwnReports(t *testing.T) {
	rng := seeded(1)
	rapid.Check(t, func(rt *rapid.T) {
		spec := specFor(rapid.SampledFrom(Mechanisms()).Draw(rt, "mechanism"), rapid.Float64Range(MinEpsilon, 19).Draw(rt, "epsilon"), rapid.IntRange(1, 8*MaxReportSize).Draw(rt, "values"))
		m := mustNew(t, spec)
		encoded, _ := json.Marshal(m.params)
		var decoded Params
		if err := json.Unmarshal(encoded, &decoded); err != nil || decoded != m.params {
			rt.Fatalf("%s came back as %+v, %v", encoded, decoded, err)
		}
		report, err := m.Randomize(rng, Item{Index: rapid.IntRange(0, spec.Values-1).Draw(rt, "index")}, new(Memo))
		if err != nil {
			rt.Fatal(err)
		}
		if err := checkCells(m, report); err != nil {
			rt.Fatal(err)
		}
	})
}

// checkCells returns Cells' own error, and panics if its result is unsound.
func checkCells(m *Mechanism, report []byte) error {
	cells, err := m.Cells([]uint32{7}, report)
	if cells[0] != 7 || err != nil && len(cells) != 1 {
		panic("Cells changed dst")
	}
	slices.Sort(cells[1:])
	for i, cell := range cells[1:] {
		if int(cell) >= m.Counters() || i > 0 && cell <= cells[i] {
			panic(fmt.Sprintf("cell %d is repeated or outside %d counters", cell, m.Counters()))
		}
	}
	return err
}

func TestImpossibleReportsAreRefused(t *testing.T) {
	list, bitmap := Params{Mechanism: ss, Values: 100, Subset: 2}, Params{Mechanism: ss, Values: 7, Subset: 2}
	for name, c := range map[string]struct {
		params Params
		report []byte
	}{
		"empty":          {Params{Mechanism: grr, Values: 5}, nil},
		"too long":       {Params{Mechanism: grr, Values: 5}, []byte{0, 0}},
		"past the end":   {Params{Mechanism: grr, Values: 5}, []byte{5}},
		"padding bit":    {Params{Mechanism: oue, Values: 7}, []byte{0x80}},
		"too many bits":  {bitmap, []byte{0b111}},
		"too few bits":   {bitmap, []byte{0b1}},
		"repeated value": {list, []byte{3, 3}},
		"unsorted list":  {list, []byte{4, 3}},
		"unknown value":  {list, []byte{4, 100}},
		"unknown point":  {Params{Mechanism: pgr, Values: 10, Field: 3}, []byte{13}},
		"unknown row":    {Params{Mechanism: hcms, Rows: 4, Width: 8}, []byte{0, 4, 0}},
		"unknown column": {Params{Mechanism: hcms, Rows: 4, Width: 8}, []byte{0, 0, 16}},
	} {
		c.params.Epsilon = 1
		m, err := New(c.params)
		if err != nil {
			t.Fatal(err)
		}
		if checkCells(m, c.report) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestCellsDoesNotAllocate(t *testing.T) {
	for _, name := range concrete {
		m, cells := mustNew(t, specFor(name, 2, 96)), make([]uint32, 0, 1024)
		report, _ := m.Randomize(seeded(1), Item{}, new(Memo))
		if n := testing.AllocsPerRun(10, func() { _, _ = m.Cells(cells, report) }); n > 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}

func TestMisuseIsAnError(t *testing.T) {
	m, rng := mustNew(t, specFor(lgrr, 1, 3)), seeded(1)
	second := func(_ []byte, err error) error { return err }
	estimate := func(counters ...int64) error { _, err := m.Estimate(counters, 5, nil); return err }
	for name, err := range map[string]error{
		"negative index":    second(m.Randomize(rng, Item{Index: -1}, new(Memo))),
		"index past end":    second(m.Randomize(rng, Item{Index: 3}, new(Memo))),
		"no memo":           second(m.Randomize(rng, Item{}, nil)),
		"short sketch":      estimate(2, 3),
		"negative counter":  estimate(-1, 3, 3),
		"counter too large": estimate(6, 0, 0),
	} {
		if err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestResolveNamesTheFault(t *testing.T) {
	for _, c := range []struct {
		spec Spec
		want string
	}{
		{Spec{Values: 3}, "epsilon is 0"},
		{Spec{Epsilon: -1}, "epsilon is -1"},
		{Spec{Epsilon: math.NaN()}, "epsilon is NaN"},
		{Spec{Epsilon: math.Inf(1)}, "epsilon is +Inf"},
		{Spec{Epsilon: 21}, "to 20"},
		{Spec{Epsilon: 1, EpsilonInf: math.NaN(), Values: 3}, "epsilon_inf is NaN"},
		{Spec{Epsilon: 2, EpsilonInf: 2, Values: 3}, "not below epsilon_inf"},
		{Spec{Mechanism: loloha, Epsilon: 1, EpsilonInf: 2}, "needs a dictionary"},
		{Spec{Mechanism: grr, Epsilon: 1, Values: 1, Mean: true}, "does not suit"},
		{Spec{Epsilon: 1, Values: MaxValues + 1}, "outside the range"},
		{Spec{Mechanism: "laplace", Epsilon: 1}, "unknown mechanism"},
		{Spec{Mechanism: grr, Epsilon: 1}, "needs a dictionary"},
		{Spec{Mechanism: grr, Epsilon: 1, EpsilonInf: 2, Values: 3}, "memoizes nothing"},
		{Spec{Mechanism: loloha, Epsilon: 1, Values: 3}, "set epsilon_inf"},
		{Spec{Mechanism: oue, Epsilon: 1, Values: 40_000}, "5000 bytes"},
		{Spec{Epsilon: 1, Values: 3, HashRange: 2}, "takes no hash_range"},
		{Spec{Epsilon: 1, EpsilonInf: 2, Values: 30, HashRange: 4}, "must be a prime"},
		{Spec{Epsilon: 1, EpsilonInf: 2, Values: 96, HashRange: 2, Devices: 6349}, "needs 6350 devices"},
		{Spec{Epsilon: 1, EpsilonInf: 2, Values: 96, Devices: 500}, "fewer than 50"},
	} {
		if _, err := Resolve(c.spec); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.spec, err, c.want)
		}
	}
}

func TestNewRefusesHostileParams(t *testing.T) {
	for _, p := range []Params{
		{Mechanism: auto, Values: 10},
		{Mechanism: ss, Values: 10},
		{Mechanism: ss, Values: 10, Subset: 6},
		{Mechanism: pgr, Values: 10, Field: 4},
		{Mechanism: pgr, Values: 10, Field: math.MaxInt},
		{Mechanism: pgr, Values: MaxValues, Field: 997},
		{Mechanism: grr, Values: 10, Rows: 3},
		{Mechanism: hcms, Rows: 1, Width: 12},
		{Mechanism: hcms, Rows: 4096, Width: 1024},
		{Mechanism: cms, Rows: math.MaxInt, Width: math.MaxInt},
		{Mechanism: olh, Rows: 1, Width: 1, HashRange: 2},
	} {
		p.Epsilon = 1
		if _, err := New(p); err == nil {
			t.Errorf("%+v: accepted", p)
		}
	}
}

func TestAutoIsSmallAndNearlyOptimal(t *testing.T) {
	for _, values := range []int{2, 3, 10, 96, 193, 1000, 10_000, 100_000, MaxValues} {
		for _, epsilon := range []float64{0.1, 0.5, 1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 20} {
			m := mustNew(t, Spec{Epsilon: epsilon, Values: values})
			peer := build(Params{Mechanism: oue, Epsilon: epsilon, Values: values})
			limit := 1.3
			if values == MaxValues {
				limit = 2 // the best field needs too many counters, and the best subset too many bytes
			}
			if ratio := m.meanVariance() / peer.meanVariance(); m.ReportSize() > autoReportSize || ratio > limit {
				t.Errorf("%+v: %d bytes, and %.2f times the variance of oue", m.params, m.ReportSize(), ratio)
			}
			if values >= 1000 && values <= 100_000 && epsilon <= 4 && m.params.Mechanism != pgr {
				t.Errorf("%+v adds to more than one counter", m.params)
			}
		}
	}
}

func FuzzCells(f *testing.F) {
	var mechanisms []*Mechanism
	for i, name := range concrete {
		for j, values := range []int{9, 300} {
			m := mustNew(f, specFor(name, 4, values))
			report, _ := m.Randomize(seeded(1), Item{}, new(Memo))
			mechanisms = append(mechanisms, m)
			f.Add(uint8(2*i+j), report)
		}
	}
	f.Fuzz(func(_ *testing.T, which uint8, report []byte) {
		_ = checkCells(mechanisms[int(which)%len(mechanisms)], report)
	})
}

func FuzzNew(f *testing.F) {
	for _, name := range concrete {
		p := mustNew(f, specFor(name, 2, 50)).params
		f.Add(p.Mechanism, p.Epsilon, p.EpsilonInf, p.Values, p.Run, p.Padding, p.Subset, p.Field, p.HashRange, p.Rows, p.Width, 0, 0)
	}
	f.Add(privset, 1.0, 2.0, 30, 0, 2, 4, 0, 0, 0, 0, 3, 0)
	f.Add(piecewise, 1.0, 2.0, 3, 0, 0, 0, 0, 0, 0, 0, 0, 5)
	f.Add(olh, 1.0, 0.0, 0, 0, 0, 0, 0, 3, 16, 100, 0, 0)
	f.Add(flags, 1.0, 0.0, 30, 3, 0, 0, 0, 0, 0, 0, 0, 0)
	f.Add(flags, 1.0, 0.0, 28, 21, 0, 0, 0, 0, 0, 0, 0, 0)
	f.Add(ss, 1.0, 0.0, 30, 0, 2, 4, 0, 0, 0, 0, 0, 0)
	f.Fuzz(func(t *testing.T, name string, epsilon, epsilonInf float64, values, run, padding, subset, field, hashRange, rows, width, groups, levels int) {
		m, err := New(Params{name, epsilon, epsilonInf, values, groups, levels, run, padding, subset, field, hashRange, rows, width, 0})
		if err != nil {
			return
		}
		item := Item{Index: max(0, values-1)}
		if m.params.IsSet() {
			item = SetItem(m.params.flagCount() - 1)
		}
		report, err := m.Randomize(seeded(1), item, new(Memo))
		if err != nil || len(report) > MaxReportSize || m.Counters() > MaxCounters || checkCells(m, report) != nil {
			t.Fatalf("%+v is accepted and does not work: %v", m.params, err)
		}
	})
}
