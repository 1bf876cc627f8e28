package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/streams/histogram"
)

// meanTarget is a column whose mean, from 0 to max, is measured with fresh noise.
type meanTarget struct {
	table, column, countColumn string
	max                        float64
	// atEdge marks numbers that are nearly all at one end. One bit is best for those and far worse for
	// others, and a metric cannot know its numbers beforehand, so their error is shown without a target.
	atEdge bool
}

var meanTargets = []meanTarget{
	{"drives.csv", "power_on_days", "", 4000, false}, {adult, "value", "count", 100, false},
	{"drives.csv", "size_gb", "", 8000, false}, {"drives.csv", "errors", "", 100, true},
}

const (
	meanTrials = 1000
	// meanAllowance is how far above the best published error a mean's may be.
	meanAllowance = 1.1
)

// checkMeans compares the root mean squared error of each mean with that of the best published method.
func checkMeans(ctx context.Context, out io.Writer, targets []meanTarget, trials int) error {
	const row = "%-16s %-14s %2v %9v %9v %8v  %s\n"
	fmt.Fprintf(out, "\nRoot mean squared error of a mean over %d trials, beside that of the best published method.\n\n", trials)
	fmt.Fprintf(out, row, "TABLE", "COLUMN", "ε", "ERROR", "BEST", "COVERED", "VERDICT")
	missed := 0
	for _, t := range targets {
		counts, err := readColumn(t.table, t.column, t.countColumn)
		if err != nil {
			return err
		}
		for _, epsilon := range []float64{1, 2, 4} {
			metric := config.Metric{Name: "mean", Type: config.TypeMean, Max: t.max, Default: "0", Epsilon: epsilon, Memoize: new(false)}
			found, covered, err := measureMean(ctx, counts, simulation.Options{Metric: metric, Declared: true, Offline: true, Trials: trials})
			if err != nil {
				return err
			}
			best, verdict := bestPublishedError(counts, t.max, epsilon), "met"
			if t.atEdge {
				verdict = "no target"
			} else if !(found <= meanAllowance*best) {
				verdict, missed = "MISSED", missed+1
			}
			fmt.Fprintf(out, row, t.table, t.column, epsilon, fmt.Sprintf("%.3g", found), fmt.Sprintf("%.3g", best), fmt.Sprintf("%.1f%%", 100*covered), verdict)
		}
	}
	if missed > 0 {
		return fmt.Errorf("%d targets for means are missed", missed)
	}
	return nil
}

func measureMean(ctx context.Context, counts []table.Count, options simulation.Options) (rootMeanSquare, covered float64, _ error) {
	prepared, err := simulation.New(counts, options)
	if err != nil {
		return 0, 0, err
	}
	var squares float64
	err = prepared.Run(ctx, func(h *histogram.Histogram) error {
		mean := h.Summary.Mean
		miss := mean.Estimate - *mean.True
		squares += miss * miss
		if mean.Low <= *mean.True && *mean.True <= mean.High {
			covered++
		}
		return nil
	})
	return math.Sqrt(squares / float64(options.Trials)), covered / float64(options.Trials), err
}

// bestPublishedError is the least exact error on this table of Duchi's one bit, and of the piecewise
// mechanism with any width of its middle piece (Zhao et al., 2021), which includes that of Wang et al.
func bestPublishedError(counts []table.Count, most, epsilon float64) float64 {
	var devices, squares float64
	for _, count := range counts {
		x, _ := strconv.ParseFloat(count.Value, 64) // An empty cell gives 0, which is the default.
		t := 2*min(max(x/most, 0), 1) - 1
		devices, squares = devices+float64(count.Count), squares+float64(count.Count)*t*t
	}
	squares /= devices
	e := math.Exp(epsilon)
	best := (e+1)*(e+1)/((e-1)*(e-1)) - squares
	for s := 1.0; s < e; s *= 1.01 {
		best = min(best, (s+1)*squares/(e-1)+(s+e)*((s+1)*(s+1)*(s+1)+e-1)/(3*s*s*(e-1)*(e-1)))
	}
	return most / 2 * math.Sqrt(best/devices)
}
