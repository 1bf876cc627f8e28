package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

const notPrivate = "NOT PRIVATE: this comes from the exact data, and is for the data's owner alone."

func (a *app) warnOfAssumedPublic(dataset *query.Dataset) {
	for _, name := range dataset.AssumedPublic() {
		a.out.logf("Warning: the table %s is taken as public and is NOT PROTECTED, unless a view joins it on a device's id. "+
			"Set device on it if it holds devices' rows, or else public: true.", name)
	}
}

func (a *app) describeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "describe",
		Short:   "List the views and columns that queries can use",
		Long:    "List the views and columns that queries can use. This reads no row and spends nothing.\n\n" + datasetHelp,
		Example: "  hushgram-query describe --dataset fleet/dataset.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withDataset(cmd.Context(), func(dataset *query.Dataset) error {
				views, err := dataset.Views(cmd.Context())
				if err != nil {
					return err
				}
				a.warnOfAssumedPublic(dataset)
				s := sheet{{"from", "column", "type"}}
				for _, view := range views {
					if view.Advice != "" {
						a.out.logf("In %s, some names are withheld because they may be a row; %s.", view.Name, view.Advice)
					}
					for _, c := range view.Columns {
						if c.Name == view.Device {
							c.Type = "device"
						}
						s = append(s, []string{view.Name, c.Name, string(c.Type)})
					}
				}
				return emit(a.out, views, s)
			})
		},
	}
}

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Find rows that would fail or go missing (owner only, not private)",
		Long: `Read every table and view, and count malformed cells and rows without a device.
A release cannot report these without revealing them, so run this whenever the data changes.

` + notPrivate,
		Example: "  hushgram-query check",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withDataset(cmd.Context(), func(dataset *query.Dataset) error {
				a.out.notef(notPrivate)
				findings, err := dataset.Check(cmd.Context())
				if err != nil {
					return err
				}
				a.warnOfAssumedPublic(dataset)
				s := sheet{{"name", "rows", "problems"}}
				for _, f := range findings {
					s = append(s, []string{f.Name, fmt.Sprint(f.Rows), strings.Join(f.Problems, ". ")})
				}
				report := struct {
					Private  bool            `json:"private"`
					Findings []query.Finding `json:"findings"`
				}{Findings: findings}
				if err := emit(a.out, report, s); err != nil {
					return err
				}
				if slices.ContainsFunc(findings, func(f query.Finding) bool { return len(f.Problems) > 0 }) {
					return errors.New("the data has the problems listed above")
				}
				return nil
			})
		},
	}
}

func (a *app) budgetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "budget",
		Short: "Show what each release cost, and what is left",
		Long: `Show what each release cost, and what is left.

Costs add up by basic composition and by zCDP. A query is allowed if either sum stays within the budget.`,
		Example: "  hushgram-query budget\n  hushgram-query budget --format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := a.requireDataset(); err != nil {
				return err
			}
			dataset, err := spec.LoadDataset(a.dataset)
			if err != nil {
				return err
			}
			balance, err := query.ReadBalance(dataset)
			if err != nil {
				return err
			}
			return a.out.balance(balance)
		},
	}
}

func (p printer) balance(b query.Balance) error {
	s := sheet{{"time", "query", "mechanism", "epsilon", "delta", "rho", "answered"}}
	for _, c := range b.Charges {
		s = append(s, []string{c.Time.Format(time.RFC3339), c.Query, string(c.Noise),
			p.number(c.Epsilon), p.number(c.Delta), p.number(c.Rho), fmt.Sprint(c.Answered)})
	}
	if err := emit(p, b, s); err != nil {
		return err
	}
	p.notef("")
	p.notef("Budget: ε = %g, δ = %g", b.Budget.Epsilon, b.Budget.Delta)
	for _, spent := range []central.Spending{b.Spent.Basic, b.Spent.ZCDP} {
		if spent == b.Spent.Basic || b.Budget.Delta > 0 {
			p.notef("By %-5s  spent ε = %.4g, left %.4g; spent δ = %.4g of the %.4g open to queries",
				spent.Method, spent.Epsilon, max(0, b.Budget.Epsilon-spent.Epsilon), spent.Delta, spent.DeltaLimit)
		}
	}
	if b.Budget.Delta > 0 {
		p.notef("A query is allowed while either method has room for it.")
	}
	return nil
}
