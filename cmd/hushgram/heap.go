package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// heapHeadroom is allocated and never touched. Workers keep little and allocate fast, so they would
	// otherwise collect garbage all the time; a higher GOGC would multiply a large heap too.
	heapHeadroom = 48 << 20
	// Garbage may double the heap only up to heapTarget. Past that, it may add leastGCPercent.
	heapTarget     = 440 << 20
	leastGCPercent = 33
)

func gcPercent(live uint64) int {
	return min(max(int(100*heapTarget/max(live, 1<<20))-100, leastGCPercent), 100)
}

// paceGarbageCollection adjusts GOGC after each collection, unless the operator has set it or GOMEMLIMIT.
// Estimating a large dictionary briefly takes hundreds of megabytes, which the default would double.
func paceGarbageCollection(ctx context.Context) {
	if ctx.Err() != nil || os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// The next collection frees this object. A smaller one could share its memory with others, and so outlive it.
	runtime.AddCleanup(new([64]byte), paceGarbageCollection, ctx)
}
