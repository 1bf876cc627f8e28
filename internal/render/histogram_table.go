package render

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/numfmt"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	noteWidth  = 100
	valueTitle = "VALUE"
)

// column is one column of a table. It is left out if all its cells are empty.
type column struct {
	title     string
	alignLeft bool
	cell      func(row) string
}

func columns(h *histogram.Histogram) []column {
	return []column{
		{"GROUP", true, func(r row) string { return EscapeTerminal(h.GroupName(r.group)) }},
		{valueTitle, true, row.label},
		{"ESTIMATE", false, func(r row) string { return numfmt.Grouped(r.Estimate) }},
		{"SHARE", false, func(r row) string { return shareText(r.Share) }},
		{"LOW", false, func(r row) string { return numfmt.Grouped(r.Low) }},
		{"HIGH", false, func(r row) string { return numfmt.Grouped(r.High) }},
		{"TRUE", false, func(r row) string {
			if r.True == nil {
				return ""
			}
			return numfmt.Grouped(float64(*r.True))
		}},
		{"SHARE INTERVAL", false, func(r row) string { return percent(r.Share.Low) + " to " + percent(r.Share.High) }},
		{"NOTE", true, func(r row) string {
			var notes []string
			// Detection allows for the many values and updates that are looked at, so it is stricter than one interval.
			if !r.Detected && r.Low > 0 {
				notes = append(notes, "not confirmed")
			} else if !r.Detected {
				notes = append(notes, "may be zero")
			}
			if r.Censored {
				notes = append(notes, "the threshold may hide some")
			}
			if r.OutOf > 0 {
				notes = append(notes, "out of the "+numfmt.Grouped(float64(r.OutOf))+" reports whose version lists it")
			}
			return strings.Join(notes, "; ")
		}},
	}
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
		return "(sum) " + EscapeTerminal(r.Value.Value)
	case kindTotal:
		return "(all)"
	}
	return valueLabel(r.Value.Value)
}

// tableCells gives the header and the cells of each row, and which columns align right.
func tableCells(h *histogram.Histogram, rows []row) (lines [][]string, alignRight []bool) {
	shown := slices.DeleteFunc(columns(h), func(c column) bool {
		return !slices.ContainsFunc(rows, func(r row) bool { return c.cell(r) != "" })
	})
	lines = make([][]string, 1, len(rows)+1)
	for _, c := range shown {
		lines[0], alignRight = append(lines[0], c.title), append(alignRight, !c.alignLeft)
	}
	// Most rows of a large dictionary differ only in name, so each distinct set of figures is formatted once.
	label, known := slices.Index(lines[0], valueTitle), map[row][]string{}
	for _, r := range rows {
		unnamed := r
		unnamed.Value.Value = ""
		line := slices.Clone(known[unnamed])
		if line == nil {
			line = make([]string, len(shown))
			for i, c := range shown {
				line[i] = c.cell(r)
			}
			known[unnamed] = line
		}
		line[label] = r.label()
		lines = append(lines, line)
	}
	return lines, alignRight
}

// writeTable returns the notes that belong under the table.
func writeTable(w io.Writer, h *histogram.Histogram) (notes []string) {
	fmt.Fprintf(w, "%s\n%s\n", title(h), status(h))
	if h.Incomplete {
		fmt.Fprintln(w, "Storage lost data, so reports may be missing and counts may be too low.")
	}
	if h.TooSmall {
		return nil
	}
	rows := histogramRows(h)
	if len(rows) > 0 {
		fmt.Fprintln(w)
		_, _ = io.WriteString(w, alignColumns(tableCells(h, rows))) // The caller's flush reports a failure.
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
	if len(rows) == 0 && h.Summary != nil {
		intervals = "In brackets is a 95% interval. "
	}
	return append(Notes(h), intervals+h.Guarantee.String())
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
func Notes(h *histogram.Histogram) (notes []string) {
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
	} else if slices.ContainsFunc(h.Values, func(v histogram.Value) bool { return v.OutOf > 0 }) {
		notes = append(notes, "Some values are listed by only some versions. Their shares are of those versions' reports, "+
			"so shares can sum past 100%. The other versions count them in (other).")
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
