package main

import (
	"context"
	"fmt"
	"os"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/simulation"
)

const errorLabel = "\nmean squared error (1e-6)"

// drawErrors sets the default's error beside HCMS and the best method of other libraries.
func drawErrors(ctx context.Context, folder string) error {
	epsilons := []float64{1, 2, 4}
	f := &figure{names: []string{"Hushgram's default", "OUE or SS with Norm-Sub", "HCMS with Norm-Sub", "HCMS as published"}}
	for _, data := range []struct {
		table  string
		trials int
	}{{adult, 50}, {words1k, 8}, {words10k, 2}} {
		counts, err := readTable(data.table)
		if err != nil {
			return err
		}
		panel := comparison{fmt.Sprintf("%s, %d values:", data.table, len(counts)) + errorLabel, make([][]float64, len(f.names))}
		for _, epsilon := range epsilons {
			found := map[string]measurement{}
			for _, mechanism := range []string{"auto", "oue", "ss", "hcms"} {
				options := simulation.Options{Metric: config.Metric{Mechanism: mechanism, Epsilon: epsilon}, Trials: data.trials}
				found[mechanism], err = measure(ctx, counts, options)
				if err != nil {
					return err
				}
			}
			errors := []float64{
				mean(found["auto"].published), min(mean(found["oue"].normSub), mean(found["ss"].normSub)),
				mean(found["hcms"].normSub), mean(found["hcms"].unbiased),
			}
			fmt.Fprintf(os.Stderr, "%s at ε = %g: %.3g\n", data.table, epsilon, errors)
			for i, y := range errors {
				panel.curves[i] = append(panel.curves[i], y)
			}
		}
		f.compare("ε", epsilons, panel)
	}
	return f.save(folder, "error")
}

// drawLongitudinal repeats the comparison of Pinzón's talk on LOLOHA: 260 steps on Adult, at ε = ε∞/2.
func drawLongitudinal(ctx context.Context, folder string) error {
	const steps = 260
	counts, err := readTable(adult)
	if err != nil {
		return err
	}
	f, bounds := new(figure), []float64{1, 2, 4}
	panels := []comparison{
		{title: "Unbiased counts:" + errorLabel}, {title: "Published estimates:" + errorLabel},
		{title: fmt.Sprintf("Lifetime loss:\nmean ε after %d steps", steps)},
	}
	for _, protocol := range []struct {
		label  string
		metric config.Metric
	}{
		{"LOLOHA, best g (default)", config.Metric{Mechanism: "loloha"}}, {"LOLOHA, g = 2", config.Metric{Mechanism: "loloha", HashRange: 2}},
		{"L-OSUE", config.Metric{Mechanism: "l-osue"}}, {"RAPPOR", config.Metric{Mechanism: "rappor"}},
		{"L-GRR", config.Metric{Mechanism: "l-grr"}}, {"dBitFlipPM", config.Metric{Mechanism: "dbitflip"}},
	} {
		curves := make([][]float64, len(panels))
		for _, bound := range bounds {
			metric := protocol.metric
			metric.EpsilonInf, metric.Epsilon = bound, bound/2
			m, err := measure(ctx, counts, simulation.Options{Metric: metric, Steps: steps})
			if err != nil {
				return err
			}
			results := []float64{mean(m.unbiased), mean(m.published), *m.last.MeanLifetimeLoss}
			fmt.Fprintf(os.Stderr, "%s at ε∞ = %g: %.3g\n", protocol.label, bound, results)
			for i, y := range results {
				curves[i] = append(curves[i], y)
			}
		}
		f.names = append(f.names, protocol.label)
		for i := range panels {
			panels[i].curves = append(panels[i].curves, curves[i])
		}
	}
	f.compare("ε∞", bounds, panels...)
	return f.save(folder, "longitudinal")
}
