package dashboard

import (
	"bytes"
	"image/color"
	"slices"
	"strconv"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/hushgram/hushgram/streams/histogram"
)

// Sizes are in CSS pixels.
const (
	defaultChartWidth = 800
	minChartWidth     = 240
	maxChartWidth     = 8000
	chartHeight       = 260
	widthPerDate      = 110
	pixel             = vg.Inch / 96
)

// These read on light and dark alike, so the chart needs no theme. page/style.css has the same
// for its legend, which keeps users' text out of the picture.
var (
	lineColors = []color.NRGBA{{0x3b, 0x82, 0xf6, 0xff}, {0xe8, 0x83, 0x0c, 0xff}, {0x10, 0xa3, 0x7f, 0xff}, {0xd9, 0x5f, 0xa8, 0xff}, {0x8b, 0x6f, 0xe8, 0xff}}
	labelColor = color.NRGBA{0x7a, 0x82, 0x90, 0xff}
	gridColor  = color.NRGBA{0x7a, 0x82, 0x90, 0x38}
)

// drawTrend plots each value's share, in a band that is its 95% interval.
func drawTrend(points []trendPoint, names []string, width int) ([]byte, error) {
	width = max(width, minChartWidth)
	chart := plot.New()
	chart.BackgroundColor = nil
	for _, axis := range []*plot.Axis{&chart.X, &chart.Y} {
		axis.Color, axis.Tick.Color, axis.Tick.Label.Color = color.Transparent, color.Transparent, labelColor
		axis.Tick.Label.Font = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 12 * pixel}
	}
	chart.X.Tick.Marker, chart.Y.Tick.Marker = dateTicks(points, width/widthPerDate), plot.TickerFunc(percentTicks)
	chart.Add(&plotter.Grid{Horizontal: draw.LineStyle{Color: gridColor, Width: pixel}})
	for i, name := range names {
		for _, run := range unbrokenRuns(points, name) {
			if err := run.addTo(chart, lineColors[i]); err != nil {
				return nil, err
			}
		}
	}
	chart.Y.Min, chart.Y.Max = 0, 1.05*max(chart.Y.Max, 1e-6)
	if len(points) > 0 {
		chart.X.Min, chart.X.Max = float64(points[0].Start.Unix()), float64(points[len(points)-1].Start.Unix())
	}

	canvas := vgsvg.New(vg.Length(width)*pixel, chartHeight*pixel)
	chart.Draw(draw.Crop(draw.New(canvas), 4*pixel, -8*pixel, 4*pixel, -4*pixel))
	var out bytes.Buffer
	_, err := canvas.WriteTo(&out)
	// Few browsers have the font that the labels were measured in, and Arial has its widths.
	return bytes.ReplaceAll(out.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,sans-serif")), err
}

// run is a value's shares in consecutive windows.
type run struct {
	estimate, low, high plotter.XYs
	final               []bool
}

// unbrokenRuns leaves a gap wherever a window has no estimate, and draws no zero there.
func unbrokenRuns(points []trendPoint, name string) []run {
	var runs []run
	var end time.Time
	for _, point := range points {
		i := slices.IndexFunc(point.Values, func(v histogram.Value) bool { return v.Value == name })
		if i < 0 {
			continue
		}
		if point.Start.After(end) {
			runs = append(runs, run{})
		}
		end = point.End
		share, last := point.Values[i].Share, &runs[len(runs)-1]
		at := func(share float64) plotter.XY { return plotter.XY{X: float64(point.Start.Unix()), Y: share} }
		last.estimate, last.low, last.high = append(last.estimate, at(share.Estimate)), append(last.low, at(share.Low)), append(last.high, at(share.High))
		last.final = append(last.final, point.Final)
	}
	return runs
}

func (r run) addTo(chart *plot.Plot, ink color.NRGBA) error {
	slices.Reverse(r.low)
	band, err := plotter.NewPolygon(slices.Concat(r.high, r.low))
	if err != nil {
		return err
	}
	line, dots, err := plotter.NewLinePoints(r.estimate)
	if err != nil {
		return err
	}
	wash := ink
	wash.A = 0x30
	band.Color, band.Width = wash, 0
	if len(r.estimate) == 1 {
		band.LineStyle = draw.LineStyle{Color: wash, Width: 8 * pixel}
	}
	line.Color, line.Width = ink, 2*pixel
	dots.GlyphStyleFunc = func(i int) draw.GlyphStyle {
		if r.final[i] {
			return draw.GlyphStyle{Color: ink, Radius: 2.5 * pixel, Shape: draw.CircleGlyph{}}
		}
		return draw.GlyphStyle{Color: ink, Radius: 4.5 * pixel, Shape: draw.RingGlyph{}}
	}
	chart.Add(band, line, dots)
	return nil
}

// dateTicks labels the starts of windows, counting back from the last.
func dateTicks(points []trendPoint, most int) plot.ConstantTicks {
	var ticks plot.ConstantTicks
	for i := len(points) - 1; i >= 0; i -= (len(points) + most - 1) / most {
		layout := "Jan 2"
		if length := points[i].End.Sub(points[i].Start); length%time.Minute != 0 {
			layout = "15:04:05"
		} else if length%(24*time.Hour) != 0 {
			layout = "Jan 2, 15:04"
		}
		ticks = append(ticks, plot.Tick{Value: float64(points[i].Start.Unix()), Label: points[i].Start.Format(layout)})
	}
	return ticks
}

func percentTicks(low, high float64) []plot.Tick {
	ticks := slices.DeleteFunc(plot.DefaultTicks{}.Ticks(low, high), plot.Tick.IsMinor)
	for i, tick := range ticks {
		ticks[i].Label = strconv.FormatFloat(100*tick.Value, 'f', -1, 32) + "%"
	}
	return ticks
}
