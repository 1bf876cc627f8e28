package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/evaluate"
	"github.com/hushgram/hushgram/internal/render"
)

func (a *app) evaluateCommand() *cobra.Command {
	var grid []float64
	var trials int
	var plots string
	cmd := &cobra.Command{
		Use:   "evaluate QUERY...",
		Short: "Measure the accuracy of queries at each ε (owner only, not private)",
		Long: `Compare noisy answers with the true, unclipped ones at each ε, under Laplace and Gaussian noise.

A query passes at a median relative error of at most 0.25, a total variation distance of at most 0.15,
or a Spearman's ρ of at least 0.5, as its evaluate field chooses. This spends no budget.
A true group that is withheld counts as a 100% error, as no mass, or as last in rank.
Utility is 1 minus the error or distance, or ρ itself.

` + notPrivate + `
Bounds or an ε tuned on it reveal something too, so prefer test data or an earlier period's.`,
		Example: `  hushgram-query evaluate queries --plots plots
  hushgram-query evaluate by-country.yaml --epsilon 0.5,1,2 --format csv`,
		ValidArgsFunction: completeYAML,
		RunE: func(cmd *cobra.Command, paths []string) error {
			return a.withQueries(cmd.Context(), paths, func(dataset *query.Dataset, queries []*query.Query) (err error) {
				results := make([]evaluate.Result, len(queries))
				for i, q := range queries {
					a.out.logf("Evaluating %s", q.Plan.Query.Name)
					results[i], err = evaluate.Query(cmd.Context(), q, grid, trials)
					if err != nil {
						return err
					}
				}
				report := evaluate.Summarize(results, dataset.Spec.Synthetic)
				if err := a.out.evaluation(report); err != nil || plots == "" {
					return err
				}
				written, err := report.Plot(plots)
				for _, path := range written {
					a.out.logf("Wrote %s", path)
				}
				return err
			})
		},
	}
	cmd.Flags().Float64SliceVar(&grid, "epsilon", evaluate.Grid(), "the `values` of ε to try")
	cmd.Flags().Lookup("epsilon").DefValue = fmt.Sprint(evaluate.Grid())
	cmd.Flags().IntVar(&trials, "trials", 21, "noisy answers for each ε and mechanism")
	cmd.Flags().StringVar(&plots, "plots", "", "write SVG plots to this `folder`")
	return cmd
}

func (p printer) evaluation(r evaluate.Report) error {
	p.notef(notPrivate)
	if r.Synthetic {
		p.notef("The data is synthetic.")
	}
	if p.format != render.Table {
		return emit(p, r, p.evaluationRecords(r))
	}
	scores := sheet{{"query", "metric", "epsilon", "laplace", "gaussian", "auto", "noise_only", "pass_rate", "utility_kept"}}
	for _, result := range r.Results {
		byNoise := map[central.Noise]string{}
		for _, point := range result.Points {
			byNoise[point.Noise] = p.number(point.Score)
			if point.Noise == central.Auto {
				scores = append(scores, []string{result.Query, string(result.Metric), p.number(point.Epsilon), byNoise[central.Laplace],
					byNoise[central.Gaussian], byNoise[central.Auto], p.number(point.NoiseOnly), percent(point.PassRate), percent(point.Kept)})
			}
		}
		clipping := p.number(result.Clipping)
		scores = append(scores, []string{result.Query, string(result.Metric), "no noise", clipping, clipping, clipping, "", percent(noiselessRate(result))})
	}
	totals := sheet{{"epsilon", "mechanism", "passing", "pass_rate", "utility_kept"}}
	for _, s := range r.Summaries {
		totals = append(totals, []string{p.number(s.Epsilon), string(s.Noise), fmt.Sprint(s.Passing, " of ", s.Queries), percent(s.PassRate), percent(s.Kept)})
	}
	for _, s := range []sheet{scores, totals} {
		if err := render.Rows(p.results, p.format, s); err != nil {
			return err
		}
		p.notef("")
	}
	p.notef(`Scores are against the unclipped answer, so "no noise" is the bias of clipping alone. noise_only is against the clipped one.`)
	for _, noise := range evaluate.Mechanisms() {
		smallest := "none of those tried"
		if epsilon, ok := r.Smallest[noise]; ok {
			smallest = p.number(epsilon)
		}
		p.notef("Smallest ε that keeps %s of the utility with %s: %s", percent(evaluate.UtilityTarget), noise, smallest)
	}
	return nil
}

func (p printer) evaluationRecords(r evaluate.Report) sheet {
	s := sheet{{"private", "query", "metric", "epsilon", "mechanism", "score", "noise_only", "clipping_only", "pass_rate", "utility_kept"}}
	for _, result := range r.Results {
		for _, point := range result.Points {
			s = append(s, []string{"false", result.Query, string(result.Metric), p.number(point.Epsilon), string(point.Noise), p.number(point.Score),
				p.number(point.NoiseOnly), p.number(result.Clipping), p.number(point.PassRate), p.number(point.Kept)})
		}
	}
	return s
}

func noiselessRate(r evaluate.Result) float64 {
	if r.ClippingPasses {
		return 1
	}
	return 0
}

func percent(part float64) string { return fmt.Sprintf("%.0f%%", 100*part) }
