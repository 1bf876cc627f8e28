// Package query releases differentially private answers from telemetry tables
// that a team already holds. It needs cgo, for DuckDB.
//
// Begin with [Open], check a query with [Dataset.Prepare], and answer it with
// [Query.Release], which does these things in this order:
//
//  1. It tries the first rows of each table, and then charges the data set's ledger, on disk.
//  2. It finds privately any bounds that the query leaves out. DuckDB then reduces
//     the rows to integer totals, with each device's part clipped.
//  3. It adds noise to every total, and keeps the groups with enough noisy devices.
//  4. It stores the noisy totals in the ledger, and computes the table from them alone.
package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/engine"
	"github.com/hushgram/hushgram/internal/query/ledger"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// DefaultMemory is the size above which DuckDB spills to disk.
const DefaultMemory = engine.DefaultMemory

// ErrOverBudget is wrapped by the refusal of a query that the budget cannot pay for.
var ErrOverBudget = ledger.ErrOverBudget

// A Dataset is an open data set. It is not safe for concurrent use, but any
// number of them, in any number of processes, may share a ledger.
type Dataset struct {
	Spec   *spec.Dataset
	engine *engine.Engine
}

// Open opens the data set that a file describes. memory is a size such as
// "3GB", or empty for [DefaultMemory].
func Open(ctx context.Context, path, memory string) (*Dataset, error) {
	described, err := spec.LoadDataset(path)
	if err != nil {
		return nil, err
	}
	e, err := engine.Open(ctx, described, cmp.Or(memory, DefaultMemory))
	if err != nil {
		return nil, err
	}
	return &Dataset{Spec: described, engine: e}, nil
}

// Close releases the data set.
func (d *Dataset) Close() error { return d.engine.Close() }

// A Query has been checked against a data set, and is ready to release.
type Query struct {
	Plan      *answer.Plan
	dataset   *Dataset
	view      *engine.View
	statement *engine.Statement
}

// Prepare checks a query file. It reads no row and spends nothing.
func (d *Dataset) Prepare(ctx context.Context, path string) (*Query, error) {
	described, err := spec.LoadQuery(path)
	if err != nil {
		return nil, err
	}
	view, err := d.engine.View(ctx, described.From)
	if errors.Is(err, engine.ErrNoView) {
		err = described.At("from").Wrap(err)
	}
	if err != nil {
		return nil, err
	}
	plan, err := answer.NewPlan(described, d.Spec.Budget)
	if err != nil {
		return nil, err
	}
	statement, err := view.Compile(plan)
	return &Query{Plan: plan, dataset: d, view: view, statement: statement}, err
}

// A Release is a private answer.
type Release struct {
	answer.Table
	// Plan is the query's plan, completed by the bounds that were found.
	Plan *answer.Plan
	// Stored is set when the answer was released before, and cost nothing now.
	Stored bool
	// Corrected is set when the answer replaces one that an earlier version computed from misread data.
	Corrected bool
}

// Release answers the query and charges for it, or returns the answer that the
// same query had on the same data.
func (q *Query) Release(ctx context.Context) (Release, error) {
	wanted, _, err := q.dataset.quote(ctx, []*Query{q})
	if err != nil {
		return Release{}, err
	}
	charges := ledgerOf(q.dataset.Spec)
	receipt, err := charges.Charge(wanted[0])
	if err != nil {
		return Release{}, err
	}
	stored := receipt.Answered()
	if !stored {
		noisy, found, err := q.measure(ctx)
		if err := cmp.Or(err, q.view.Unchanged()); err != nil {
			return Release{}, fmt.Errorf("%s: %w. The charge is kept, and a run on changed data or a changed view is a new charge", q.Plan.Query.Name, err)
		}
		receipt.Bounds = found
		receipt, err = charges.Settle(receipt.Entry, wanted[0].Data, noisy)
		if err != nil {
			return Release{}, err
		}
	}
	plan, err := q.Plan.WithBounds(receipt.Bounds)
	if err != nil {
		return Release{}, err
	}
	return Release{Table: plan.Table(receipt.Answer), Plan: plan, Stored: stored, Corrected: replacesMisread(wanted[0])}, nil
}

// measure reads the data, and returns only what is private.
func (q *Query) measure(ctx context.Context) (noisy []answer.Group[int64], found answer.Bounds, err error) {
	sampler := central.NewSampler()
	statement, found, err := q.statement.Search(ctx, sampler)
	if err != nil {
		return nil, found, err
	}
	err = statement.Clipped(ctx, func(exact iter.Seq[answer.Group[int64]]) { noisy = statement.Plan().Protect(sampler, exact) })
	return noisy, found, err
}

// Bounded returns the query under another mechanism, with the bounds that a search
// finds under it. It charges nothing, so the result is only for [Query.Totals].
func (q *Query) Bounded(ctx context.Context, mechanism central.Mechanism) (*Query, error) {
	plan := *q.Plan
	plan.Mechanism = mechanism
	statement, err := q.view.Compile(&plan)
	if err != nil {
		return nil, err
	}
	statement, _, err = statement.Search(ctx, central.NewSampler())
	if err != nil {
		return nil, err
	}
	return &Query{Plan: statement.Plan(), statement: statement}, nil
}

// Totals reads the query's totals with and without clipping, and charges
// nothing. They are not private: this is for the data's owner alone.
func (q *Query) Totals(ctx context.Context) (clipped []answer.Group[int64], unclipped []answer.Group[float64], err error) {
	if err := q.statement.Clipped(ctx, func(exact iter.Seq[answer.Group[int64]]) { clipped = slices.Collect(exact) }); err != nil {
		return nil, nil, err
	}
	unclipped, err = q.statement.Unclipped(ctx)
	return clipped, unclipped, err
}

// A View is a view or table that can be queried.
type View struct {
	Name    string         `json:"name"`
	Device  string         `json:"device"`
	Columns engine.Columns `json:"columns"`
	// Advice is set when names are withheld, because they may be the cells of a row.
	Advice string `json:"advice,omitempty"`
}

// Views describes what can be queried. It reads no row.
func (d *Dataset) Views(ctx context.Context) ([]View, error) {
	var views []View
	for _, name := range d.Spec.Queryable() {
		v, err := d.engine.View(ctx, name)
		if err != nil {
			return nil, err
		}
		views = append(views, View{Name: v.Name, Device: v.Device.Name, Columns: v.Columns.Shown(), Advice: v.Columns.Advice()})
	}
	return views, nil
}

// AssumedPublic lists the tables, behind the views used so far, that may be taken as public although the owner did not say so.
func (d *Dataset) AssumedPublic() []string { return d.engine.AssumedPublic() }

// A Finding is what [Dataset.Check] learned about one table or view.
type Finding = engine.Finding

// Check reads every cell, to find what would fail or go missing in a release.
// Its counts are not private: this is for the data's owner alone.
func (d *Dataset) Check(ctx context.Context) ([]Finding, error) { return d.engine.Check(ctx) }
