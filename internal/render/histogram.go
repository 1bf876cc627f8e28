package render

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/hushgram/hushgram/internal/histogramjson"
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
	return &Writer{out: bufio.NewWriter(w), format: format}
}

// Write prints histograms and flushes them.
func (w *Writer) Write(histograms ...*histogram.Histogram) error {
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

type row struct {
	histogram.Value
	kind  string
	group *histogram.Group // nil for all groups together
}

func histogramRows(h *histogram.Histogram) []row {
	rows := make([]row, 0, len(h.Values)+2)
	add := func(values []histogram.Value, other, sum *histogram.Value, group *histogram.Group) {
		for _, v := range values {
			rows = append(rows, row{v, kindValue, group})
		}
		if other != nil {
			rows = append(rows, row{*other, kindOther, group})
		}
		if sum != nil {
			rows = append(rows, row{*sum, kindSum, group})
		}
	}
	add(h.Values, h.Other, h.Sum, nil)
	for _, g := range h.Groups {
		rows = append(rows, row{g.Total, kindTotal, &g})
		add(g.Values, g.Other, g.Sum, &g)
	}
	return rows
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

func writeHistogramJSON(w io.Writer, h *histogram.Histogram) error {
	complete := *h
	complete.Format = histogram.FormatVersion
	if h.Values == nil {
		complete.Values = []histogram.Value{}
	}
	data, err := marshalWithoutCensoredCounts(complete)
	if err != nil {
		return err
	}
	return writeJSONLine(w, data)
}

// marshalWithoutCensoredCounts gives a histogram's JSON, in which censored values have no unbiased
// count. A MarshalJSON method on Value would make every other histogram several times slower to encode.
func marshalWithoutCensoredCounts(h histogram.Histogram) ([]byte, error) {
	if !slices.ContainsFunc(h.Values, func(v histogram.Value) bool { return v.Censored }) {
		return histogramjson.Marshal(&h)
	}
	type censoredValue struct {
		histogram.Value
		Unbiased *float64 `json:"unbiased,omitempty"`
	}
	values := make([]any, len(h.Values))
	for i, v := range h.Values {
		values[i] = v
		if v.Censored {
			values[i] = censoredValue{Value: v}
		}
	}
	list, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	h.Values = nil
	rest, err := json.Marshal(&h)
	return bytes.Replace(rest, []byte(`"values":null`), append([]byte(`"values":`), list...), 1), err
}
