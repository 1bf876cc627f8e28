package main

import (
	"context"
	"fmt"
	"io"

	"gonum.org/v1/gonum/stat"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/simulation"
)

// target is the most error that default settings may give on a table.
type target struct {
	table               string
	epsilon, epsilonInf float64
	trials              int
	most                float64
}

const (
	adult    = "adult_hours.csv"
	words1k  = "words_1k.csv"
	words10k = "words_10k.csv"
)

// The error of words10k at ε = 1 varies by a fifth between trials, so it needs many to tell it from its target.
var targets = []target{
	{adult, 1, 0, 1000, 25.5}, {adult, 2, 0, 1000, 7.3}, {adult, 4, 0, 1000, 1.05},
	{words1k, 1, 0, 40, 2.8}, {words1k, 2, 0, 40, 1.03}, {words1k, 4, 0, 40, 0.21},
	{words10k, 1, 0, 400, 0.28}, {words10k, 2, 0, 40, 0.127}, {words10k, 4, 0, 40, 0.034},
	{adult, 0.5, 1, 200, 95}, {adult, 1, 2, 200, 30}, {adult, 2, 4, 200, 8},
}

func checkTargets(ctx context.Context, out io.Writer, targets []target) error {
	const row = "%-16s %4v %4v  %-9s %6v  %-16s %7v  %s\n"
	fmt.Fprintf(out, "Mean squared error of shares in units of 1e-6, with its standard error.\n\n")
	fmt.Fprintf(out, row, "TABLE", "ε", "ε∞", "MECHANISM", "TRIALS", "ERROR", "TARGET", "VERDICT")
	missed := 0
	for _, t := range targets {
		counts, err := readTable(t.table)
		if err != nil {
			return err
		}
		m, err := measure(ctx, counts, simulation.Options{Metric: config.Metric{Epsilon: t.epsilon, EpsilonInf: t.epsilonInf}, Trials: t.trials})
		if err != nil {
			return err
		}
		found, deviation := stat.MeanStdDev(m.published, nil)
		verdict, lasting := "met", "-"
		if !(found <= t.most) {
			verdict, missed = "MISSED", missed+1
		}
		if t.epsilonInf > 0 {
			lasting = fmt.Sprint(t.epsilonInf)
		}
		measured := fmt.Sprintf("%.3g ± %.2g", found, stat.StdErr(deviation, float64(t.trials)))
		fmt.Fprintf(out, row, t.table, t.epsilon, lasting, m.last.Mechanism, t.trials, measured, t.most, verdict)
	}
	if missed > 0 {
		return fmt.Errorf("%d of %d targets are missed", missed, len(targets))
	}
	return nil
}
