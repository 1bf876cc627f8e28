package analysis

import (
	"iter"
	"slices"

	"github.com/hushgram/hushgram/streams/histogram"
)

// row is one of a histogram's values, catch-alls or group totals.
type row struct {
	histogram.Value
	total bool
	group *histogram.Group // nil for all groups together
}

func rowsOf(h *histogram.Histogram) iter.Seq[row] {
	var rows []row
	for _, v := range andOther(h.Values, h.Other) {
		rows = append(rows, row{Value: v})
	}
	for i := range h.Groups {
		g := &h.Groups[i]
		rows = append(rows, row{Value: g.Total, total: true, group: g})
		for _, v := range andOther(g.Values, g.Other) {
			rows = append(rows, row{Value: v, group: g})
		}
	}
	return slices.Values(rows)
}

// summaries gives the overall summary under an empty name, and those of groups under theirs.
func summariesOf(h *histogram.Histogram) map[string]*histogram.Summary {
	summaries := map[string]*histogram.Summary{"": h.Summary}
	for _, g := range h.Groups {
		if g.Summary != nil {
			summaries[h.GroupName(&g)] = g.Summary
		}
	}
	return summaries
}

func andOther(values []histogram.Value, other *histogram.Value) []histogram.Value {
	if other == nil {
		return values
	}
	return append(slices.Clip(values), *other)
}
