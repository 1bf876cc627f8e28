package oracle

import (
	"math/rand/v2"

	"github.com/hushgram/hushgram/privacy/internal/projective"
)

// Hashing is local hashing by inner products. A value is a vector modulo a
// prime, a hash function is a projective point, and a report names the
// function and a noisy product. Any two values collide under exactly the same
// share of functions, so there is no bias however few the functions are.
//
// A function and an answer together are a point of the next larger space, and
// those that support a value form a hyperplane there.
type Hashing struct {
	oneCounter
	response
	space   projective.Space
	scatter projective.Scatter
	first   int // the hyperplane of the zero vector
}

// HashingDim is one more than the number of digits that values need in base buckets.
func HashingDim(values, buckets int) int {
	dim := 2
	for rest := (values - 1) / buckets; rest > 0; rest /= buckets {
		dim++
	}
	return dim
}

// NewHashing hashes to the given prime number of buckets.
func NewHashing(epsilon float64, values, buckets int) Hashing {
	space := projective.Space{Order: buckets, Dim: HashingDim(values, buckets)}
	points, first := space.Size(), projective.Points(buckets, space.Dim-1)
	return Hashing{oneCounter{points - 1}, newResponse(epsilon, buckets), space, projective.NewScatter(points - first), first}
}

// Functions counts the hash functions.
func (h Hashing) Functions() int { return h.first }

// Capacity is the number of values that the oracle tells apart.
func (h Hashing) Capacity() int { return h.space.Size() - h.first }

func (h Hashing) hyperplane(value int) int { return h.first + h.scatter.At(value) }

func (h Hashing) questions() int { return h.Functions() }

func (h Hashing) answer(function, value int) int {
	return (h.answers - h.space.Dot(function*h.answers+1, h.hyperplane(value))) % h.answers
}

func (h Hashing) Randomize(rng *rand.Rand, value int, report []byte) {
	function := rng.IntN(h.Functions())
	putNumber(report, function*h.answers+h.draw(rng, h.answer(function, value)))
}

func (h Hashing) Decode(counters []int64) func(int) float64 {
	sums := h.space.Sum(append([]int64{0}, counters...))
	return func(value int) float64 { return float64(sums.Over(h.hyperplane(value))) }
}

func (h Hashing) Rates() Rates {
	collide := func(values int) float64 {
		return float64(projective.Points(h.answers, h.space.Dim-values)) / float64(h.Functions())
	}
	kept, swapped := h.chances()
	collinear := float64(h.answers-2) / float64(max(1, h.Capacity()-2))
	three := collinear*collide(2) + (1-collinear)*collide(3)
	return binaryRates(kept, swapped+(kept-swapped)*collide(2), kept*collide(2), swapped*collide(2)+(kept-swapped)*three)
}
