// Package answer turns exact totals into a private table with intervals.
//
// Begin with [NewPlan], which lays a query out as totals and calibrates their
// noise. [Plan.Protect] is the only step that sees exact totals; [Plan.Table]
// computes everything else from its result.
package answer

import (
	"cmp"
	"slices"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// MaxListedTotals bounds the noise drawn for a query that lists its groups.
const MaxListedTotals = 5_000_000

const defaultBoundsShare = 0.1

// A Measure is one or more adjacent totals to which a device adds at most one
// [central.Unit] for each group, summed in absolute value.
//
// A count or a sum is one total, scaled by its bound. Shares are one total for
// each part. A mean is two: a device splits its unit between them by where its
// value lies from min to max, so their sum counts the devices that have a value
// and no budget goes to a separate count. A variance is three in the same way, and
// a histogram is one for each bucket. A quantile has none: it is drawn from the
// group's distribution, at the cost of one measure.
type Measure struct {
	// Column has no bounds until all that Given lacks are found.
	spec.Column
	Given        spec.Column
	First, Width int
	// quantile is a quantile's place among those of the plan.
	quantile int
}

// A Plan is all that is decided about a release before any row is read.
type Plan struct {
	Query *spec.Query
	// KeyTypes are the types of the query's group_by columns.
	KeyTypes []spec.Type
	// Listed holds every group, when the query lists them all.
	Listed []Key
	// Measures begins with the count of devices, if anything needs it.
	Measures  []Measure
	Shape     central.Shape
	Mechanism central.Mechanism
	// Delta is the most δ that the mechanism may use.
	Delta float64
	// measureOf is the place in Measures of each measured column of the query.
	measureOf map[int]int
}

// NewPlan plans a query. The caller sets KeyTypes and Listed.
func NewPlan(q *spec.Query, budget central.Budget) (*Plan, error) {
	p := &Plan{Query: q, measureOf: map[int]int{}}
	countsDevices := slices.ContainsFunc(q.Columns, func(c spec.Column) bool { return c.Kind() == spec.Devices })
	if countsDevices || q.Selects() || q.MinDevices > 0 {
		p.measure(spec.Column{Count: spec.Devices}, 1)
	}
	for i, c := range q.Columns {
		switch c.Kind() {
		case spec.Devices:
			p.measureOf[i] = 0
		case spec.Rows, spec.Sum:
			p.measureOf[i] = p.measure(c, 1)
		case spec.Mean:
			p.measureOf[i] = p.measure(c, 2)
		case spec.Variance:
			p.measureOf[i] = p.measure(c, 3)
		case spec.Median, spec.Quantile:
			p.measureOf[i] = p.measure(c, 0)
		case spec.Shares, spec.Histogram:
			p.measureOf[i] = p.measure(c, len(c.Outputs()))
		}
	}
	const totalsPerQuantile = 3
	totals := p.Width() + totalsPerQuantile*len(p.quantiles())
	if listed := q.ListedGroups(); !q.Selects() && listed*totals > MaxListedTotals {
		return nil, q.At("groups").Errorf("%d groups of %d totals pass the limit of %d totals; shorten the lists or split the query", listed, totals, MaxListedTotals)
	}
	p.Shape = central.Shape{Groups: max(1, q.MaxGroups), Measures: len(p.Measures), Selects: q.Selects()}
	p.Shape.Search = central.Search{Groups: q.MaxGroups == 0, Bounds: len(p.Unbounded())}
	if p.Shape.Search.Bounds > 0 {
		p.Shape.Search.BoundsShare = *cmp.Or(q.BoundsShare, new(defaultBoundsShare))
	}
	if !q.Selects() {
		p.Shape.Groups = min(q.MaxGroups, q.ListedGroups())
	}
	p.Delta = budget.DefaultDelta()
	if q.Delta != nil {
		p.Delta = *q.Delta
	}
	var err error
	p.Mechanism, err = central.Calibrate(q.Mechanism, q.Epsilon, p.Delta, p.Shape)
	if err != nil {
		return nil, q.At().Wrap(err)
	}
	return p, nil
}

func (p *Plan) measure(c spec.Column, width int) int {
	m := Measure{Column: c, Given: c, First: p.Width(), Width: width, quantile: len(p.quantiles())}
	if c.LacksBounds() {
		m.Min, m.Max = nil, nil
	}
	p.Measures = append(p.Measures, m)
	return len(p.Measures) - 1
}

func (p *Plan) quantiles() []Measure {
	return slices.DeleteFunc(slices.Clone(p.Measures), func(m Measure) bool { return m.Level() == 0 })
}

// Width is the number of totals in a group.
func (p *Plan) Width() int {
	if len(p.Measures) == 0 {
		return 0
	}
	last := p.Measures[len(p.Measures)-1]
	return last.First + last.Width
}

// Magnitude is the most that one device adds to a count or a sum. For a histogram
// it is the size of the outermost edge.
func (m Measure) Magnitude() float64 {
	if len(m.Edges) > 0 {
		return max(-m.Edges[0], m.Edges[len(m.Edges)-1])
	}
	low, high := m.Bounds()
	return max(-low, high)
}
