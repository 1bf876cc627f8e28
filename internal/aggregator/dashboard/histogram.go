package dashboard

import (
	"fmt"
	"net/http"

	"github.com/hushgram/hushgram/internal/fair"

	"github.com/hushgram/hushgram/internal/packed"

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
	named := valuesNamed(whole.Values, r.query["value"])
	for _, name := range r.query["value"] {
		if hasValue(named, name) {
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
		w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s-%s.csv"`, whole.Frame.Metric, whole.Frame.WindowStart.Format("20060102T150405Z")))
		send(w, whole, func() error {
			// Without a byte-order mark, Excel reads UTF-8 as its local code page.
			_, _ = fmt.Fprint(w, "\ufeff")
			return render.NewWriter(w, render.CSV).WritePacked(whole)
		})
		return nil
	}
	w.Header().Set("Content-Type", "application/json")
	keep := selection{search: r.query.Get("q"), top: r.count("top", 0), groupValues: r.query["value"], windows: len(windows), group: r.query.Get("group")}
	part, e := newExcerpt(part, keep)
	send(w, part, func() error {
		if err := e.write(w, part); err != nil {
			return err
		}
		_, err := fmt.Fprintln(w)
		return err
	})
	return nil
}

// maxBufferedRows is about a megabyte of JSON or CSV.
const maxBufferedRows = 5000

// send calls write, and has a long answer sent as it is written, since it takes ten times the memory of its histogram.
func send(w http.ResponseWriter, h *packed.Histogram, write func() error) {
	if h.Rows()+len(h.GroupValues) > maxBufferedRows {
		fair.Stream(w, h.Bytes())
	}
	if write() != nil {
		panic(http.ErrAbortHandler) // The client must not take a part of the answer for all of it.
	}
}

// selectGroup puts the figures of the request's group, if it names one, in place of those of all groups together.
func (d *dashboard) selectGroup(r request, whole *packed.Histogram) (*packed.Histogram, error) {
	name := r.query.Get("group")
	if name == "" {
		return whole, nil
	}
	if whole.Frame.TooSmall {
		return whole, d.checkGroup(r, name)
	}
	i := findGroup(&whole.Frame, name)
	if i < 0 {
		return nil, unknownGroup(r, name)
	}
	part, group := *whole, whole.Frame.Groups[i]
	part.Values, part.Frame.Other, part.Frame.Sum, part.Frame.Summary = whole.GroupValues[i], group.Other, group.Sum, group.Summary
	return &part, nil
}
