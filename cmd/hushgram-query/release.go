package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/render"
)

func (a *app) releaseCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "release QUERY...",
		Short: "Answer queries with noise, and charge the budget",
		Long: `Answer queries with noise, and charge the budget. A QUERY is a YAML file or a folder of them.

A query that was answered before on the same data gets the same answer, for free.
If any query is faulty or over budget, nothing is spent; over budget exits with 3.

The fields of a query, of which from, epsilon and columns are required:

  title: Battery use by country
  from: battery                  # a view, or a table with a device column
  epsilon: 1                     # for all columns and the choice of groups together
  delta: 1e-8                    # default: 1/200 of the budget's
  mechanism: auto                # or laplace, gaussian
  where:                         # is, is_not, above, at_least, below, at_most, missing
    - {column: minutes, above: 0}
  group_by: [country, os]
  groups: {os: [linux, macos]}   # public values; others are found privately
  max_groups: 2                  # groups that one device may count in; found privately if left out
  # periods: {day: {by: week, from: 2027-01-04, to: 2027-03-28}}   # for a date in group_by
  bounds_share: 0.1              # the part of epsilon that finds any missing min or max
  columns:                       # min and max bound one device in one group
    - {name: devices, count: devices}
    - {name: events, count: rows, max: 50}
    - {name: total, sum: minutes, min: 0, max: 5000}
    - {name: watts, mean: watts, weight: samples, min: 0, max: 50}
    - {name: spread, variance: minutes, min: 0, max: 600}
    - {name: typical, median: minutes}
    - {name: p90, quantile: minutes, at: 0.9, min: 0, max: 600}
    - {name: use, histogram: minutes, edges: [30, 120]}
    - {name: split, shares: [on_ac, on_battery], max: 5000}
    - {name: each, ratio: [events, devices]}         # these three cost nothing
    - {name: part, share: devices, per: [country]}
    - {name: place, rank: total}
  min_devices: 100
  top: {by: devices, per: [country], keep: 1}
  order_by: devices
  evaluate: {column: watts, metric: relative_error}  # or total_variation, spearman

` + valuesHelp,
		Example: `  hushgram-query release by-country.yaml --dry-run
  hushgram-query release by-country.yaml --format csv > by-country.csv
  hushgram-query release --dataset fleet/dataset.yaml fleet/queries`,
		ValidArgsFunction: completeYAML,
		RunE: func(cmd *cobra.Command, paths []string) error {
			return a.withQueries(cmd.Context(), paths, func(dataset *query.Dataset, queries []*query.Query) error {
				if dryRun {
					return a.quote(cmd.Context(), dataset, queries)
				}
				return a.release(cmd.Context(), dataset, queries, false)
			})
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check the queries and show their cost and noise, but spend nothing")
	return cmd
}

var errOneCSV = errors.New("CSV holds one table; release one query at a time, or use --format json")

func (a *app) release(ctx context.Context, dataset *query.Dataset, queries []*query.Query, preview bool) error {
	if len(queries) > 1 {
		if a.out.format == render.CSV {
			return errOneCSV
		}
		if _, err := dataset.Quote(ctx, queries); err != nil {
			return err
		}
	}
	for _, q := range queries {
		a.out.logf("Releasing %s", q.Plan.Query.Name)
		hadLedger := dataset.Spec.HasLedger()
		release, err := q.Release(ctx)
		if !hadLedger && dataset.Spec.HasLedger() {
			a.out.logf("Created the ledger %s, which starts a new budget. It does not count any earlier release of this data.", dataset.Spec.Ledger)
		}
		if err != nil {
			return err
		}
		if err := a.out.release(release, dataset.Spec.Synthetic, preview); err != nil {
			return err
		}
	}
	balance, err := query.ReadBalance(dataset.Spec)
	if err == nil {
		a.out.logf("Spent so far: ε = %.4g of %g", balance.Spent.Best().Epsilon, balance.Budget.Epsilon)
	}
	return err
}

type quote struct {
	Query string `json:"query"`
	privacy
	Measures  int     `json:"measures"`
	MaxGroups int     `json:"max_groups"`
	Margin    float64 `json:"margin_in_devices"`
	Paid      bool    `json:"already_paid"`
}

// privacy is what a release discloses about its own noise.
type privacy struct {
	Noise     central.Noise `json:"mechanism"`
	Epsilon   float64       `json:"epsilon"`
	Delta     float64       `json:"delta"`
	Threshold float64       `json:"group_threshold"`
}

func privacyOf(m central.Mechanism) privacy {
	return privacy{m.Noise(), m.Cost().Epsilon, m.Cost().Delta, m.Threshold()}
}

func (a *app) quote(ctx context.Context, dataset *query.Dataset, queries []*query.Query) error {
	paid, err := dataset.Quote(ctx, queries)
	if err != nil {
		return err
	}
	quotes, number := make([]quote, len(queries)), a.out.number
	s := sheet{{"query", "mechanism", "epsilon", "delta", "measures", "max_groups", "margin_in_devices", "group_threshold", "already_paid"}}
	for i, q := range queries {
		p := q.Plan
		c := quote{p.Query.Name, privacyOf(p.Mechanism), p.Shape.Measures, p.Shape.Groups, p.Mechanism.Margin(0.05), paid[i]}
		if p.Shape.Search.Groups {
			a.out.logf("%s has no max_groups. Its margin and threshold will grow with the square root of the limit that is found.", c.Query)
		}
		quotes[i] = c
		s = append(s, []string{c.Query, string(c.Noise), number(c.Epsilon), number(c.Delta), fmt.Sprint(c.Measures), fmt.Sprint(c.MaxGroups),
			number(c.Margin), number(c.Threshold), fmt.Sprint(c.Paid)})
	}
	err = emit(a.out, quotes, s)
	a.out.logf("The budget can pay for this. Nothing was spent.")
	return err
}
