package evaluate

import (
	"fmt"
	"image/color"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// A chart has one position for each ε of the grid, and a last one for no noise.
type chart struct {
	name, title, level string
	levelAt            float64
	curves             []curve
}

type curve struct {
	label  string
	values []float64
}

// Plot draws the report as SVG files in a folder, and returns their paths.
func (r Report) Plot(folder string) ([]string, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	var paths []string
	for _, c := range append(r.summaryCharts(), r.metricCharts()...) {
		path := filepath.Join(folder, "query-"+c.name+".svg")
		if err := r.draw(c, path); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func (r Report) summaryCharts() []chart {
	noiselessRate := 0.0
	for _, result := range r.Results {
		if result.ClippingPasses {
			noiselessRate += 1 / float64(len(r.Results))
		}
	}
	rates := chart{name: "pass-rate", title: "Pass rate"}
	kept := chart{name: "utility", title: "Utility kept", level: "target", levelAt: UtilityTarget}
	for _, noise := range Mechanisms() {
		var rate, part []float64
		for _, s := range r.Summaries {
			if s.Noise == noise {
				rate, part = append(rate, s.PassRate), append(part, s.Kept)
			}
		}
		if rate != nil {
			rates.curves = append(rates.curves, curve{string(noise), append(rate, noiselessRate)})
			kept.curves = append(kept.curves, curve{string(noise), append(part, 1)})
		}
	}
	return []chart{rates, kept}
}

func (r Report) metricCharts() []chart {
	titles := map[spec.Metric]string{
		spec.RelativeError: "Median relative error", spec.TotalVariation: "Total variation distance", spec.Spearman: "Spearman's ρ",
	}
	var charts []chart
	for _, metric := range slices.Sorted(maps.Keys(titles)) {
		c := chart{name: strings.ReplaceAll(string(metric), "_", "-"), title: titles[metric], level: "threshold", levelAt: thresholds[metric]}
		for _, result := range r.Results {
			var scores []float64
			for _, p := range result.Points {
				if p.Noise == central.Auto && result.Metric == metric {
					scores = append(scores, p.Score)
				}
			}
			if scores != nil {
				c.curves = append(c.curves, curve{result.Query, append(scores, result.Clipping)})
			}
		}
		if c.curves != nil {
			charts = append(charts, c)
		}
	}
	return charts
}

func (r Report) draw(c chart, path string) error {
	var ticks []string
	for _, s := range r.Summaries {
		if s.Noise == central.Auto {
			ticks = append(ticks, fmt.Sprint(s.Epsilon))
		}
	}
	p := plot.New()
	p.Title.Text = c.title + " (not private)"
	if r.Synthetic {
		p.Title.Text = c.title + " (synthetic data, not private)"
	}
	p.NominalX(append(ticks, "no noise")...)
	p.X.Label.Text, p.Y.Label.Text = "ε per query", c.title
	p.Legend.Top = true
	p.Add(&plotter.Grid{Horizontal: plotter.DefaultGridLineStyle})
	for i, series := range c.curves {
		points := make(plotter.XYs, len(series.values))
		for x, y := range series.values {
			points[x] = plotter.XY{X: float64(x), Y: y}
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color = plotutil.DarkColors[i%len(plotutil.DarkColors)]
		marks.Color, marks.Shape = line.Color, plotutil.Shape(i)
		p.Add(line, marks)
		p.Legend.Add(series.label, line, marks)
	}
	if c.level != "" {
		level := &plotter.Line{XYs: plotter.XYs{{Y: c.levelAt}, {X: float64(len(ticks)), Y: c.levelAt}}, LineStyle: plotter.DefaultLineStyle}
		level.Color, level.Dashes = color.Gray{Y: 90}, plotutil.Dashes(1)
		p.Add(level)
		p.Legend.Add(c.level, level)
	}
	// The legend stands clear of the curves, in the space to their right.
	p.X.Max, p.Y.Min = 1.55*float64(len(ticks)), min(0, p.Y.Min)
	return p.Save(22*vg.Centimeter, 10*vg.Centimeter, path)
}
