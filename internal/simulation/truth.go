package simulation

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/streams/histogram"
)

// truth is what a fleet really holds, overall and in each group of a breakdown. Like a result, it
// has small public groups in the catch-all, and leaves out those that are withheld.
type truth struct {
	all    *holdings
	groups map[string]*holdings
}

// holdings are the values of some devices.
type holdings struct {
	devices int64
	labels  map[string]int64
	// numbers are cut to the metric's range, and ascending.
	numbers []number
}

type number struct {
	value   float64
	devices int64
}

func newTruth(v *config.Version, groups []fleet.Group) truth {
	t := truth{all: new(holdings), groups: map[string]*holdings{}}
	catchAll, sizes := v.PublicGroups()-1, make([]int64, v.PublicGroups())
	for _, g := range groups {
		sizes[v.PublicGroup(g.Value)] += g.Count
	}
	for group, size := range sizes[:catchAll] {
		if size < int64(v.MinBatch) {
			sizes[group], sizes[catchAll] = 0, sizes[catchAll]+size
		}
	}
	for _, g := range groups {
		public := v.PublicGroup(g.Value)
		if sizes[public] == 0 {
			public = catchAll
		}
		if catchAll > 0 && sizes[public] < int64(v.MinBatch) {
			continue
		}
		t.all.add(v, g)
		if len(v.Dimensions) > 0 {
			name := groupName(v, g.Value, public == catchAll)
			t.groups[name] = cmp.Or(t.groups[name], new(holdings))
			t.groups[name].add(v, g)
		}
	}
	for _, h := range append(slices.Collect(maps.Values(t.groups)), t.all) {
		slices.SortFunc(h.numbers, func(a, b number) int { return cmp.Compare(a.value, b.value) })
	}
	return t
}

// groupName names the group in which a result counts a value.
func groupName(v *config.Version, x config.Value, folded bool) string {
	var h histogram.Histogram
	g := histogram.Group{Dimensions: v.PrivateValues(x)}
	if !folded {
		maps.Copy(g.Dimensions, v.PublicValues(v.PublicGroup(x)))
	}
	for _, d := range v.Dimensions {
		h.Dimensions = append(h.Dimensions, d.Name)
	}
	return h.GroupName(&g)
}

func (h *holdings) add(v *config.Version, g fleet.Group) {
	if h.labels == nil {
		h.labels = map[string]int64{}
	}
	h.devices += g.Count
	for _, label := range labelsOf(v, g.Value) {
		h.labels[label] += g.Count
	}
	if x, isNumber := numberOf(v, g.Value); isNumber && g.Count > 0 {
		h.numbers = append(h.numbers, number{x, g.Count})
	}
}

// labelsOf gives the values of a result that count a device.
func labelsOf(v *config.Version, x config.Value) []string {
	if v.IsCrowd() {
		return slices.Compact(slices.Sorted(slices.Values(v.Crowd.Encoder().Fragments(v.CrowdText(x)))))
	}
	item, _ := v.Item(x) // New has checked that every value has an item.
	switch v.Type {
	case config.TypeString:
		return []string{item.Text}
	case config.TypeSet:
		return slices.Compact(slices.Sorted(slices.Values(x.Flags)))
	}
	position := item.Index % v.Width()
	return v.Labels()[position:min(position+1, len(v.Labels()))]
}

// numberOf gives the number that a summary counts for a device, if there is one.
func numberOf(v *config.Version, x config.Value) (float64, bool) {
	from, to := v.Min, v.Max
	if len(v.Edges) > 0 {
		from, to = v.Edges[0], v.Edges[len(v.Edges)-1]
	}
	if from == to {
		return 0, false
	}
	if x.None || math.IsNaN(x.Number) && (v.Closed || v.Type == config.TypeMean) {
		x, _ = v.Parse(v.Default) // Without a default, this gives no value.
	}
	return min(max(x.Number, from), to), !x.None && !math.IsNaN(x.Number)
}

// addTo gives every figure of a histogram its true value.
func (t truth) addTo(h *histogram.Histogram) {
	t.all.addTo(h.Values, h.Other, h.Summary)
	for i := range h.Groups {
		g := &h.Groups[i]
		group := cmp.Or(t.groups[h.GroupName(g)], new(holdings))
		group.addTo(g.Values, g.Other, g.Summary)
		setTruth(&g.Total, group.devices, t.all.devices)
	}
}

func (h *holdings) addTo(values []histogram.Value, other *histogram.Value, summary *histogram.Summary) {
	var listed int64
	for _, v := range values {
		listed += h.labels[v.Value]
	}
	for i, v := range values {
		base := h.devices
		if v.Share.Of == histogram.OfFound {
			base = listed
		}
		setTruth(&values[i], h.labels[v.Value], base)
	}
	if other != nil {
		setTruth(other, h.devices-listed, h.devices)
	}
	if summary != nil && len(h.numbers) > 0 {
		h.addToSummary(summary)
	}
}

// setTruth leaves the share of an empty group without a true value, since it has none.
func setTruth(v *histogram.Value, count, base int64) {
	v.True = new(count)
	if base > 0 {
		v.Share.True = new(float64(count) / float64(base))
	}
}

func (h *holdings) addToSummary(s *histogram.Summary) {
	var devices, sum float64
	for _, x := range h.numbers {
		devices, sum = devices+float64(x.devices), sum+float64(x.devices)*x.value
	}
	s.Mean.True = new(min(max(sum/devices, h.numbers[0].value), h.numbers[len(h.numbers)-1].value))
	for i, q := range s.Quantiles {
		var below float64
		at := slices.IndexFunc(h.numbers, func(x number) bool {
			below += float64(x.devices)
			return below >= q.Rank*devices
		})
		s.Quantiles[i].True = new(h.numbers[at].value)
	}
}
