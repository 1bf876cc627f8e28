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
	exact   bool
	cache   map[request][][]Cell
	margins map[float64]float64
}

// A request names a column, and the probability with which each of its intervals may miss.
type request struct {
	column int
	miss   float64
}

// margin bounds the noise of one of a group's totals.
func (e *estimator) margin(group int, miss float64) float64 {
	if e.exact {
		return 0
	}
	if _, ok := e.margins[miss]; !ok {
		e.margins[miss] = e.Mechanism.Margin(miss) * central.Unit
	}
	return e.margins[miss] * e.groups[group].noiseFactor()
}

// outputs returns, for each output of a column, its cell in every group.
func (e *estimator) outputs(column int, miss float64) [][]Cell {
	if outputs, ok := e.cache[request{column, miss}]; ok { // Ratios of ratios ask repeatedly.
		return outputs
	}
	c := e.Query.Columns[column]
	outputs := make([][]Cell, len(c.Outputs()))
	switch c.Kind() {
	case spec.Ratio:
		outputs[0] = slices.Clone(e.column(c.Ratio[0], miss/2))
		for i, bottom := range e.column(c.Ratio[1], miss/2) {
			outputs[0][i] = quotient(outputs[0][i], bottom)
		}
	case spec.Share:
		outputs[0] = e.share(c, miss)
	case spec.Rank:
		outputs[0] = e.rank(c, miss)
	default:
		for output := range outputs {
			for group := range e.groups {
				outputs[output] = append(outputs[output], e.measured(e.Measures[e.measureOf[column]], output, group, miss))
			}
		}
	}
	e.cache[request{column, miss}] = outputs
	return outputs
}

// column returns the cells of a column that has one output.
func (e *estimator) column(name string, miss float64) []Cell {
	return e.outputs(e.Query.Column(name), miss)[0]
}

// measured computes one output of a measure in one group.
func (e *estimator) measured(m Measure, output, group int, miss float64) Cell {
	if m.LacksBounds() {
		return unbounded(math.NaN())
	}
	totals, margin := e.groups[group].Totals[m.First:][:m.Width], e.margin(group, miss)
	low, high := m.Bounds()
	switch m.Kind() {
	case spec.Mean:
		position := sumOf(totals).fraction(totals[0], margin)
		if e.exact {
			position = position.mapped(func(float64) float64 { return totals[0] / (totals[0] + totals[1]) })
		}
		return position.mapped(func(x float64) float64 { return low + x*(high-low) })
	case spec.Variance:
		return variance(totals, e.margin(group, miss/2)).mapped(func(x float64) float64 { return x * (high - low) * (high - low) })
	case spec.Median, spec.Quantile:
		return e.quantile(m, e.groups[group].Quantiles[m.quantile], miss)
	case spec.Shares:
		return sumOf(totals).fraction(totals[output], margin)
	case spec.Sum:
		return e.total(totals[0], margin, low, high)
	}
	return e.total(totals[output], margin, low, high).mapped(math.Round)
}

// total estimates a sum to which each device adds from low to high.
func (e *estimator) total(total, margin, low, high float64) Cell {
	cell := Cell{total, total - margin, total + margin}.mapped(func(x float64) float64 { return x / central.Unit * max(-low, high) })
	switch {
	case e.exact:
	case low >= 0:
		cell = cell.clamped(0, math.Inf(1))
	case high <= 0:
		cell = cell.clamped(math.Inf(-1), 0)
	}
	return cell
}

func (e *estimator) quantile(m Measure, positions [3]float64, miss float64) Cell {
	grid := m.Grid()
	cell := Cell{positions[0], positions[1], positions[2]}.mapped(grid.value)
	if e.exact {
		return cell
	}
	if miss < intervalMiss { // The ends were drawn for one level. Only the bounds hold at a stricter one.
		cell.Low, cell.High = grid.Min, grid.Max
	}
	return cell.widenedToValue().clamped(grid.Min, grid.Max)
}

func (e *estimator) share(c spec.Column, miss float64) []Cell {
	m := e.Measures[e.measureOf[e.Query.Column(c.Share)]]
	if m.LacksBounds() {
		return e.column(c.Share, miss)
	}
	cells := make([]Cell, len(e.groups))
	for _, members := range e.partition(c.Per) {
		var all denominator
		var margin float64
		for _, i := range members {
			all, margin = all.plus(e.groups[i].Totals[m.First]), max(margin, e.margin(i, miss))
		}
		for _, i := range members {
			cells[i] = all.fraction(e.groups[i].Totals[m.First], margin)
		}
	}
	return cells
}

// rank bounds each rank by the intervals that lie wholly above and below,
// widened so that all of them hold together.
func (e *estimator) rank(c spec.Column, miss float64) []Cell {
	cells := make([]Cell, len(e.groups))
	inputs := e.column(c.Rank, miss/float64(max(1, len(e.groups))))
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
