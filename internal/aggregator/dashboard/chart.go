package dashboard

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hushgram/hushgram/streams/histogram"
)

// Sizes are in CSS pixels.
const (
	defaultChartWidth = 800
	minChartWidth     = 240
	maxChartWidth     = 8000
	chartHeight       = 260
	widthPerDate      = 110
	// The labels of the axes are outside these edges.
	plotLeft, plotRightMargin, plotTop, plotBottom = 56, 40, 8, chartHeight - 28
)

// These colours suit light and dark pages alike.
var lineColors = []string{"#3b82f6", "#e8830c", "#10a37f", "#d95fa8", "#8b6fe8"}

const labelColor = "#7a8290"

// chart is an SVG picture being written. It holds only numbers and dates, so there is nothing to
// escape.
type chart struct {
	bytes.Buffer
	points   []trendPoint
	right    float64 // the plot's right edge
	maxShare float64 // the share at the plot's top edge
}

// drawTrend plots each value's share, in a band that is its 95% interval.
func drawTrend(points []trendPoint, names []string, width int) []byte {
	width = max(width, minChartWidth)
	c := &chart{points: points, right: float64(width - plotRightMargin), maxShare: 1e-4}
	for _, point := range points {
		for _, v := range point.Values {
			c.maxShare = max(c.maxShare, 1.05*v.Share.High)
		}
	}
	fmt.Fprintf(c, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="%s">`, width, chartHeight, labelColor)
	c.drawShareAxis()
	c.drawDates(width / widthPerDate)
	for i, name := range names {
		for _, run := range unbrokenRuns(points, name) {
			c.drawRun(run, lineColors[i])
		}
	}
	c.WriteString("</svg>\n")
	return c.Bytes()
}

func (c *chart) x(at time.Time) float64 {
	first, last := c.points[0].Start, c.points[len(c.points)-1].Start
	if !last.After(first) {
		return (plotLeft + c.right) / 2
	}
	return plotLeft + (c.right-plotLeft)*at.Sub(first).Seconds()/last.Sub(first).Seconds()
}

func (c *chart) y(share float64) float64 { return plotBottom - (plotBottom-plotTop)*share/c.maxShare }

// drawShareAxis draws three to six grid lines, which are 1, 2 or 5 times a power of ten apart.
func (c *chart) drawShareAxis() {
	step := math.Pow(10, math.Floor(math.Log10(c.maxShare/2)))
	if c.maxShare >= 12*step {
		step *= 5
	} else if c.maxShare >= 6*step {
		step *= 2
	}
	for i := range int(c.maxShare/step) + 1 {
		share := float64(i) * step
		fmt.Fprintf(c, `<path d="M%d %.1fH%g" stroke="%s" opacity="0.22"/>`, plotLeft, c.y(share), c.right, labelColor)
		fmt.Fprintf(c, `<text x="%d" y="%.1f" text-anchor="end">%.3g%%</text>`, plotLeft-8, c.y(share)+4, 100*share)
	}
}

// drawDates labels the starts of some windows, counting back from the last.
func (c *chart) drawDates(most int) {
	for i := len(c.points) - 1; i >= 0; i -= (len(c.points) + most - 1) / most {
		start, layout := c.points[i].Start, "Jan 2"
		if length := c.points[i].End.Sub(start); length%time.Minute != 0 {
			layout = "15:04:05"
		} else if length%(24*time.Hour) != 0 {
			layout = "Jan 2, 15:04"
		}
		fmt.Fprintf(c, `<text x="%.1f" y="%d" text-anchor="middle">%s</text>`, c.x(start), plotBottom+20, start.Format(layout))
	}
}

// sample is a value's share in one window.
type sample struct {
	histogram.Share
	start time.Time
	final bool
}

// unbrokenRuns splits a value's samples wherever a window has no estimate, so that the line has a gap there.
func unbrokenRuns(points []trendPoint, name string) (runs [][]sample) {
	var end time.Time
	for _, point := range points {
		i := slices.IndexFunc(point.Values, func(v histogram.Value) bool { return v.Value == name })
		if i < 0 {
			continue
		}
		if point.Start.After(end) {
			runs = append(runs, nil)
		}
		end = point.End
		runs[len(runs)-1] = append(runs[len(runs)-1], sample{point.Values[i].Share, point.Start, point.Final})
	}
	return runs
}

// drawRun draws a band, a line, and a dot for each window, which is a ring until the window is final.
func (c *chart) drawRun(run []sample, color string) {
	var line, highs, lows string
	for _, s := range run {
		at := func(share float64) string { return fmt.Sprintf("%.1f,%.1f ", c.x(s.start), c.y(share)) }
		line, highs, lows = line+at(s.Estimate), highs+at(s.High), at(s.Low)+lows
	}
	outline := 0
	if len(run) == 1 {
		outline = 8 // The band of one window would otherwise have no width.
	}
	fmt.Fprintf(c, `<g fill="%s" stroke="%[1]s"><polygon points="%s" opacity="0.19" stroke-width="%d"/>`, color, highs+lows, outline)
	fmt.Fprintf(c, `<polyline points="%s" fill="none" stroke-width="2"/>`, line)
	for _, s := range run {
		style := `r="4.5" fill="none"`
		if s.final {
			style = `r="2"`
		}
		fmt.Fprintf(c, `<circle cx="%.1f" cy="%.1f" %s/>`, c.x(s.start), c.y(s.Estimate), style)
	}
	c.WriteString("</g>")
}
