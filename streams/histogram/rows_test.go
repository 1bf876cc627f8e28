package histogram

import (
	"iter"
	"slices"
)

// row is one of a histogram's values, catch-alls or group totals.
type row struct {
	Value
	total bool
	group *Group // nil for all groups together
}

func (h *Histogram) rows() iter.Seq[row] {
	var rows []row
	for _, v := range withOther(h.Values, h.Other) {
		rows = append(rows, row{Value: *v})
	}
	for i := range h.Groups {
		g := &h.Groups[i]
		rows = append(rows, row{Value: g.Total, total: true, group: g})
		for _, v := range withOther(g.Values, g.Other) {
			rows = append(rows, row{Value: *v, group: g})
		}
	}
	return slices.Values(rows)
}

// summaries gives the overall summary under an empty name, and those of groups under theirs.
func (h *Histogram) summaries() map[string]*Summary {
	summaries := map[string]*Summary{"": h.Summary}
	for _, g := range h.Groups {
		if g.Summary != nil {
			summaries[h.GroupName(&g)] = g.Summary
		}
	}
	return summaries
}
