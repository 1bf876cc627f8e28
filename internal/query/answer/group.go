package answer

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// A Key holds a group's value in each group_by column, nil where it is missing.
type Key []*string

// ID is equal for equal keys only.
func (k Key) ID() string {
	var id []byte
	for _, value := range k {
		if value != nil {
			id = strconv.AppendQuote(id, *value)
		}
		id = append(id, ',')
	}
	return string(id)
}

// A Group is a key and its totals, in which [central.Unit] stands for one.
// Only unclipped totals, which have no bound, are floating-point.
type Group[Total int64 | float64] struct {
	Key    Key     `json:"key"`
	Totals []Total `json:"totals"`
}

// Protect adds noise to the clipped totals and chooses the groups to release.
// Its result is private, order included. It holds only the groups that it keeps,
// however many it is given.
func (p *Plan) Protect(sampler *central.Sampler, exact iter.Seq[Group[int64]]) []Group[int64] {
	if !p.Shape.Selects {
		exact = slices.Values(everyListed(p, exact))
	}
	released := []Group[int64]{}
	for group := range exact {
		if p.Shape.Selects && group.Totals[0] < central.MinDevices*central.Unit {
			continue
		}
		noisy := []int64{p.Mechanism.Add(sampler, group.Totals[0])}
		if p.Shape.Selects && !p.Mechanism.Keeps(noisy[0]) {
			continue
		}
		for _, total := range group.Totals[1:] {
			noisy = append(noisy, p.Mechanism.Add(sampler, total))
		}
		released = append(released, Group[int64]{Key: group.Key, Totals: noisy})
	}
	slices.SortFunc(released, func(a, b Group[int64]) int { return p.compareKeys(a.Key, b.Key) })
	return released
}

// everyListed returns the listed groups and no others, with zeros for the empty.
func everyListed[Total int64 | float64](p *Plan, found iter.Seq[Group[Total]]) []Group[Total] {
	groups, position, empty := make([]Group[Total], len(p.Listed)), map[string]int{}, make([]Total, p.Width())
	for i, key := range p.Listed {
		groups[i], position[key.ID()] = Group[Total]{Key: key, Totals: empty}, i
	}
	for group := range found {
		if i, listed := position[group.Key.ID()]; listed {
			groups[i].Totals = group.Totals
		}
	}
	return groups
}

// compareKeys is a total order, so ties never expose the order of the data.
func (p *Plan) compareKeys(a, b Key) int {
	for i, kind := range p.KeyTypes {
		if order := compareValues(kind, a[i], b[i]); order != 0 {
			return order
		}
	}
	return 0
}

// compareValues sorts missing values last, and numbers by size.
func compareValues(kind spec.Type, a, b *string) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil:
		return 1
	case b == nil:
		return -1
	case kind.Numeric():
		x, _ := strconv.ParseFloat(*a, 64)
		y, _ := strconv.ParseFloat(*b, 64)
		return cmp.Or(cmp.Compare(x, y), strings.Compare(*a, *b))
	}
	return strings.Compare(*a, *b)
}
