package render

import (
	"bufio"
	"fmt"
	"io"
	"iter"

	"github.com/hushgram/hushgram/internal/packed"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Write prints histograms. Use a [Writer] for ones that arrive over time.
func Write(w io.Writer, format Format, histograms ...*histogram.Histogram) error {
	return NewWriter(w, format).Write(histograms...)
}

// Writer prints a series of histograms, with one CSV header for them all.
type Writer struct {
	out     *bufio.Writer
	format  Format
	started bool
	// lastNotes stood under the last table.
	lastNotes []string
}

// NewWriter prints to w.
func NewWriter(w io.Writer, format Format) *Writer {
	return &Writer{out: bufio.NewWriterSize(w, 64<<10), format: format}
}

// Write prints histograms and flushes them.
func (w *Writer) Write(histograms ...*histogram.Histogram) error {
	all := make([]*packed.Histogram, len(histograms))
	for i, h := range histograms {
		all[i] = packed.Pack(h)
	}
	return w.WritePacked(all...)
}

// WritePacked is Write for histograms that are packed already.
func (w *Writer) WritePacked(histograms ...*packed.Histogram) error {
	format, err := ParseFormat(string(w.format))
	if err != nil {
		return err
	}
	if format == CSV && !w.started {
		fmt.Fprintln(w.out, csvHeader)
		w.started = true
	}
	for _, h := range histograms {
		switch format {
		case JSON:
			err = writeHistogramJSON(w.out, h)
		case CSV:
			err = writeCSV(w.out, h)
		default:
			if w.started {
				fmt.Fprintln(w.out)
			}
			w.writeNotes(writeTable(w.out, h))
		}
		w.started = true
		if err != nil {
			return err
		}
	}
	return w.out.Flush()
}

// What a row counts.
const (
	kindValue = "value"
	kindOther = "other"
	kindSum   = "sum"
	kindTotal = "total"
)

// row is one line of a table or a CSV. Rows of a histogram that have the same figures mostly share the pointer.
type row struct {
	figures *histogram.Value
	name    string
	kind    string
	group   string // empty for all groups together
}

func histogramRows(h *packed.Histogram) iter.Seq[row] {
	return func(yield func(row) bool) {
		single := func(v *histogram.Value, kind, group string) bool {
			return v == nil || yield(row{v, v.Value, kind, group})
		}
		list := func(values packed.List, other, sum *histogram.Value, group string) bool {
			for r := range values.All() {
				if !yield(row{r.Figures, r.Name, kindValue, group}) {
					return false
				}
			}
			return single(other, kindOther, group) && single(sum, kindSum, group)
		}
		if !list(h.Values, h.Frame.Other, h.Frame.Sum, "") {
			return
		}
		for i, values := range h.GroupValues {
			g := &h.Frame.Groups[i]
			if name := h.Frame.GroupName(g); !single(&g.Total, kindTotal, name) || !list(values, g.Other, g.Sum, name) {
				return
			}
		}
	}
}

// summaries gives the overall summary under an empty name, and then those of groups.
func summaries(h *histogram.Histogram) iter.Seq2[string, *histogram.Summary] {
	return func(yield func(string, *histogram.Summary) bool) {
		if !yield("", h.Summary) {
			return
		}
		for i := range h.Groups {
			if g := &h.Groups[i]; g.Summary != nil && !yield(h.GroupName(g), g.Summary) {
				return
			}
		}
	}
}

func writeHistogramJSON(w io.Writer, h *packed.Histogram) error {
	complete := *h
	complete.Frame.Format = histogram.FormatVersion
	if err := complete.WriteJSON(terminalJSON{w}, packed.JSONOptions{Figures: withoutCensoredCount}); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n")
	return err
}

// withoutCensoredCount leaves the unbiased count out of a censored value's JSON.
func withoutCensoredCount(v histogram.Value) any {
	if !v.Censored {
		return v
	}
	return struct {
		histogram.Value
		Unbiased *float64 `json:"unbiased,omitempty"`
	}{Value: v}
}
