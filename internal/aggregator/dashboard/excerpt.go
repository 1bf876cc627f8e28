package dashboard

import (
	"cmp"
	"slices"
	"strings"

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
}

func windowOf(h *histogram.Histogram) streams.Window {
	return streams.Window{Metric: h.Metric, Start: h.WindowStart.Unix(), End: h.WindowEnd.Unix()}
}

func newExcerpt(whole *histogram.Histogram, keep selection) excerpt {
	e := excerpt{
		Histogram: *whole, Window: windowOf(whole).Period(), Windows: 1, Listed: len(whole.Values),
		GuaranteeText: whole.Guarantee.String(), Notes: render.Notes(whole),
	}
	exact, others := search(whole.Values, keep.search)
	e.Matches = len(exact) + len(others)
	if keep.top > 0 {
		exact = exact[:min(len(exact), keep.top)]
		others = largest(others, keep.top-len(exact), func(v histogram.Value) float64 { return v.Estimate })
		e.Groups = largest(e.Groups, keep.top, func(g histogram.Group) float64 { return g.Total.Estimate })
	}
	e.Values = append(append([]histogram.Value{}, exact...), others...)
	e.Truncated = e.Truncated || len(e.Values) < e.Listed || len(e.Groups) < len(whole.Groups)
	if keep.top > 0 || keep.groupValues != nil {
		e.Groups = slices.Clone(e.Groups)
		for i, group := range e.Groups {
			e.Groups[i].Values, e.Groups[i].Other = valuesNamed(group.Values, keep.groupValues), nil
			e.Truncated = e.Truncated || len(e.Groups[i].Values) < len(group.Values) || group.Other != nil
		}
	}
	return e
}

// search finds the values that equal a text and those that only contain it, in any case, spacing
// or Unicode form. Of the equal ones, those written most like the text come first.
func search(values []histogram.Value, text string) (exact, others []histogram.Value) {
	if text == "" {
		return nil, values
	}
	fold := cases.Fold()
	plain := func(s string) string { return strings.Join(strings.Fields(norm.NFKC.String(s)), " ") }
	folded := func(s string) string { return norm.NFKC.String(fold.String(plain(s))) }
	wanted := folded(text)
	for _, v := range values {
		if name := folded(v.Value); name == wanted {
			exact = append(exact, v)
		} else if strings.Contains(name, wanted) {
			others = append(others, v)
		}
	}
	likeness := func(v histogram.Value) float64 { return oneIf(v.Value == text) + oneIf(plain(v.Value) == plain(text)) }
	slices.SortStableFunc(exact, func(a, b histogram.Value) int { return cmp.Compare(likeness(b), likeness(a)) })
	return exact, others
}

// largest keeps the n largest items, in their order. Unlike [histogram.Histogram.Top], it has no limit on bytes.
func largest[T any](items []T, n int, size func(T) float64) (kept []T) {
	if len(items) <= n {
		return items
	}
	order := make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(size(items[b]), size(items[a])), a-b) })
	for _, i := range slices.Sorted(slices.Values(order[:n])) {
		kept = append(kept, items[i])
	}
	return kept
}
