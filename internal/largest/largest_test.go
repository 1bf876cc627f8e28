package largest

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPositionsAgreeWithAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for length := range 60 {
		sizes, order := make([]float64, length), make([]int, length)
		for i := range sizes {
			sizes[i], order[i] = float64(random.IntN(8)), i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
		for _, n := range []int{0, 1, 2, 7, length, math.MaxInt} {
			got := Positions(slices.Values(sizes), n, func(size float64) float64 { return size })
			if !slices.Equal(got, order[:min(n, length)]) {
				t.Fatalf("the %d largest of %v are at %v", n, sizes, got)
			}
		}
	}
}
