package oracle

import (
	"math"
	"math/rand/v2"

	"github.com/hushgram/hushgram/privacy/internal/projective"
)

// Geometry is ProjectiveGeometryResponse (Feldman, Nelson, Nguyen and Talwar,
// 2022): a value is a hyperplane, and a report is a point that likely lies on it.
type Geometry struct {
	oneCounter
	space   projective.Space
	scatter projective.Scatter
	onPlane coin
}

// NewGeometry works over the field of the given prime order.
func NewGeometry(epsilon float64, values, order int) Geometry {
	space := projective.Holding(order, values)
	points, on := space.Size(), projective.Points(order, space.Dim-1)
	weight := math.Exp(epsilon) * float64(on)
	return Geometry{oneCounter{points}, space, projective.NewScatter(points), roundedCoin(weight / (weight + float64(points-on)))}
}

func (g Geometry) Favored() float64 {
	return float64(projective.Points(g.space.Order, g.space.Dim-1)) / float64(g.counters)
}

func (g Geometry) Randomize(rng *rand.Rand, value int, report []byte) {
	var normal, vector [projective.MaxDim]int
	pivot := g.space.Normal(normal[:], g.scatter.At(value))
	// Every point off the hyperplane has one multiple whose product is 1.
	wanted := int64(1)
	if g.onPlane.toss(rng) {
		wanted = 0
	}
	order, point := int64(g.space.Order), -1
	for point < 0 {
		missing := wanted
		for i := range g.space.Dim {
			if i != pivot {
				vector[i] = rng.IntN(g.space.Order)
				missing += (order - int64(normal[i])) * int64(vector[i])
			}
		}
		vector[pivot] = int(missing % order)
		point = g.space.Number(vector[:g.space.Dim])
	}
	putNumber(report, point)
}

func (g Geometry) Decode(counters []int64) func(int) float64 {
	sums := g.space.Sum(counters)
	return func(value int) float64 { return float64(sums.Over(g.scatter.At(value))) }
}

func (g Geometry) Rates() Rates {
	shared := func(planes int) float64 { return float64(projective.Points(g.space.Order, g.space.Dim-planes)) }
	p := g.onPlane.chance()
	on, off := p/shared(1), (1-p)/(shared(0)-shared(1))
	collinear := float64(g.space.Order-1) / (shared(0) - 2)
	three := collinear*shared(2) + (1-collinear)*shared(3)
	return binaryRates(p, on*shared(2)+off*(shared(1)-shared(2)), on*shared(2), on*three+off*(shared(2)-three))
}
