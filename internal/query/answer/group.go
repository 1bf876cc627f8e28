package answer

import (
	"cmp"
	"iter"
	"math"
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
	// Weight is the factor by which a search for groups scaled the totals, or 0 without one.
	Weight float64 `json:"weight,omitempty"`
	// Quantiles holds each quantile's position on its grid, and the two ends of its interval.
	Quantiles [][3]float64 `json:"quantiles,omitempty"`

	// Distributions and Candidate are inputs of [Plan.Protect], and are not private.
	Distributions []central.Distribution `json:"-"`
	Candidate     central.Candidate      `json:"-"`
}

// noiseFactor is how much larger the noise is once the totals are scaled back.
func (g Group[Total]) noiseFactor() float64 { return 1 / cmp.Or(g.Weight, 1) }

// Protect adds noise to the clipped totals and chooses the groups to release.
// Its result is private, order included. It holds only the groups that it keeps,
// however many it is given.
func (p *Plan) Protect(sampler *central.Sampler, exact iter.Seq[Group[int64]]) []Group[int64] {
	if !p.Shape.Selects {
		exact = slices.Values(everyListed(p, exact))
	}
	released, quantiles := []Group[int64]{}, p.quantiles()
	for group := range exact {
		noisy := Group[int64]{Key: group.Key, Weight: group.Weight}
		if p.Shape.Selects {
			devices, kept := p.selectGroup(sampler, group)
			if !kept {
				continue
			}
			noisy.Totals = []int64{devices}
		}
		for _, total := range group.Totals[len(noisy.Totals):] {
			noisy.Totals = append(noisy.Totals, p.Mechanism.Add(sampler, total))
		}
		for i, m := range quantiles {
			estimate, low, high := p.Mechanism.Quantile(sampler, group.Distributions[i], m.Level(), intervalMiss)
			noisy.Quantiles = append(noisy.Quantiles, [3]float64{float64(estimate), float64(low), float64(high)})
		}
		released = append(released, noisy)
	}
	slices.SortFunc(released, func(a, b Group[int64]) int { return p.compareKeys(a.Key, b.Key) })
	return released
}

// selectGroup adds noise to a group's count of devices, and says whether to release the group.
func (p *Plan) selectGroup(sampler *central.Sampler, group Group[int64]) (devices int64, kept bool) {
	devices = p.Mechanism.Add(sampler, group.Totals[0])
	if p.Shape.Search.Groups { // The total is weighted, so only the engine could count to MinDevices.
		return devices, p.Mechanism.KeepsCandidate(group.Candidate, devices)
	}
	return devices, group.Totals[0] >= central.MinDevices*central.Unit && p.Mechanism.Keeps(devices)
}

// everyListed returns the listed groups and no others, with zeros for the empty.
func everyListed[Total int64 | float64](p *Plan, found iter.Seq[Group[Total]]) []Group[Total] {
	groups, position, empty := make([]Group[Total], len(p.Listed)), map[string]int{}, Group[Total]{Totals: make([]Total, p.Width())}
	for _, m := range p.quantiles() {
		empty.Distributions = append(empty.Distributions, central.Distribution{Last: m.Grid().Last()})
		empty.Quantiles = append(empty.Quantiles, [3]float64{math.NaN(), math.NaN(), math.NaN()})
	}
	for i, key := range p.Listed {
		empty.Key = key
		groups[i], position[key.ID()] = empty, i
	}
	for group := range found {
		if i, listed := position[group.Key.ID()]; listed {
			group.Key = groups[i].Key
			groups[i] = group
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
