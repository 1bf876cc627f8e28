package render

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/internal/largest"

	"github.com/rivo/uniseg"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/numfmt"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	minBarsWidth = 30
	maxBarsWidth = 500
)

// Bars draws the largest values as at most rows bars (all, if rows is 0), under two lines of
// heading and over at most two of notes. No line is wider than width, which is at least 30.
//
//	walking  ██████████████████▓▓░░   60.1% ±1.2
//
// A bar is solid up to the low end of its interval, dark to the estimate, and light to the high end.
func Bars(w io.Writer, h *histogram.Histogram, width, rows int) error {
	width = min(max(width, minBarsWidth), maxBarsWidth)
	lines := []string{title(h), status(h)}
	shown, hidden := barRows(h, rows)
	labelWidth, figureWidth, fullShare := 0, 0, 1e-9
	figures := make([]string, len(shown))
	for i, r := range shown {
		margin := max(r.figures.Share.High-r.figures.Share.Estimate, r.figures.Share.Estimate-r.figures.Share.Low)
		figures[i] = padLeft(percent(r.figures.Share.Estimate), len("100.0%")) + " ±" + strings.TrimSuffix(percent(margin), "%")
		if r.figures.OutOf > 0 {
			figures[i] += " of " + numfmt.Grouped(float64(r.figures.OutOf))
		}
		labelWidth = max(labelWidth, min(uniseg.StringWidth(r.label()), width/3))
		figureWidth = max(figureWidth, uniseg.StringWidth(figures[i]))
		fullShare = max(fullShare, r.figures.Share.High)
	}
	barWidth := max(1, width-labelWidth-figureWidth-len("  ")-len(" "))
	for i, r := range shown {
		lines = append(lines, padRight(clip(r.label(), labelWidth), labelWidth)+"  "+bar(r.figures.Share, fullShare, barWidth)+" "+figures[i])
	}
	if hidden > 0 {
		lines = append(lines, "and "+numfmt.Grouped(float64(hidden))+" more")
	} else if h.Truncated {
		lines = append(lines, "and more")
	}
	if h.Summary != nil {
		lines = append(lines, "mean "+statisticText(h.Summary.Mean))
	}
	for i, line := range lines {
		lines[i] = clip(line, width)
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

// barRows keeps the dictionary's order while all values fit, so that live bars do not swap places.
func barRows(h *histogram.Histogram, rows int) (shown []row, hidden int) {
	room, other := cmp.Or(max(rows, 0), math.MaxInt), h.Other != nil && rows != 1
	if other {
		room--
	}
	order := largest.Positions(slices.Values(h.Values), room, func(v histogram.Value) float64 { return v.Estimate })
	hidden = len(h.Values) - len(order)
	if hidden == 0 || h.Type == config.TypeNumber {
		slices.Sort(order)
	}
	for _, i := range order {
		shown = append(shown, row{figures: &h.Values[i], name: h.Values[i].Value, kind: kindValue})
	}
	if other {
		shown = append(shown, row{figures: h.Other, kind: kindOther})
	}
	return shown, hidden
}

func bar(v histogram.Share, scale float64, width int) string {
	cells := func(share float64, least int) int {
		return min(max(int(math.Round(min(share/scale, 1)*float64(width))), least), width)
	}
	low := cells(v.Low, 0)
	estimate := cells(v.Estimate, low)
	high := cells(v.High, estimate)
	return strings.Repeat("█", low) + strings.Repeat("▓", estimate-low) + strings.Repeat("░", high-estimate) + strings.Repeat(" ", width-high)
}
