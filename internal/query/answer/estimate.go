package answer

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// An estimator computes a query's columns from groups of totals.
type estimator struct {
	*Plan
	groups []Group[float64]
	// exact is set for totals without noise, whose values may lie out of bounds.
	exact bool
	cache map[request][]Cell
}

// A request names a column, and the probability with which each of its intervals may miss.
type request struct {
	column int
	miss   float64
}

func (e *estimator) margin(miss float64) float64 {
	if e.exact {
		return 0
	}
	return e.Mechanism.Margin(miss) * central.Unit
}

// outputs returns, for each output of a column, its cell in every group.
func (e *estimator) outputs(column int, miss float64) [][]Cell {
	if e.Query.Columns[column].Kind() != spec.Shares {
		return [][]Cell{e.column(column, miss)}
	}
	m, margin := e.measureOf[column], e.margin(miss)
	outputs := make([][]Cell, m.Width)
	for _, group := range e.groups {
		parts := group.Totals[m.First:][:m.Width]
		var all denominator
		for _, part := range parts {
			all = all.plus(part)
		}
		for i, part := range parts {
			outputs[i] = append(outputs[i], all.fraction(part, margin))
		}
	}
	return outputs
}

// column caches its results, since ratios of ratios ask for them repeatedly.
func (e *estimator) column(column int, miss float64) []Cell {
	if cells, ok := e.cache[request{column, miss}]; ok {
		return cells
	}
	var cells []Cell
	switch c := e.Query.Columns[column]; c.Kind() {
	case spec.Mean:
		cells = e.mean(e.measureOf[column], miss)
	case spec.Ratio:
		cells = slices.Clone(e.column(e.Query.Column(c.Ratio[0]), miss/2))
		for i, bottom := range e.column(e.Query.Column(c.Ratio[1]), miss/2) {
			cells[i] = quotient(cells[i], bottom)
		}
	case spec.Share:
		cells = e.share(c, miss)
	case spec.Rank:
		cells = e.rank(c, miss)
	default:
		cells = e.total(e.measureOf[column], miss)
	}
	e.cache[request{column, miss}] = cells
	return cells
}

func (e *estimator) total(m Measure, miss float64) []Cell {
	cells, margin := make([]Cell, len(e.groups)), e.margin(miss)
	low, high := m.Bounds()
	for i, group := range e.groups {
		total := group.Totals[m.First]
		cell := Cell{total, total - margin, total + margin}.mapped(func(x float64) float64 { return x / central.Unit * m.Magnitude() })
		switch {
		case e.exact:
		case low >= 0:
			cell = cell.clamped(0, math.Inf(1))
		case high <= 0:
			cell = cell.clamped(math.Inf(-1), 0)
		}
		if m.Count != "" {
			cell = cell.mapped(math.Round)
		}
		cells[i] = cell
	}
	return cells
}

func (e *estimator) mean(m Measure, miss float64) []Cell {
	cells, margin := make([]Cell, len(e.groups)), e.margin(miss)
	low, high := m.Bounds()
	for i, group := range e.groups {
		above, below := group.Totals[m.First], group.Totals[m.First+1]
		position := denominator{}.plus(above).plus(below).fraction(above, margin)
		if e.exact {
			position = position.mapped(func(float64) float64 { return above / (above + below) })
		}
		cells[i] = position.mapped(func(x float64) float64 { return low + x*(high-low) })
	}
	return cells
}

func (e *estimator) share(c spec.Column, miss float64) []Cell {
	cells, margin := make([]Cell, len(e.groups)), e.margin(miss)
	first := e.measureOf[e.Query.Column(c.Share)].First
	for _, members := range e.partition(c.Per) {
		var all denominator
		for _, i := range members {
			all = all.plus(e.groups[i].Totals[first])
		}
		for _, i := range members {
			cells[i] = all.fraction(e.groups[i].Totals[first], margin)
		}
	}
	return cells
}

// rank bounds each rank by the intervals that lie wholly above and below,
// widened so that all of them hold together.
func (e *estimator) rank(c spec.Column, miss float64) []Cell {
	cells := make([]Cell, len(e.groups))
	inputs := e.column(e.Query.Column(c.Rank), miss/float64(max(1, len(e.groups))))
	for _, members := range e.partition(c.Per) {
		var values, lows, highs []float64
		for _, i := range members {
			values, lows, highs = append(values, inputs[i].Value), append(lows, inputs[i].Low), append(highs, inputs[i].High)
		}
		slices.Sort(values)
		slices.Sort(lows)
		slices.Sort(highs)
		for _, i := range members {
			input := inputs[i]
			worst := countAbove(highs, input.Low)
			if input.High <= input.Low {
				worst++ // Its own interval was not among those counted.
			}
			cells[i] = Cell{1 + countAbove(values, input.Value), 1 + countAbove(lows, input.High), worst}.widenedToValue()
		}
	}
	return cells
}

// countAbove counts the values above x. NaN is below every number.
func countAbove(sorted []float64, x float64) float64 {
	return float64(len(sorted) - sort.Search(len(sorted), func(i int) bool { return cmp.Less(x, sorted[i]) }))
}

// partition gathers the groups that agree on some keys.
func (e *estimator) partition(keys spec.List) map[string][]int {
	members := map[string][]int{}
	for i, group := range e.groups {
		id := e.project(group.Key, keys)
		members[id] = append(members[id], i)
	}
	return members
}

func (p *Plan) project(key Key, keys spec.List) string {
	part := make(Key, len(keys))
	for i, name := range keys {
		part[i] = key[p.Query.Key(name)]
	}
	return part.ID()
}
