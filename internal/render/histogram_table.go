package render

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/internal/packed"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/numfmt"
	"github.com/hushgram/hushgram/streams/histogram"
)

const noteWidth = 100

// column is a column of figures in a table.
type column struct {
	title     string
	alignLeft bool
	cell      func(*histogram.Value) string
}

var figureColumns = []column{
	{"ESTIMATE", false, func(v *histogram.Value) string { return numfmt.Grouped(v.Estimate) }},
	{"SHARE", false, func(v *histogram.Value) string { return shareText(v.Share) }},
	{"LOW", false, func(v *histogram.Value) string { return numfmt.Grouped(v.Low) }},
	{"HIGH", false, func(v *histogram.Value) string { return numfmt.Grouped(v.High) }},
	{"TRUE", false, func(v *histogram.Value) string {
		if v.True == nil {
			return ""
		}
		return numfmt.Grouped(float64(*v.True))
	}},
	{"SHARE INTERVAL", false, func(v *histogram.Value) string { return percent(v.Share.Low) + " to " + percent(v.Share.High) }},
	{"NOTE", true, func(v *histogram.Value) string {
		var notes []string
		// Detection allows for the many values and updates that are looked at, so it is stricter than one interval.
		if !v.Detected && v.Low > 0 {
			notes = append(notes, "not confirmed")
		} else if !v.Detected {
			notes = append(notes, "may be zero")
		}
		if v.Censored {
			notes = append(notes, "the threshold may hide some")
		}
		if v.OutOf > 0 {
			notes = append(notes, "out of the "+numfmt.Grouped(float64(v.OutOf))+" reports whose version lists it")
		}
		return strings.Join(notes, "; ")
	}},
}

func shareText(s histogram.Share) string {
	if s.Low == 0 && s.High == 1 {
		return "unknown"
	}
	return percent(s.Estimate)
}

func (r row) label() string {
	switch r.kind {
	case kindOther:
		return otherLabel
	case kindSum:
		return "(sum) " + EscapeTerminal(r.name)
	case kindTotal:
		return "(all)"
	}
	return valueLabel(r.name)
}

// The columns of a table are the group, the value, and then figureColumns.
const (
	groupColumn = iota
	valueColumn
	firstFigureColumn
)

// measure fits a table's columns to its rows. A column whose cells are all empty has no width.
func measure(h *packed.Histogram) (_ layout, titles []string) {
	titles, alignRight := []string{"GROUP", "VALUE"}, []bool{false, false}
	for _, c := range figureColumns {
		titles, alignRight = append(titles, c.title), append(alignRight, !c.alignLeft)
	}
	l := newLayout(alignRight)
	fitFigures := packed.Memo(func(v *histogram.Value) struct{} {
		for i, c := range figureColumns {
			l.fit(firstFigureColumn+i, c.cell(v))
		}
		return struct{}{}
	})
	l.fit(valueColumn, titles[valueColumn])
	for r := range histogramRows(h) {
		l.fit(groupColumn, EscapeTerminal(r.group))
		l.fit(valueColumn, r.label())
		fitFigures(r.figures)
	}
	for i, title := range titles {
		if l.widths[i] > 0 {
			l.fit(i, title)
		}
	}
	return l, titles
}

// writeRows leaves out the columns whose cells are all empty. The caller's flush reports a failure.
func writeRows(w io.Writer, h *packed.Histogram) {
	l, titles := measure(h)
	appendCell := func(line []byte, column int, cell string) []byte {
		if l.widths[column] == 0 {
			return line
		}
		return l.appendCell(line, column, cell)
	}
	figures := packed.Memo(func(v *histogram.Value) (cells []byte) {
		for i, c := range figureColumns {
			cells = appendCell(cells, firstFigureColumn+i, c.cell(v))
		}
		return endLine(cells)
	})
	var line []byte
	for i, title := range titles {
		line = appendCell(line, i, title)
	}
	_, _ = w.Write(endLine(line))
	for r := range histogramRows(h) {
		line = appendCell(appendCell(line[:0], groupColumn, EscapeTerminal(r.group)), valueColumn, r.label())
		line = append(line, figures(r.figures)...)
		_, _ = w.Write(line)
	}
}

// writeTable returns the notes that belong under the table.
func writeTable(w io.Writer, whole *packed.Histogram) (notes []string) {
	h := &whole.Frame
	fmt.Fprintf(w, "%s\n%s\n", title(h), status(h))
	if h.Incomplete {
		fmt.Fprintln(w, "Storage lost data, so reports may be missing and counts may be too low.")
	}
	if h.TooSmall {
		return nil
	}
	hasRows := whole.Values.Len() > 0 || len(h.Groups) > 0 || h.Other != nil || h.Sum != nil
	if hasRows {
		fmt.Fprintln(w)
		writeRows(w, whole)
	}
	fmt.Fprintln(w)
	for group, summary := range summaries(h) {
		if group != "" {
			fmt.Fprintf(w, "\n%s\n", EscapeTerminal(group))
		}
		for name, s := range summary.All() {
			fmt.Fprintf(w, "%-4s  %s\n", name, statisticText(s)+truthText(s))
		}
	}
	intervals := "LOW to HIGH is a 95% interval. "
	if !hasRows && h.Summary != nil {
		intervals = "In brackets is a 95% interval. "
	}
	return append(Notes(whole), intervals+h.Guarantee.String())
}

// writeNotes prints a table's notes, unless the table before it had the same ones.
func (w *Writer) writeNotes(notes []string) {
	if len(notes) > 0 && slices.Equal(notes, w.lastNotes) {
		fmt.Fprintln(w.out, "The notes above hold here too.")
		return
	}
	for _, note := range notes {
		fmt.Fprint(w.out, Wrap("", EscapeTerminal(note), noteWidth))
	}
	w.lastNotes = notes
}

func number(x float64) string {
	if math.Abs(x) >= 1000 && math.Abs(x) < 1e15 {
		return numfmt.Grouped(x)
	}
	return fmt.Sprintf("%.4g", x)
}

func truthText(s histogram.Statistic) string {
	if s.True == nil {
		return ""
	}
	return ", true " + number(*s.True)
}

func statisticText(s histogram.Statistic) string {
	interval := number(s.Low) + " to " + number(s.High)
	switch {
	case s.AtLeast && s.AtMost:
		return "unknown"
	case s.AtLeast:
		interval = "at least " + number(s.Low)
	case s.AtMost:
		interval = "at most " + number(s.High)
	}
	if (s.AtLeast || s.AtMost) && s.Low < s.High {
		return interval + "; about " + number(s.Estimate) + " if numbers are cut to the buckets"
	}
	if s.Coarse {
		return interval
	}
	return number(s.Estimate) + " (" + interval + ")"
}

func title(h *histogram.Histogram) string {
	state := "live"
	if h.Final {
		state = "final"
	}
	if h.Incomplete {
		state += ", INCOMPLETE"
	}
	return fmt.Sprintf("%s  %s to %s  %s", EscapeTerminal(h.Metric), timeText(h.WindowStart), timeText(h.WindowEnd), state)
}

func status(h *histogram.Histogram) string {
	if h.TooSmall {
		text := "Too few reports to publish yet"
		if h.Final {
			text = "Too few reports to publish"
		}
		if h.MinBatch > 0 {
			text += ": a window needs " + numfmt.Grouped(float64(h.MinBatch))
		}
		if h.MinBatch > 1 && !h.Final {
			text += ", and twice that for a live result"
		}
		return text + "."
	}
	text := numfmt.Grouped(float64(h.Reports)) + " reports"
	if h.Sent != nil {
		text += " of " + numfmt.Grouped(float64(*h.Sent)) + " sent"
	}
	if omitted := h.OmittedReports(); omitted > 0 {
		text += " (" + numfmt.Grouped(float64(omitted)) + " more left out)"
	} else if h.Withheld > 0 {
		text += " (some left out)"
	}
	text = fmt.Sprintf("%s, %s at ε = %g", text, EscapeTerminal(h.Mechanism), h.Epsilon)
	if g := h.Guarantee; g != nil && g.ChangeEpsilon > 0 {
		text += " to add a report, " + numfmt.RoundUp(g.ChangeEpsilon) + " to change a value"
	}
	return text
}

// Notes says in sentences what the shares are shares of, and what the result leaves out.
func Notes(whole *packed.Histogram) (notes []string) {
	h := &whole.Frame
	if len(h.Groups) > 0 {
		notes = append(notes, "In a group, a value's share is of that group. A group's own share is of all reports.")
	}
	if len(h.PublicDimensions) > 0 && !h.Final {
		notes = append(notes, "Until a window is final, its figures leave out the public groups that are still small.")
	}
	if len(h.PublicDimensions) > 0 {
		notes = append(notes, fmt.Sprintf("Sent without noise: %s. A group of these with fewer than %s reports in a window counts in their catch-all, "+
			"which is left out if it is still that small.", strings.Join(h.PublicDimensions, ", "), numfmt.Grouped(float64(h.MinBatch))))
	}
	if h.Type == config.TypeSet {
		notes = append(notes, "A report can hold several flags, so shares can sum past 100%.")
	} else if whole.Values.Keep(func(r packed.Row) bool { return r.Figures.OutOf > 0 }).Len() > 0 {
		notes = append(notes, "Some values are listed by only some versions. Their shares are of those versions' reports, "+
			"so shares can sum past 100%. The other versions count them in (other) or, if closed, as the default.")
	}
	if h.Type == config.TypeMean {
		notes = append(notes, "A number outside the metric's range counts as the nearer end.")
	}
	if h.MeanLifetimeLoss != nil {
		notes = append(notes, fmt.Sprintf("The mean lifetime loss so far is ε = %.3g.", *h.MeanLifetimeLoss))
	}
	if h.Truncated {
		notes = append(notes, "Only the largest values are shown.")
	}
	if h.Withheld > 0 {
		notes = append(notes, fmt.Sprintf("Windows, versions or public groups left out for too few reports: %d.", h.Withheld))
	}
	for _, v := range h.Omitted {
		notes = append(notes, fmt.Sprintf("Version %v (%s reports) is left out, because it does not fit the others. "+
			"Export it alone with --fingerprint.", v.Fingerprint, numfmt.Grouped(float64(v.Reports))))
	}
	return notes
}
