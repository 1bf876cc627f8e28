package main

import "testing"

func TestOnlyALargeHeapIsCollectedSooner(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 50 << 20: 100, 220 << 20: 100, 275 << 20: 60, 1 << 30: leastGCPercent} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d live bytes, GOGC is %d; want %d", live, got, want)
		}
	}
}
