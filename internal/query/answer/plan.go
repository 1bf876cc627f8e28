// Package answer turns exact totals into a private table with intervals.
//
// Begin with [NewPlan], which lays a query out as totals and calibrates their
// noise. [Plan.Protect] is the only step that sees exact totals; [Plan.Table]
// computes everything else from its result.
package answer

import (
	"slices"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// MaxListedTotals bounds the noise drawn for a query that lists its groups.
const MaxListedTotals = 5_000_000

// A Measure is one or more adjacent totals to which a device adds at most one
// [central.Unit] for each group, summed in absolute value.
//
// A count or a sum is one total, scaled by its bound. Shares are one total for
// each part. A mean is two: a device splits its unit between them by where its
// value lies from min to max, so their sum counts the devices that have a value
// and no budget goes to a separate count.
type Measure struct {
	spec.Column
	First, Width int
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
	// measureOf is the measure behind each measured column of the query.
	measureOf map[int]Measure
}

// NewPlan plans a query. The caller sets KeyTypes and Listed.
func NewPlan(q *spec.Query, budget central.Budget) (*Plan, error) {
	p := &Plan{Query: q, measureOf: map[int]Measure{}}
	countsDevices := slices.ContainsFunc(q.Columns, func(c spec.Column) bool { return c.Kind() == spec.Devices })
	if countsDevices || q.Selects() || q.MinDevices > 0 {
		p.measure(spec.Column{Count: spec.Devices}, 1)
	}
	for i, c := range q.Columns {
		switch c.Kind() {
		case spec.Devices:
			p.measureOf[i] = p.Measures[0]
		case spec.Rows, spec.Sum:
			p.measureOf[i] = p.measure(c, 1)
		case spec.Mean:
			p.measureOf[i] = p.measure(c, 2)
		case spec.Shares:
			p.measureOf[i] = p.measure(c, len(c.Shares))
		}
	}
	if listed := q.ListedGroups(); !q.Selects() && listed*p.Width() > MaxListedTotals {
		return nil, q.At("groups").Errorf("%d groups of %d totals pass the limit of %d totals; shorten the lists or split the query", listed, p.Width(), MaxListedTotals)
	}
	p.Shape = central.Shape{Groups: q.MaxGroups, Measures: len(p.Measures), Selects: q.Selects()}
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

func (p *Plan) measure(c spec.Column, width int) Measure {
	m := Measure{Column: c, First: p.Width(), Width: width}
	p.Measures = append(p.Measures, m)
	return m
}

// Width is the number of totals in a group.
func (p *Plan) Width() int {
	if len(p.Measures) == 0 {
		return 0
	}
	last := p.Measures[len(p.Measures)-1]
	return last.First + last.Width
}

// Magnitude is the most that one device adds to a count or a sum.
func (m Measure) Magnitude() float64 {
	low, high := m.Bounds()
	return max(-low, high)
}
