package dashboard

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/internal/largest"
	"github.com/hushgram/hushgram/internal/packed"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

// excerpt is the API's form of a histogram: the values that were asked for, and how many others there are.
type excerpt struct {
	histogram.Histogram
	// Window is the id of the window. A sum of several has none, and Windows says how many it adds up.
	Window  string `json:"window,omitempty"`
	Windows int    `json:"windows"`
	// Group names the group that the values and the summary belong to.
	Group string `json:"group,omitempty"`
	// Listed counts the values before the search, and Matches those after it.
	Listed        int    `json:"listed"`
	Matches       int    `json:"matches"`
	GuaranteeText string `json:"guarantee_text,omitempty"`
	// Notes say what the shares are shares of, and what the result leaves out.
	Notes []string `json:"notes,omitempty"`
}

// selection says what to keep of a histogram. Its zero value keeps all.
type selection struct {
	search string
	// top keeps this many of the largest values and groups, and in the groups only groupValues.
	top         int
	groupValues []string
	// windows and group say what the histogram is of, if not one window and all groups.
	windows int
	group   string
}

func windowOf(h *histogram.Histogram) streams.Window {
	return streams.Window{Metric: h.Metric, Start: h.WindowStart.Unix(), End: h.WindowEnd.Unix()}
}

// newExcerpt gives the selected part of a histogram, and the fields to add to it.
func newExcerpt(whole *packed.Histogram, keep selection) (*packed.Histogram, excerpt) {
	e := excerpt{
		Windows: max(keep.windows, 1), Group: keep.group, Listed: whole.Values.Len(),
		GuaranteeText: whole.Frame.Guarantee.String(), Notes: render.Notes(whole),
	}
	if e.Windows == 1 {
		e.Window = windowOf(&whole.Frame).Period()
	}
	part := *whole
	exact, others := search(whole.Values, keep.search)
	e.Matches = len(exact) + others.Len()
	if keep.top > 0 {
		exact = exact[:min(len(exact), keep.top)]
		others = others.Largest(keep.top - len(exact))
	}
	part.Values = others.Prepend(exact)
	part.Frame.Truncated = part.Frame.Truncated || part.Values.Len() < e.Listed
	if keep.top > 0 || keep.groupValues != nil {
		keepGroups(&part, cmp.Or(keep.top, len(part.GroupValues)), keep.groupValues)
	}
	return &part, e
}

func (e excerpt) write(w io.Writer, part *packed.Histogram) error {
	return part.WriteJSON(w, packed.JSONOptions{Wrap: func(frame histogram.Histogram) any {
		e.Histogram = frame
		return e
	}})
}

// keepGroups cuts a histogram down to its n largest groups, in their order, and those down to the named values.
func keepGroups(h *packed.Histogram, n int, names []string) {
	groups, lists := h.Frame.Groups, h.GroupValues
	h.Frame.Groups, h.GroupValues = nil, nil
	h.Frame.Truncated = h.Frame.Truncated || n < len(groups)
	for _, i := range slices.Sorted(slices.Values(largestGroups(groups, n))) {
		group, values := groups[i], lists[i].Named(names...)
		h.Frame.Truncated = h.Frame.Truncated || values.Len() < lists[i].Len() || group.Other != nil
		group.Other = nil
		h.Frame.Groups, h.GroupValues = append(h.Frame.Groups, group), append(h.GroupValues, values)
	}
}

// largestGroups gives the positions of the n largest groups, largest first.
func largestGroups(groups []histogram.Group, n int) []int {
	return largest.Positions(slices.Values(groups), n, func(g histogram.Group) float64 { return g.Total.Estimate })
}

// search finds the values that equal a text and those that only contain it, in any case, spacing
// or Unicode form. Of the equal ones, those written most like the text come first.
func search(values packed.List, text string) (exact []packed.Row, others packed.List) {
	if text == "" {
		return nil, values
	}
	fold := cases.Fold()
	plain := func(s string) string { return strings.Join(strings.Fields(norm.NFKC.String(s)), " ") }
	folded := func(s string) string {
		// Most names are ASCII without spaces, which needs no tables of Unicode.
		if !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return strings.ToLower(s)
		}
		return norm.NFKC.String(fold.String(plain(s)))
	}
	wanted := folded(text)
	others = values.Keep(func(row packed.Row) bool {
		name := folded(row.Name)
		if name == wanted {
			exact = append(exact, row)
		}
		return name != wanted && strings.Contains(name, wanted)
	})
	likeness := func(row packed.Row) float64 { return oneIf(row.Name == text) + oneIf(plain(row.Name) == plain(text)) }
	slices.SortStableFunc(exact, func(a, b packed.Row) int { return cmp.Compare(likeness(b), likeness(a)) })
	return exact, others
}
