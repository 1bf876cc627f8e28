package render

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/numfmt"
	"github.com/hushgram/hushgram/streams/histogram"
)

// WriteComparison prints a comparison.
func WriteComparison(w io.Writer, format Format, c *histogram.Comparison) error {
	switch format {
	case JSON:
		return WriteJSON(w, c)
	case CSV:
		return writeComparisonCSV(w, c)
	}
	return writeComparisonTable(w, c)
}

func isShare(c *histogram.Comparison) bool { return len(c.Values) > 0 }

// subject names what is compared, as in `share of true` or `p95`.
func subject(c *histogram.Comparison) string {
	if !isShare(c) {
		return c.Statistic
	}
	labels := make([]string, len(c.Values))
	for i, value := range c.Values {
		labels[i] = valueLabel(value)
	}
	return "share of " + strings.Join(labels, " + ")
}

func groupText(group map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(group)) {
		pairs = append(pairs, name+"="+group[name])
	}
	return strings.Join(pairs, ";")
}

// Verdict says in a sentence whether B differs from A. Its values are escaped for a terminal.
func Verdict(c *histogram.Comparison) string {
	if c.Verdict == histogram.Unclear {
		return fmt.Sprintf("The %s in B cannot be told from that in A. They may still differ by any amount in the interval.", subject(c))
	}
	return fmt.Sprintf("The %s is %s in B than in A.", subject(c), c.Verdict)
}

// ComparisonNotes says in sentences what a comparison's intervals allow for, and what it leaves out.
func ComparisonNotes(c *histogram.Comparison) []string {
	notes := []string{"This is about the population that the devices are a sample of. The 95% intervals allow for the privacy noise and for sampling."}
	if c.About == histogram.AboutDevices {
		notes[0] = "This is about the devices that reported. The 95% intervals allow for the privacy noise only, which is not enough for an experiment."
	}
	if c.AnyTime {
		notes = append(notes, "The intervals hold however often you look.")
	} else {
		notes = append(notes, "The intervals hold for one look. If you will ask again as windows are added, make the comparison an ongoing one (--ongoing on the command line).")
	}
	if c.Incomplete {
		notes = append(notes, "Storage lost data, so reports may be missing.")
	}
	for i, s := range []histogram.Side{c.A, c.B} {
		name := "AB"[i : i+1]
		if s.Unknown {
			notes = append(notes, name+" cannot be told from an empty group.")
		}
		if s.OmittedReports > 0 {
			notes = append(notes, fmt.Sprintf("The windows of %s leave out %s reports of versions that do not fit the others.", name, numfmt.Grouped(float64(s.OmittedReports))))
		}
		if s.Withheld > 0 {
			notes = append(notes, fmt.Sprintf("Windows, versions or public groups left out of %s for too few reports: %d.", name, s.Withheld))
		}
	}
	if !c.Final && (c.A.Unknown || c.B.Unknown) {
		notes = append(notes, "A public group appears once twice min_batch of its reports have been counted, or when the window is final.")
	}
	if c.Difference.Coarse && !c.A.Unknown && !c.B.Unknown {
		notes = append(notes, "The buckets limit this answer, or the quantile lies in a noisy tail. The share of some buckets, or a metric of type mean, can show a smaller difference.")
	}
	return notes
}

func writeComparisonTable(w io.Writer, c *histogram.Comparison) error {
	scale, unit, differenceUnit, state := 1.0, "", "", "live"
	if isShare(c) {
		scale, unit, differenceUnit = 100, "%", " points"
	}
	if c.Final {
		state = "final"
	}
	side := func(name string, s histogram.Side) []string {
		estimate, interval := figureCells(s.Statistic, scale, unit)
		return []string{name, estimate, interval, numfmt.Grouped(float64(s.Reports)),
			EscapeTerminal(cmp.Or(groupText(s.Group), "(all)")), timeText(s.WindowStart) + " to " + timeText(s.WindowEnd)}
	}
	estimate, interval := figureCells(c.Difference, scale, differenceUnit)
	rows := [][]string{{"", "ESTIMATE", "INTERVAL", "REPORTS", "GROUP", "WINDOWS"}, side("A", c.A), side("B", c.B), {"B - A", estimate, interval}}
	if c.Ratio != nil {
		estimate, interval = figureCells(*c.Ratio, 1, "")
		rows = append(rows, []string{"B / A", estimate, interval})
	}
	text := fmt.Sprintf("%s  %s  %s\n\n%s\n", EscapeTerminal(c.Metric), subject(c), state, alignColumns(rows, []bool{false, true, true, true, false, false}))
	for _, sentence := range append([]string{Verdict(c)}, ComparisonNotes(c)...) {
		text += Wrap("", sentence, noteWidth)
	}
	_, err := io.WriteString(w, text)
	return err
}

// figureCells shows three digits of the interval's width, so that close figures do not look the same.
// The ends are rounded outward.
func figureCells(s histogram.Statistic, scale float64, unit string) (estimate, interval string) {
	decimals := int(min(max(2-math.Floor(math.Log10((s.High-s.Low)*scale)), 0), 9))
	text := func(x float64, round func(float64) float64) string {
		step := math.Pow10(decimals)
		return strconv.FormatFloat(round(x*scale*step)/step+0, 'f', decimals, 64)
	}
	low, high := text(s.Low, math.Floor), text(s.High, math.Ceil)
	switch {
	case s.AtLeast && s.AtMost:
		interval = "unknown"
	case s.AtLeast:
		interval = "at least " + low + unit
	case s.AtMost:
		interval = "at most " + high + unit
	default:
		interval = low + " to " + high + unit
	}
	if s.Coarse {
		return "", interval
	}
	return text(s.Estimate, math.Round) + unit, interval
}

const comparisonHeader = "metric,statistic,values,verdict,about,final,any_time,incomplete,kind,estimate,low,high,at_least,at_most,coarse," +
	"dimensions,window_start,window_end,reports,unknown,omitted_reports,withheld"

func writeComparisonCSV(w io.Writer, c *histogram.Comparison) error {
	rows, flag := [][]string{strings.Split(comparisonHeader, ",")}, strconv.FormatBool
	add := func(kind string, s histogram.Statistic, sideCells ...string) {
		row := make([]string, len(rows[0]))
		copy(row, append([]string{
			EscapeSpreadsheet(c.Metric), EscapeSpreadsheet(c.Statistic), EscapeSpreadsheet(strings.Join(c.Values, " + ")), c.Verdict, c.About,
			flag(c.Final), flag(c.AnyTime), flag(c.Incomplete),
			kind, exactNumber(s.Estimate), exactNumber(s.Low), exactNumber(s.High), flag(s.AtLeast), flag(s.AtMost), flag(s.Coarse),
		}, sideCells...))
		rows = append(rows, row)
	}
	for i, s := range []histogram.Side{c.A, c.B} {
		add("ab"[i:i+1], s.Statistic, EscapeSpreadsheet(groupText(s.Group)), timeText(s.WindowStart), timeText(s.WindowEnd),
			strconv.FormatInt(s.Reports, 10), flag(s.Unknown), strconv.FormatInt(s.OmittedReports, 10), strconv.Itoa(s.Withheld))
	}
	add("difference", c.Difference)
	if c.Ratio != nil {
		add("ratio", *c.Ratio)
	}
	return csv.NewWriter(w).WriteAll(rows)
}
