package dashboard

import (
	"math"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/text/cases"

	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

// excerpt is the API's form of a histogram: the values that were asked for, and how many others there are.
type excerpt struct {
	histogram.Histogram
	Window string `json:"window"`
	// Listed counts the values before the search, and Matches those after it.
	Listed        int    `json:"listed"`
	Matches       int    `json:"matches"`
	GuaranteeText string `json:"guarantee_text,omitempty"`
	// Notes say what the shares are shares of, and what the result leaves out.
	Notes []string `json:"notes,omitempty"`
}

func windowOf(h *histogram.Histogram) streams.Window {
	return streams.Window{Metric: h.Metric, Start: h.WindowStart.Unix(), End: h.WindowEnd.Unix()}
}

// newExcerpt keeps the top largest of the values that contain the search text, in any case. With
// a top other than math.MaxInt it also keeps that many groups, with their totals alone.
func newExcerpt(whole *histogram.Histogram, search string, top int) excerpt {
	e := excerpt{Histogram: *whole, Window: windowOf(whole).Period(), Listed: len(whole.Values), GuaranteeText: whole.Guarantee.String()}
	e.Notes = render.Notes(whole)
	if search != "" {
		fold := cases.Fold()
		search = fold.String(search)
		e.Values = slices.DeleteFunc(slices.Clone(e.Values), func(v histogram.Value) bool { return !strings.Contains(fold.String(v.Value), search) })
	}
	e.Matches = len(e.Values)
	if top != math.MaxInt {
		totals := make([]histogram.Group, len(e.Groups))
		for i, group := range e.Groups {
			totals[i] = histogram.Group{Dimensions: group.Dimensions, Total: group.Total, Values: []histogram.Value{}}
		}
		e.Values = (&histogram.Histogram{Values: e.Values}).Top(top).Values
		e.Groups = (&histogram.Histogram{Groups: totals}).Top(top).Groups
		e.Truncated = len(totals) > 0
	}
	if e.Values == nil {
		e.Values = []histogram.Value{}
	}
	e.Truncated = e.Truncated || len(e.Values) < e.Listed
	return e
}

// selectGroup puts one group's values in place of those of all groups together. A group is
// named as in CSV, "os=linux;version=2", where a catch-all is empty.
func selectGroup(whole *histogram.Histogram, name string) (*histogram.Histogram, error) {
	if name == "" || whole.TooSmall {
		return whole, nil
	}
	for _, group := range whole.Groups {
		if whole.GroupName(&group) == name {
			part := *whole
			part.Values, part.Other, part.Summary = group.Values, group.Other, group.Summary
			return &part, nil
		}
	}
	return nil, statusErrorf(http.StatusNotFound, "this window has no group %.200q; write NAME=VALUE for each dimension, with semicolons between", name)
}
