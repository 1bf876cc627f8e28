package answer

import (
	"fmt"
	"math"
	"slices"

	"github.com/hushgram/hushgram/internal/query/central"
)

// Bounds are the limits that a release found because its query gave none. They are
// differentially private, and are stored with the answer.
type Bounds struct {
	MaxGroups int `json:"max_groups,omitempty"`
	// Ranges has an entry for each measure that lacks bounds, which is nil if the
	// data had too few devices to find them.
	Ranges []*Range `json:"ranges,omitempty"`
}

// A Range bounds one device's value in one group.
type Range struct {
	Min float64 `json:"min"`
	Max float64 `json:"max"`
}

// Unbounded lists the measures whose query lacks one or both of their bounds.
func (p *Plan) Unbounded() []Measure {
	return slices.DeleteFunc(slices.Clone(p.Measures), func(m Measure) bool { return !m.Given.LacksBounds() })
}

// FindRanges finds the bounds of each unbounded measure from its histogram. A bound
// that the query gives is kept.
func (p *Plan) FindRanges(sampler *central.Sampler, histograms [][]int64) []*Range {
	ranges := make([]*Range, len(histograms))
	for i, m := range p.Unbounded() {
		low, high, found := p.Mechanism.Bounds(sampler, histograms[i])
		if m.Given.Min != nil {
			low = *m.Given.Min
		}
		if m.Given.Max != nil {
			high = *m.Given.Max
		}
		if low == 0 && high == 0 && m.Given.Max == nil {
			high = 1
		}
		if found && low < high {
			ranges[i] = &Range{low, high}
		}
	}
	return ranges
}

// WithBounds returns the plan as completed by what its search found.
func (p *Plan) WithBounds(found Bounds) (*Plan, error) {
	if len(found.Ranges) != p.Shape.Search.Bounds {
		return nil, fmt.Errorf("the answer has %d bounds, and the query needs %d; restore the ledger from a backup", len(found.Ranges), p.Shape.Search.Bounds)
	}
	bounded, ranges := *p, found.Ranges
	bounded.Measures = slices.Clone(p.Measures)
	for i, m := range p.Measures {
		if !m.Given.LacksBounds() {
			continue
		}
		m.Min, m.Max = nil, nil
		if r := ranges[0]; r != nil {
			m.Min, m.Max = &r.Min, &r.Max
		}
		bounded.Measures[i], ranges = m, ranges[1:]
	}
	if p.Shape.Search.Groups {
		bounded.Shape.Groups = found.MaxGroups
	}
	var err error
	bounded.Mechanism, err = central.Calibrate(p.Mechanism.Noise(), p.Mechanism.Cost().Epsilon, p.Delta, bounded.Shape)
	return &bounded, err
}

// A Grid is the values that a quantile can take: from 10,000 to 100,000 steps of a
// power of ten, so that round values are on it.
type Grid struct {
	Range
	decimals int
}

// Grid returns the grid between the measure's bounds.
func (m Measure) Grid() Grid {
	low, high := m.Bounds()
	return Grid{Range{low, high}, int(math.Floor(math.Log10(100_000 / (high - low))))}
}

// StepsPerUnit is the number of positions from a value to that value plus 1.
func (g Grid) StepsPerUnit() float64 { return math.Pow10(g.decimals) }

// Last is the position of the upper bound.
func (g Grid) Last() int { return int(math.Ceil((g.Max - g.Min) * g.StepsPerUnit())) }

func (g Grid) value(position float64) float64 {
	if g.decimals < 0 { // Only the positive powers of ten are exact.
		return g.Min + position*math.Pow10(-g.decimals)
	}
	return g.Min + position/g.StepsPerUnit()
}
