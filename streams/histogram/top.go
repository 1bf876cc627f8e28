package histogram

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/hushgram/hushgram/internal/largest"
)

const (
	// MaxTopBytes bounds the JSON of what [Histogram.Top] returns.
	MaxTopBytes = 512 << 10

	topSpareBytes = 4 << 10 // for fields that the caller sets afterwards
	topListLength = 64      // of versions, and of reasons for rejection
)

// Top gives a copy with at most the n largest values, in their original order, and the largest
// groups that hold about as many again. It keeps fewer if the JSON would pass MaxTopBytes, and sets
// Truncated if it drops anything. Other stays the catch-all: it does not take in what was dropped.
func (h *Histogram) Top(n int) *Histogram {
	top := *h
	top.Values, top.Groups = nil, nil
	top.Versions, top.Omitted = h.Versions[:min(len(h.Versions), topListLength)], h.Omitted[:min(len(h.Omitted), topListLength)]
	if len(h.Rejected) > topListLength || jsonSize(h.Rejected) > topSpareBytes {
		top.Rejected = nil
	}
	room := MaxTopBytes - topSpareBytes - jsonSize(top)
	top.Values = keepLargest(h.Values, n, &room, estimateOf)
	if len(h.Groups) > 0 && n > 0 {
		top.Groups = keepLargest(h.Groups, max(1, n/max(1, len(h.Values))), &room, sizeOf)
	}
	top.Truncated = h.Truncated || len(top.Values) < len(h.Values) || len(top.Groups) < len(h.Groups) ||
		len(top.Versions) < len(h.Versions) || len(top.Omitted) < len(h.Omitted) || !maps.Equal(top.Rejected, h.Rejected)
	return &top
}

func estimateOf(v Value) float64 { return v.Estimate }
func sizeOf(g Group) float64     { return g.Total.Estimate }

// keepLargest keeps up to n items in their order, and takes their JSON out of room.
func keepLargest[T any](items []T, n int, room *int, size func(T) float64) []T {
	order := largest.Positions(slices.Values(items), n, size)
	for i, at := range order {
		needed := jsonSize(items[at]) + len(",")
		if needed > *room {
			order = order[:i]
			break
		}
		*room -= needed
	}
	slices.Sort(order)
	kept := make([]T, len(order))
	for i, at := range order {
		kept[i] = items[at]
	}
	return kept
}

// jsonSize is 0 for what cannot be encoded, which the caller's own encoding then reports.
func jsonSize[T any](value T) int {
	data, _ := json.Marshal(value)
	return len(data)
}
