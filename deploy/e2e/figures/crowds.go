package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"gonum.org/v1/plot"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/privacy"
)

// finder is one way to find words. It gives how many of those that were sent it finds.
type finder struct {
	name string
	find func(context.Context, []table.Count) (int, error)
}

// finders are at the ε and δ of PROCHLO's experiment on words.
func finders() []finder {
	const epsilon, delta, paperShares = 2.25, 1e-6, 20
	blinded := config.Metric{Mechanism: config.MechanismCrowd, Epsilon: epsilon, Delta: delta}
	plain, lowest := blinded, blinded
	plain.PublicLabel, lowest.MinCrowd = true, 1
	paper, random := crowd.PaperRule(), privacy.NewRand()
	return []finder{
		{"Blinded crowds (default)", simulated(blinded)},
		{"Plain crowds (public label)", simulated(plain)},
		{"Blinded, min_crowd 1", simulated(lowest)},
		{"20 secret shares alone", bySize(func(size int64) bool { return size >= paperShares })},
		{"The paper's Gaussian rule", bySize(func(size int64) bool { return paper.Forward(random.Rand, size) > 0 })},
		{"Local, default mechanism", simulated(config.Metric{Epsilon: epsilon})},
		{"Local, HCMS", simulated(config.Metric{Mechanism: "hcms", Epsilon: epsilon})},
		{"Distinct words sent", bySize(func(size int64) bool { return size > 0 })},
	}
}

func simulated(metric config.Metric) func(context.Context, []table.Count) (int, error) {
	return func(ctx context.Context, counts []table.Count) (found int, _ error) {
		m, err := measure(ctx, counts, simulation.Options{Metric: metric})
		if err != nil {
			return 0, err
		}
		for _, value := range m.last.Values {
			if value.Detected && *value.True > 0 {
				found++
			}
		}
		return found, nil
	}
}

// bySize is for rules that no metric can declare.
func bySize(finds func(size int64) bool) func(context.Context, []table.Count) (int, error) {
	return func(_ context.Context, counts []table.Count) (found int, _ error) {
		for _, count := range counts {
			if finds(count.Count) {
				found++
			}
		}
		return found, nil
	}
}

// drawCrowds repeats PROCHLO's experiment on words, and prints its figures as a Markdown table.
// All methods play the same fleet of each size.
func drawCrowds(ctx context.Context, out io.Writer, folder string, sizes []float64) error {
	words, err := readTable("words_en.csv")
	if err != nil {
		return err
	}
	methods, prose := finders(), message.NewPrinter(language.English)
	f, header := new(figure), "| Words found |"
	rows, curves := make([]string, len(methods)), make([][]float64, len(methods))
	var marks plot.ConstantTicks
	for _, size := range sizes {
		counts, err := simulation.Sample(words, int64(size))
		if err != nil {
			return err
		}
		marks = append(marks, plot.Tick{Value: size, Label: prose.Sprint(int64(size))})
		header += prose.Sprintf(" %d |", int64(size))
		for i, method := range methods {
			found, err := method.find(ctx, counts)
			if err != nil {
				return err
			}
			// A logarithmic axis has no zero.
			rows[i], curves[i] = rows[i]+prose.Sprintf(" %d |", found), append(curves[i], max(float64(found), 0.5))
		}
	}
	fmt.Fprintf(out, "%s\n|---|%s\n", header, strings.Repeat("--:|", len(sizes)))
	for i, method := range methods {
		f.names = append(f.names, method.name)
		fmt.Fprintf(out, "| %s |%s\n", method.name, rows[i])
	}
	f.compare("Reports", sizes, comparison{"Words found at ε = 2.25", curves})
	across := &f.panels[0].X
	across.Scale, across.Tick.Marker = plot.LogScale{}, marks
	return f.save(folder, "crowd-words")
}
