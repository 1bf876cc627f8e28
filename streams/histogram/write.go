package histogram

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Format is a way to print histograms.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json" // one object a line
	CSV   Format = "csv"  // one header, then a row for each count
)

// ParseFormat reads the name of a format. The empty name is a table.
func ParseFormat(name string) (Format, error) {
	switch format := Format(strings.ToLower(name)); format {
	case "":
		return Table, nil
	case Table, JSON, CSV:
		return format, nil
	}
	return "", fmt.Errorf("unknown format %.70q; use table, json or csv", name)
}

// Write prints histograms. Use a [Writer] for ones that arrive over time.
func Write(w io.Writer, format Format, histograms ...*Histogram) error {
	return NewWriter(w, format).Write(histograms...)
}

// Writer prints a series of histograms, with one CSV header for them all.
type Writer struct {
	out     *bufio.Writer
	format  Format
	started bool
}

// NewWriter prints to w.
func NewWriter(w io.Writer, format Format) *Writer {
	return &Writer{out: bufio.NewWriter(w), format: format}
}

// Write prints histograms and flushes them. The buffer keeps the first failure of a write until then.
func (w *Writer) Write(histograms ...*Histogram) error {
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
			err = writeJSON(w.out, h)
		case CSV:
			err = writeCSV(w.out, h)
		default:
			if w.started {
				fmt.Fprintln(w.out)
			}
			writeTable(w.out, h)
		}
		if w.started = true; err != nil {
			return err
		}
	}
	return w.out.Flush()
}

// writeJSON also escapes the characters that JSON allows and a terminal would obey.
func writeJSON(w io.Writer, h *Histogram) error {
	complete := *h
	if complete.Format = FormatVersion; h.Values == nil {
		complete.Values = []Value{}
	}
	data, err := marshalWithoutCensoredCounts(complete)
	if err != nil {
		return err
	}
	for i := bytes.IndexFunc(data, steersTerminal); i >= 0; i = bytes.IndexFunc(data, steersTerminal) {
		r, size := utf8.DecodeRune(data[i:])
		fmt.Fprintf(w, "%s", data[:i])
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(w, `\u%04x`, unit)
		}
		data = data[i+size:]
	}
	_, err = w.Write(append(data, '\n'))
	return err
}

// What a row counts.
const (
	kindValue = "value"
	kindOther = "other"
	kindTotal = "total"
)

type row struct {
	Value
	kind  string
	group *Group // nil for all groups together
}

func (h *Histogram) rows() iter.Seq[row] {
	return func(yield func(row) bool) {
		each := func(values []Value, other *Value, group *Group) bool {
			for _, v := range values {
				if !yield(row{v, kindValue, group}) {
					return false
				}
			}
			return other == nil || yield(row{*other, kindOther, group})
		}
		if !each(h.Values, h.Other, nil) {
			return
		}
		for i := range h.Groups {
			if g := &h.Groups[i]; !yield(row{g.Total, kindTotal, g}) || !each(g.Values, g.Other, g) {
				return
			}
		}
	}
}

// GroupName is "os=linux;version=2". A dimension's catch-all is empty, which no value of it can be.
func (h *Histogram) GroupName(g *Group) string {
	if g == nil {
		return ""
	}
	pairs := make([]string, len(h.Dimensions))
	for i, name := range h.Dimensions {
		pairs[i] = name + "=" + g.Dimensions[name]
	}
	return strings.Join(pairs, ";")
}

const csvHeader = "metric,window_start,window_end,final,reports,mechanism,epsilon,kind,dimensions,value,estimate,unbiased,low,high,detected,out_of,true," +
	"share,share_low,share_high,share_of,censored,at_least,at_most,coarse,omitted_reports,withheld,change_epsilon"

func writeCSV(w io.Writer, h *Histogram) error {
	number := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	reports := strconv.FormatInt(h.Reports, 10)
	if h.TooSmall {
		reports = ""
	}
	start := []string{EscapeSpreadsheet(h.Metric), timeText(h.WindowStart), timeText(h.WindowEnd), strconv.FormatBool(h.Final),
		reports, EscapeSpreadsheet(h.Mechanism), number(h.Epsilon)}
	end := []string{strconv.FormatInt(h.OmittedReports(), 10), strconv.Itoa(h.Withheld), ""}
	if g := h.Guarantee; g != nil && g.ChangeEpsilon > 0 {
		end[len(end)-1] = number(g.ChangeEpsilon)
	}
	out, record := csv.NewWriter(w), make([]string, strings.Count(csvHeader, ",")+1)
	write := func(cells ...string) {
		clear(record)
		copy(record[copy(record, start):], cells)
		copy(record[len(record)-len(end):], end)
		_ = out.Write(record) // reported by Error below
	}
	if h.Incomplete {
		write("incomplete")
	}
	if h.TooSmall {
		write("too_small")
	}
	for r := range h.rows() {
		var unbiased, outOf, truth string
		if !r.Censored {
			unbiased = number(r.Unbiased)
		}
		if r.OutOf > 0 {
			outOf = strconv.FormatInt(r.OutOf, 10)
		}
		if r.True != nil {
			truth = strconv.FormatInt(*r.True, 10)
		}
		write(r.kind, EscapeSpreadsheet(h.GroupName(r.group)), EscapeSpreadsheet(r.Value.Value),
			number(r.Estimate), unbiased, number(r.Low), number(r.High), strconv.FormatBool(r.Detected), outOf, truth,
			number(r.Share.Estimate), number(r.Share.Low), number(r.Share.High), string(r.Share.Of), strconv.FormatBool(r.Censored))
	}
	for group, summary := range h.summaries() {
		for name, s := range summary.All() {
			write("statistic", EscapeSpreadsheet(group), name, number(s.Estimate), "", number(s.Low), number(s.High), "", "", "",
				"", "", "", "", "", strconv.FormatBool(s.AtLeast), strconv.FormatBool(s.AtMost), strconv.FormatBool(s.Coarse))
		}
	}
	out.Flush()
	return out.Error()
}

// summaries gives the overall summary under an empty name, and then those of groups.
func (h *Histogram) summaries() iter.Seq2[string, *Summary] {
	return func(yield func(string, *Summary) bool) {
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

// All names the statistics "mean", "p50" and so on. A nil summary has none.
func (s *Summary) All() iter.Seq2[string, Statistic] {
	return func(yield func(string, Statistic) bool) {
		if s == nil || !yield("mean", s.Mean) {
			return
		}
		for _, q := range s.Quantiles {
			if !yield(fmt.Sprintf("p%.4g", 100*q.Rank), q.Statistic) {
				return
			}
		}
	}
}
