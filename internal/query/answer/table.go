package answer

import (
	"cmp"
	"slices"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// intervalMiss is the chance that an interval misses the clipped answer.
const intervalMiss = 0.05

// A Table is the answer to a query.
type Table struct {
	Keys    []string
	Columns []string
	Rows    []Row
}

// A Row has a value for each of the table's keys, and a cell for each column.
type Row struct {
	Key   Key
	Cells []Cell
}

// Table computes the answer from the result of [Plan.Protect].
func (p *Plan) Table(noisy []Group[int64]) Table {
	return p.table(Floats(noisy), false)
}

// ExactTable computes the answer from totals without noise. It is not private.
func (p *Plan) ExactTable(exact []Group[float64]) Table {
	if !p.Shape.Selects {
		exact = everyListed(p, slices.Values(exact))
	}
	return p.table(slices.SortedFunc(slices.Values(exact), func(a, b Group[float64]) int { return p.compareKeys(a.Key, b.Key) }), true)
}

// Floats converts totals, and undoes the weights of their groups.
func Floats(groups []Group[int64]) []Group[float64] {
	converted := make([]Group[float64], len(groups))
	for i, group := range groups {
		converted[i] = Group[float64]{Key: group.Key, Totals: make([]float64, len(group.Totals)), Weight: group.Weight, Quantiles: group.Quantiles}
		for j, total := range group.Totals {
			converted[i].Totals[j] = float64(total) * group.noiseFactor()
		}
	}
	return converted
}

func (p *Plan) table(groups []Group[float64], exact bool) Table {
	q := p.Query
	if q.MinDevices > 0 {
		groups = slices.DeleteFunc(groups, func(g Group[float64]) bool { return g.Totals[0]/central.Unit+0.5 < float64(q.MinDevices) })
	}
	e := &estimator{Plan: p, groups: groups, exact: exact, cache: map[request][][]Cell{}, margins: map[float64]float64{}}
	t := Table{Keys: q.GroupBy, Rows: make([]Row, len(groups))}
	for i, group := range groups {
		t.Rows[i].Key = group.Key
	}
	for column, c := range q.Columns {
		t.Columns = append(t.Columns, c.Outputs()...)
		for _, cells := range e.outputs(column, intervalMiss) {
			for i, cell := range cells {
				t.Rows[i].Cells = append(t.Rows[i].Cells, cell)
			}
		}
	}
	if q.Top != nil {
		p.keepTop(&t)
	}
	if q.OrderBy != "" {
		p.order(t, q.OrderBy)
	}
	return t
}

// order puts the largest first, which for a rank is the smallest.
func (p *Plan) order(t Table, name string) {
	c := p.Query.Columns[p.Query.Column(name)]
	column := slices.Index(t.Columns, c.Name)
	slices.SortStableFunc(t.Rows, func(a, b Row) int {
		if c.Kind() == spec.Rank {
			a, b = b, a
		}
		return cmp.Compare(b.Cells[column].Value, a.Cells[column].Value)
	})
}

func (p *Plan) keepTop(t *Table) {
	top, seen := p.Query.Top, map[string]int{}
	p.order(*t, top.By)
	t.Rows = slices.DeleteFunc(t.Rows, func(row Row) bool {
		id := p.project(row.Key, top.Per)
		seen[id]++
		return seen[id] > top.Keep
	})
	for _, name := range slices.Backward(top.Per) {
		i := p.Query.Key(name)
		slices.SortStableFunc(t.Rows, func(a, b Row) int { return compareValues(p.KeyTypes[i], a.Key[i], b.Key[i]) })
	}
}
