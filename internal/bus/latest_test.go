package bus

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCountingBackGivesWindowsThatDoNotOverlap(t *testing.T) {
	between := func(start, end int64) MetricWindow { return MetricWindow{"m", start, end} }
	windows := []MetricWindow{between(0, 7), between(5, 6), between(6, 7), between(7, 8), between(7, 14), between(8, 9)}
	for next, want := range map[MetricWindow][]MetricWindow{
		between(8, 9):  {between(5, 6), between(6, 7), between(7, 8)},
		between(7, 14): {between(0, 7)},
		between(5, 6):  nil,
	} {
		if got := WindowsBefore(windows, next, 3); !slices.Equal(got, want) {
			t.Errorf("before %v: got %v, want %v", next, got, want)
		}
	}

	rng := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		windows = nil
		for range 20 {
			length := 1 + rng.Int64N(4)
			start := rng.Int64N(10) * length
			windows = append(windows, between(start, start+length))
		}
		slices.SortFunc(windows, CompareWindows)
		next, count := windows[rng.IntN(len(windows))], rng.IntN(8)
		chosen := WindowsBefore(windows, next, count)
		for _, window := range slices.Backward(chosen) {
			if window.End > next.Start || !slices.Contains(windows, window) {
				t.Fatalf("%v is chosen before %v, among %v", window, next, windows)
			}
			next = window
		}
		more := slices.ContainsFunc(windows, func(w MetricWindow) bool { return w.End <= next.Start })
		if len(chosen) > count || len(chosen) < count && more {
			t.Fatalf("asked for %d of %v, and got %v", count, windows, chosen)
		}
	}
}
