package privacy

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
)

func restarted(t *testing.T, memo *Memo) *Memo {
	t.Helper()
	data, err := memo.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	memo = new(Memo)
	if err := memo.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	return memo
}

// year returns the share of daily reports of one value that add to each counter.
func year(t *testing.T, m *Mechanism, rng *Rand, days int) []float64 {
	t.Helper()
	memo, shares := new(Memo), make([]float64, m.Counters())
	for range days {
		report, err := m.Randomize(rng, Item{}, memo)
		if err != nil {
			t.Fatal(err)
		}
		cells, _ := m.Cells(nil, report)
		for _, cell := range cells {
			shares[cell] += 1 / float64(days)
		}
		memo = restarted(t, memo)
	}
	if m.Loss(memo) != m.params.EpsilonInf {
		t.Errorf("one value cost %v", m.Loss(memo))
	}
	return shares
}

func TestDailyReportsConvergeOnTheMemoizedAnswer(t *testing.T) {
	const devices, days = 60, 365
	// The second round keeps 97% of answers, so a year leaves no doubt which was
	// memoized. That answer is false for 38% of devices.
	m, rng, lying := mustNew(t, Spec{Mechanism: lgrr, Epsilon: 0.47, EpsilonInf: 0.5, Values: 2}), seeded(1), 0
	for range devices {
		truthful := year(t, m, rng, days)[0]
		if truthful > 0.15 && truthful < 0.85 {
			t.Fatalf("%.0f%% of a device's reports are true, as if it drew new noise", 100*truthful)
		}
		if truthful < 0.5 {
			lying++
		}
	}
	if lying < 3 || lying > 48 {
		t.Errorf("%d of %d devices converge on the false answer, want about 23", lying, devices)
	}
	for _, name := range longitudinal {
		m := mustNew(t, Spec{Mechanism: name, Epsilon: 0.49, EpsilonInf: 0.5, Values: 20})
		for cell, share := range year(t, m, rng, days) {
			if share > 0.15 && share < 0.85 {
				t.Errorf("%s: counter %d is set in %.0f%% of reports, as if it were drawn anew", name, cell, 100*share)
			}
		}
	}
}

func TestLossCountsEachMemoizedAnswerOnce(t *testing.T) {
	for name, want := range map[string]float64{loloha: 6, lgrr: 54, rappor: 54, losue: 54, dbitflip: 4} {
		m, rng, memo := mustNew(t, specFor(name, 1, 27)), seeded(1), new(Memo)
		for i := range 3 * 27 {
			if _, err := m.Randomize(rng, Item{Index: i % 27}, memo); err != nil {
				t.Fatal(err)
			}
		}
		if m.Loss(memo) != want || !m.Longitudinal() || m.Reveals() == "" {
			t.Errorf("%s: lost %v, want %v", name, m.Loss(memo), want)
		}
	}
}

func TestWindowsShareTheirMemoizedNoise(t *testing.T) {
	const values, windows = 2000, 10
	m, rng, memos, total := mustNew(t, specFor(loloha, 1, values)), seeded(1), make([]Memo, values), NewUnbiased(values)
	for range windows {
		counters := make([]int64, m.Counters())
		for i := range memos {
			report, _ := m.Randomize(rng, Item{Index: i}, &memos[i])
			cells, _ := m.Cells(nil, report)
			counters[cells[0]]++
		}
		u, err := m.Estimate(counters, values, nil)
		if err != nil {
			t.Fatal(err)
		}
		total.Add(u, nil)
	}
	var squares, stated float64
	for i, count := range total.Counts {
		squares += (count - windows) * (count - windows)
		stated += total.Variances[i]
	}
	// Devices and values each give 2,000 degrees of freedom.
	within(t, "variance of a sum of windows", squares, stated, sigmas*math.Sqrt(4.0/values))
}

func usedMemo(t testing.TB) (*Memo, []byte) {
	t.Helper()
	m, memo := mustNew(t, specFor(lgrr, 1, 5)), new(Memo)
	for _, index := range []int{3, 1} {
		if _, err := m.Randomize(seeded(1), Item{Index: index}, memo); err != nil {
			t.Fatal(err)
		}
	}
	data, _ := memo.MarshalBinary()
	return memo, data
}

func TestMemoServesOneMechanism(t *testing.T) {
	memo, _ := usedMemo(t)
	if _, err := mustNew(t, specFor(lgrr, 1.5, 5)).Randomize(seeded(1), Item{}, memo); err == nil {
		t.Error("a memo was shared by two randomizers")
	}
}

func TestDamagedOrNewerMemoIsRefused(t *testing.T) {
	_, data := usedMemo(t)
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 1
		if new(Memo).UnmarshalBinary(flipped) == nil || new(Memo).UnmarshalBinary(data[:i]) == nil {
			t.Errorf("damage at byte %d went unnoticed", i)
		}
	}
	if err := new(Memo).UnmarshalBinary([]byte{2}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gave %v", err)
	}
}

func FuzzMemo(f *testing.F) {
	_, data := usedMemo(f)
	f.Add(data)
	f.Add([]byte{1})
	f.Fuzz(func(t *testing.T, data []byte) {
		var memo Memo
		if memo.UnmarshalBinary(data) != nil {
			return
		}
		if again, _ := memo.MarshalBinary(); !bytes.Equal(again, data) {
			t.Fatalf("%x came back as %x", data, again)
		}
	})
}
