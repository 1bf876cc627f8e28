package main

import "testing"

func TestOnlyALargeHeapIsCollectedSooner(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		live, scannable uint64
		want            int
	}{
		{0, 0, 100}, {50 * mib, 10 * mib, 100}, {220 * mib, 10 * mib, 100}, {275 * mib, 10 * mib, 60},
		{800 * mib, 10 * mib, 2},   // blocks of NATS, which hold no pointers
		{800 * mib, 800 * mib, 50}, // many connections
		{1 << 40, 10 * mib, 1},
	} {
		if got := gcPercent(c.live, c.scannable); got != c.want {
			t.Errorf("with %d live bytes, %d of them scannable, GOGC is %d; want %d", c.live, c.scannable, got, c.want)
		}
	}
}
