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
	// Garbage may double the heap only up to heapTarget. Past that, it may add leastGarbage, or half
	// of the memory that holds pointers, which is all that a collection spends time on.
	heapTarget   = 440 << 20
	leastGarbage = 16 << 20
)

// gcPercent never allows a fixed share of a large heap. The NATS server reads its files in blocks of
// 4 MiB and recycles them only after a collection, so each collection counts them as live. With a
// fixed share, reading a long history would grow the heap by that share again and again.
func gcPercent(live, scannable uint64) int {
	garbage := max(heapTarget-min(live, heapTarget), leastGarbage, scannable/2)
	return int(min(max(100*garbage/max(live, 1), 1), 100))
}

// paceGarbageCollection adjusts GOGC after each collection, unless the operator has set it or GOMEMLIMIT.
// Estimating a large dictionary briefly takes hundreds of megabytes, which the default would double.
func paceGarbageCollection(ctx context.Context) {
	if ctx.Err() != nil || os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	metrics.Read(heap)
	debug.SetGCPercent(gcPercent(heap[0].Value.Uint64(), heap[1].Value.Uint64()))
	// The next collection frees this object. A smaller one could share its memory with others, and so outlive it.
	runtime.AddCleanup(new([64]byte), paceGarbageCollection, ctx)
}
