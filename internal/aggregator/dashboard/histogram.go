package dashboard

import (
	"fmt"
	"net/http"

	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/streams/histogram"
)

func (d *dashboard) serveHistogram(w http.ResponseWriter, r request) error {
	windows, err := d.chosenWindows(r, "", 0)
	if err != nil {
		return err
	}
	whole, err := d.reader.estimate(r.Context(), windows, histogram.Options{By: r.by(), Add: r.query["add"]})
	if err != nil {
		return err
	}
	for _, name := range r.query["value"] {
		if hasValue(whole.Values, name) {
			continue
		}
		if err := d.checkValue(r, name); err != nil {
			return err
		}
	}
	part, err := d.selectGroup(r, whole)
	if err != nil {
		return err
	}
	if r.query.Get("format") == "csv" {
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s-%s.csv"`, whole.Metric, whole.WindowStart.Format("20060102T150405Z")))
		// Without a byte-order mark, Excel reads UTF-8 as its local code page.
		_, _ = fmt.Fprint(w, "\ufeff")
		_ = render.Write(w, render.CSV, whole) // It fails only if the client has gone.
		return nil
	}
	e := newExcerpt(part, selection{search: r.query.Get("q"), top: r.count("top", 0), groupValues: r.query["value"]})
	e.Windows, e.Group = len(windows), r.query.Get("group")
	if len(windows) > 1 {
		e.Window = ""
	}
	return writeJSON(w, e)
}

// selectGroup puts the figures of the request's group, if it names one, in place of those of all groups together.
func (d *dashboard) selectGroup(r request, whole *histogram.Histogram) (*histogram.Histogram, error) {
	name := r.query.Get("group")
	if name == "" {
		return whole, nil
	}
	if whole.TooSmall {
		return whole, d.checkGroup(r, name)
	}
	group := findGroup(whole, name)
	if group == nil {
		return nil, unknownGroup(r, name)
	}
	part := *whole
	part.Values, part.Other, part.Sum, part.Summary = group.Values, group.Other, group.Sum, group.Summary
	return &part, nil
}
