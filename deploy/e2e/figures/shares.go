package main

import (
	"context"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/simulation"
)

// drawShares repeats Odoh's two experiments on sports trackers, with his mechanism and with ours.
func drawShares(ctx context.Context, folder string) error {
	for _, experiment := range []struct {
		name, title, across string
		marks               []float64
		setting             func(mark float64) (devices int64, epsilon float64)
	}{
		{"shares-by-fleet", "ε = 4", "Devices", []float64{100, 1000, 10_000, 100_000, 1_000_000}, func(n float64) (int64, float64) { return int64(n), 4 }},
		{"shares-by-epsilon", "10,000 devices", "ε", []float64{0.25, 0.5, 1, 2, 4, 8}, func(e float64) (int64, float64) { return 10_000, e }},
	} {
		f := new(figure)
		for _, tracker := range simulation.Trackers() {
			f.names = append(f.names, tracker.Value)
		}
		for _, mechanism := range []struct{ name, title string }{{"auto", "Default"}, {"hcms", "HCMS"}} {
			p := f.panel(mechanism.title+", "+experiment.title, experiment.across, "Share of the fleet (%)", experiment.marks)
			if err := plotShares(ctx, p, mechanism.name, experiment.marks, experiment.setting); err != nil {
				return err
			}
		}
		if err := f.save(folder, experiment.name); err != nil {
			return err
		}
	}
	return nil
}

type intervals struct {
	plotter.XYs
	plotter.YErrors
}

func plotShares(ctx context.Context, p *plot.Plot, mechanism string, marks []float64, setting func(float64) (int64, float64)) error {
	trackers := simulation.Trackers()
	series := make([]intervals, len(trackers))
	for _, mark := range marks {
		devices, epsilon := setting(mark)
		counts, tenths := simulation.Trackers(), devices/10
		for i := range counts {
			counts[i].Count *= tenths
		}
		m, err := measure(ctx, counts, simulation.Options{Metric: config.Metric{Mechanism: mechanism, Epsilon: epsilon}})
		if err != nil {
			return err
		}
		percent := 100 / float64(devices)
		for i, value := range m.last.Values {
			series[i].XYs = append(series[i].XYs, plotter.XY{X: mark, Y: value.Estimate * percent})
			series[i].YErrors = append(series[i].YErrors, struct{ Low, High float64 }{
				(value.Estimate - max(value.Low, 0)) * percent, (value.High - value.Estimate) * percent,
			})
		}
	}
	for i, tracker := range trackers {
		bars, err := plotter.NewYErrorBars(series[i])
		if err != nil {
			return err
		}
		share := 10 * float64(tracker.Count)
		truth, _ := curve(i, plotter.XYs{{X: marks[0] / 1.3, Y: share}, {X: marks[len(marks)-1] * 1.3, Y: share}})
		truth.Dashes, truth.Width, bars.Color = []vg.Length{3, 3}, 0.75, palette[i]
		line, points := curve(i, series[i].XYs)
		p.Add(truth, bars, line, points)
	}
	p.X.Scale, p.Y.Min, p.Y.Max, p.Y.Tick.Marker = plot.LogScale{}, 0, 100, ticks([]float64{0, 20, 40, 60, 80, 100})
	return nil
}
