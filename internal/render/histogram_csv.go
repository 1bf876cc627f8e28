package render

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/packed"

	"github.com/hushgram/hushgram/streams/histogram"
)

const csvHeader = "metric,window_start,window_end,final,reports,mechanism,epsilon,kind,dimensions,value,estimate,unbiased,low,high,detected,out_of,true," +
	"share,share_low,share_high,share_of,censored,at_least,at_most,coarse,omitted_reports,withheld,change_epsilon"

func exactNumber(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

func writeCSV(w io.Writer, whole *packed.Histogram) error {
	h := &whole.Frame
	optional := func(x *float64) string {
		if x == nil {
			return ""
		}
		return exactNumber(*x)
	}
	reports := strconv.FormatInt(h.Reports, 10)
	if h.TooSmall {
		reports = ""
	}
	start := []string{EscapeSpreadsheet(h.Metric), timeText(h.WindowStart), timeText(h.WindowEnd), strconv.FormatBool(h.Final),
		reports, EscapeSpreadsheet(h.Mechanism), exactNumber(h.Epsilon)}
	end := []string{strconv.FormatInt(h.OmittedReports(), 10), strconv.Itoa(h.Withheld), ""}
	if g := h.Guarantee; g != nil && g.ChangeEpsilon > 0 {
		end[len(end)-1] = exactNumber(g.ChangeEpsilon)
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
	figures := packed.Memo(csvFigures)
	var cells []string
	for r := range histogramRows(whole) {
		cells = append(append(cells[:0], r.kind, EscapeSpreadsheet(r.group), EscapeSpreadsheet(r.name)), figures(r.figures)...)
		write(cells...)
		if err := out.Error(); err != nil {
			return err
		}
	}
	for group, summary := range summaries(h) {
		for name, s := range summary.All() {
			write("statistic", EscapeSpreadsheet(group), name, exactNumber(s.Estimate), "", exactNumber(s.Low), exactNumber(s.High), "", "", optional(s.True),
				"", "", "", "", "", strconv.FormatBool(s.AtLeast), strconv.FormatBool(s.AtMost), strconv.FormatBool(s.Coarse))
		}
	}
	out.Flush()
	return out.Error()
}

// csvFigures gives the cells from estimate to censored.
func csvFigures(v *histogram.Value) []string {
	var unbiased, outOf, truth string
	if !v.Censored {
		unbiased = exactNumber(v.Unbiased)
	}
	if v.OutOf > 0 {
		outOf = strconv.FormatInt(v.OutOf, 10)
	}
	if v.True != nil {
		truth = strconv.FormatInt(*v.True, 10)
	}
	return []string{
		exactNumber(v.Estimate), unbiased, exactNumber(v.Low), exactNumber(v.High), strconv.FormatBool(v.Detected), outOf, truth,
		exactNumber(v.Share.Estimate), exactNumber(v.Share.Low), exactNumber(v.Share.High), string(v.Share.Of), strconv.FormatBool(v.Censored),
	}
}
