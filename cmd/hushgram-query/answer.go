package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
	"github.com/hushgram/hushgram/internal/render"
)

// A preview shows this much of each table.
const previewRows, previewColumns = 5, 4

type releaseJSON struct {
	Query     string `json:"query"`
	Title     string `json:"title,omitempty"`
	Synthetic bool   `json:"synthetic"`
	Stored    bool   `json:"stored"`
	Corrected bool   `json:"corrected,omitempty"`
	privacy
	search
	Rows []rowJSON `json:"rows"`
}

type rowJSON struct {
	Group  map[string]*string     `json:"group"`
	Values map[string]answer.Cell `json:"values"`
}

func (p printer) release(r query.Release, synthetic, preview bool) error {
	plan := r.Plan
	described := releaseJSON{plan.Query.Name, plan.Query.Title, synthetic, r.Stored, r.Corrected, privacyOf(plan.Mechanism), searchOf(plan), []rowJSON{}}
	if p.format == render.JSON {
		for _, row := range r.Rows {
			described.Rows = append(described.Rows, rowJSON{byName(r.Keys, row.Key), byName(r.Columns, row.Cells)})
		}
		p.noteUndercount(described.Undercounted)
		return render.WriteJSON(p.results, described)
	}
	title := cmp.Or(described.Title, described.Query)
	if synthetic {
		title += " (synthetic data)"
	}
	p.notef("%s", title)
	shown := r.Table
	if preview {
		shown.Rows, shown.Columns = r.Rows[:min(len(r.Rows), previewRows)], r.Columns[:min(len(r.Columns), previewColumns)]
	}
	if err := render.Rows(p.results, p.format, p.answerSheet(shown)); err != nil {
		return err
	}
	if len(shown.Rows) < len(r.Rows) || len(shown.Columns) < len(r.Columns) {
		p.notef("Showing %d of %d rows and %d of %d columns.", len(shown.Rows), len(r.Rows), len(shown.Columns), len(r.Columns))
	}
	p.notef("ε = %g, δ = %g, %s noise. Intervals are 95%% for the noise, around the clipped answer.", described.Epsilon, described.Delta, described.Noise)
	if plan.Shape.Selects {
		p.notef("Groups of fewer than about %.0f devices are withheld.", max(described.Threshold, float64(plan.Query.MinDevices)))
	}
	p.noteSearch(plan, described.search)
	if r.Corrected {
		p.notef("An earlier version misread this data. Discard its answer, which this one replaces.")
	}
	if r.Stored {
		p.notef("This is the stored answer, and cost nothing.")
	}
	p.notef("")
	return nil
}

// search is what a release found privately, and the shares of its budget that paid for it.
type search struct {
	Bounds      map[string]*answer.Range `json:"found_bounds,omitempty"`
	BoundsShare float64                  `json:"bounds_share,omitempty"`
	MaxGroups   int                      `json:"found_max_groups,omitempty"`
	// Undercounted names the columns that may hold only a part of the true count or sum.
	Undercounted []string `json:"undercounted,omitempty"`
}

func searchOf(plan *answer.Plan) search {
	s := search{Bounds: map[string]*answer.Range{}, BoundsShare: plan.Shape.Search.BoundsShare}
	for _, m := range plan.Unbounded() {
		s.Bounds[m.Name] = nil
		if low, high := m.Bounds(); !m.LacksBounds() {
			s.Bounds[m.Name] = &answer.Range{Min: low, Max: high}
		}
	}
	if plan.Shape.Search.Groups {
		s.MaxGroups = plan.Shape.Groups
		for _, c := range plan.Query.Columns {
			if slices.Contains([]spec.Kind{spec.Devices, spec.Rows, spec.Sum, spec.Histogram}, c.Kind()) {
				s.Undercounted = append(s.Undercounted, c.Outputs()...)
			}
		}
	}
	return s
}

func (p printer) noteUndercount(columns []string) {
	if len(columns) > 0 {
		p.notef("Without max_groups, these columns may hold only a part of the true totals, which can lie well beyond their intervals: %s.", strings.Join(columns, ", "))
	}
}

func (p printer) noteSearch(plan *answer.Plan, s search) {
	if s.MaxGroups > 0 {
		p.notef("Weighing the groups took %.0f%% of the budget. Up to about half of the devices, those in the most groups, count for less than 1 in each.", 100*central.GroupsShare)
		p.noteUndercount(s.Undercounted)
		p.notef("To count every device in full, set max_groups to the most groups that a device is in.")
	}
	if s.BoundsShare > 0 {
		p.notef("Finding bounds took %.3g%% of the budget.", 100*s.BoundsShare)
	}
	for _, m := range plan.Unbounded() {
		if r := s.Bounds[m.Name]; r != nil {
			p.notef("%q is clipped to [%g, %g].", m.Name, r.Min, r.Max)
		} else {
			p.notef("No bounds were found for %q, as too few devices have a value in range. Give it bounds, or raise epsilon or bounds_share.", m.Name)
		}
	}
}

func byName[Value any](names []string, values []Value) map[string]Value {
	named := make(map[string]Value, len(names))
	for i, name := range names {
		named[name] = values[i]
	}
	return named
}

func (p printer) answerSheet(t answer.Table) sheet {
	s := sheet{slices.Clone(t.Keys)}
	for _, name := range t.Columns {
		s[0] = append(s[0], name)
		if p.format == render.CSV {
			s[0] = append(s[0], name+"_low", name+"_high")
		}
	}
	for _, row := range t.Rows {
		var cells []string
		for _, value := range row.Key {
			switch {
			case value != nil:
				cells = append(cells, *value)
			case p.format == render.CSV:
				cells = append(cells, "")
			default:
				cells = append(cells, "(missing)")
			}
		}
		for _, c := range row.Cells[:len(t.Columns)] {
			if p.format == render.CSV {
				cells = append(cells, p.number(c.Value), p.number(c.Low), p.number(c.High))
			} else {
				cells = append(cells, cellText(c))
			}
		}
		s = append(s, cells)
	}
	return s
}

// cellText shows the digits that the width of the interval supports.
func cellText(c answer.Cell) string {
	decimals := 3
	if width := c.High - c.Low; width > 0 && !math.IsInf(width, 0) {
		decimals = max(0, 1-int(math.Floor(math.Log10(width))))
	}
	if c.Value == math.Round(c.Value) && c.Low == math.Round(c.Low) && c.High == math.Round(c.High) {
		decimals = 0
	}
	text := func(x float64) string { return strconv.FormatFloat(x, 'f', decimals, 64) }
	if math.IsNaN(c.Value) {
		return "undefined"
	}
	return fmt.Sprintf("%s [%s, %s]", text(c.Value), text(c.Low), text(c.High))
}
