package main

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart.
var palette = []color.Color{
	color.RGBA{0, 114, 178, 255}, color.RGBA{213, 94, 0, 255}, color.RGBA{0, 158, 115, 255},
	color.RGBA{204, 121, 167, 255}, color.RGBA{230, 159, 0, 255}, color.RGBA{86, 180, 233, 255},
	color.Black, color.Gray{Y: 150},
}

// figure is panels side by side, over one legend.
type figure struct {
	panels []*plot.Plot
	names  []string
}

func (f *figure) panel(title, across, up string, marks []float64) *plot.Plot {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p, grid := plot.New(), plotter.NewGrid()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text, p.Title.Padding = title, across, up, 6
	p.X.Tick.Marker = ticks(marks)
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{Y: 228}
	p.Add(grid)
	f.panels = append(f.panels, p)
	return p
}

func ticks(values []float64) (marks plot.ConstantTicks) {
	for _, value := range values {
		marks = append(marks, plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', -1, 32)})
	}
	return marks
}

// comparison is a panel with a logarithmic scale. Its curves are in the order of the legend.
type comparison struct {
	title  string
	curves [][]float64
}

// compare leaves the quantity to each title, since a label would squeeze a logarithmic axis.
func (f *figure) compare(across string, marks []float64, panels ...comparison) {
	for _, panel := range panels {
		p := f.panel(panel.title, across, "", marks)
		for series, values := range panel.curves {
			points := make(plotter.XYs, len(values))
			for i, value := range values {
				points[i] = plotter.XY{X: marks[i], Y: value}
			}
			p.Add(curve(series, points))
		}
		var levels []float64
		for power := -4; power < 6; power++ {
			levels = append(levels, math.Pow10(power), 3/math.Pow10(-power))
		}
		p.Y.Scale, p.Y.Tick.Marker, p.Y.Min, p.Y.Max = plot.LogScale{}, ticks(levels), p.Y.Min/1.3, p.Y.Max*1.3
	}
}

// curve styles points as the series of that number in the legend.
func curve(series int, points plotter.XYs) (*plotter.Line, *plotter.Scatter) {
	return &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: palette[series], Width: 1.5}},
		&plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Color: palette[series], Radius: 3, Shape: plotutil.Shape(series)}}
}

func (f *figure) save(folder, name string) error {
	const panelWidth, height, legendRow, legendColumns = 290, 250, 18, 3
	width := vg.Length(max(len(f.panels), 2)) * panelWidth
	legendHeight := vg.Length((len(f.names)+legendColumns-1)/legendColumns) * legendRow
	canvas := vgsvg.New(width, height+legendHeight)
	whole := draw.New(canvas)
	// A dark page would otherwise show through.
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	tiles := draw.Tiles{Rows: 1, Cols: len(f.panels), PadX: 16, PadTop: 6, PadLeft: 6, PadRight: 12, PadBottom: legendHeight + 8}
	for i, p := range f.panels {
		p.Draw(tiles.At(whole, i, 0))
	}
	cells := draw.Tiles{Rows: int(legendHeight / legendRow), Cols: legendColumns, PadTop: height, PadLeft: 50}
	for series, label := range f.names {
		legend := plot.NewLegend()
		legend.Left, legend.Top = true, true
		line, points := curve(series, nil)
		legend.Add(label, line, points)
		legend.Draw(cells.At(whole, series%legendColumns, series/legendColumns))
	}
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	path := filepath.Join(folder, name+".svg")
	fmt.Fprintln(os.Stderr, "Writing", path)
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
