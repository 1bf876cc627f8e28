// Package largest finds the largest few of many items, without sorting them all.
package largest

import (
	"cmp"
	"iter"
	"slices"
)

// Positions gives the positions of the n largest items, largest first. Of equal items, the earlier one comes first.
func Positions[T any](items iter.Seq[T], n int, size func(T) float64) []int {
	if n <= 0 {
		return nil
	}
	type candidate struct {
		position int
		size     float64
	}
	var kept []candidate
	trim := func() {
		slices.SortFunc(kept, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.size, a.size), a.position-b.position) })
		kept = kept[:min(n, len(kept))]
	}
	position, trimmed := 0, false
	for item := range items {
		// After a trim, kept begins with n items that a later one must beat.
		if c := (candidate{position, size(item)}); !trimmed || cmp.Less(kept[n-1].size, c.size) {
			kept = append(kept, c)
		}
		if len(kept)/2 >= n {
			trim()
			trimmed = true
		}
		position++
	}
	trim()
	positions := make([]int, len(kept))
	for i, c := range kept {
		positions[i] = c.position
	}
	return positions
}
