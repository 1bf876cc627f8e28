package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/ledger"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// A Charge is what one release cost.
type Charge struct {
	Time  time.Time     `json:"time"`
	Query string        `json:"query"`
	Noise central.Noise `json:"mechanism"`
	central.Cost
	// Answered is false after a release that failed or was interrupted.
	Answered bool `json:"answered"`
}

// A Balance is a data set's budget and what has been spent of it.
type Balance struct {
	Budget  central.Budget  `json:"budget"`
	Spent   central.Account `json:"spent"`
	Charges []Charge        `json:"charges"`
}

func ledgerOf(d *spec.Dataset) ledger.Ledger { return ledger.Ledger{Path: d.Ledger, Budget: d.Budget} }

func readLedger(d *spec.Dataset) ([]ledger.Entry, error) {
	if err := d.CheckLedger(); err != nil {
		return nil, err
	}
	return ledgerOf(d).Entries()
}

// ReadBalance reads a data set's ledger, and none of its data.
func ReadBalance(d *spec.Dataset) (Balance, error) {
	entries, err := readLedger(d)
	if err != nil {
		return Balance{}, err
	}
	balance := Balance{Budget: d.Budget, Spent: d.Budget.Account(ledger.Costs(entries)), Charges: make([]Charge, len(entries))}
	for i, entry := range entries {
		balance.Charges[i] = Charge{entry.Time, entry.Name, entry.Noise, entry.Cost, entry.Answered()}
	}
	return balance, nil
}

// Quote says which of some queries have been paid for already, and fails unless
// the budget can pay for all the others and the first rows of their tables can be read.
// It spends nothing.
func (d *Dataset) Quote(ctx context.Context, queries []*Query) (paid []bool, err error) {
	_, paid, err = d.quote(ctx, queries)
	return paid, err
}

// quote is [Dataset.Quote], and also returns the entry that each query needs.
func (d *Dataset) quote(ctx context.Context, queries []*Query) (wanted []ledger.Entry, paid []bool, err error) {
	entries, err := readLedger(d.Spec)
	if err != nil {
		return nil, nil, err
	}
	wanted = make([]ledger.Entry, len(queries))
	for i, q := range queries {
		wanted[i], err = q.entry(ctx, entries)
		if err != nil {
			return nil, nil, err
		}
	}
	paid, err = ledgerOf(d.Spec).Quote(wanted)
	if i := slices.IndexFunc(wanted, replacesMisread); i >= 0 && errors.Is(err, ErrOverBudget) {
		err = fmt.Errorf("%w. An earlier version misread the data of %s, so its stored answer is not returned", err, wanted[i].Name)
	}
	for i := 0; err == nil && i < len(queries); i++ {
		if !paid[i] {
			err = queries[i].statement.TryTables(ctx)
		}
	}
	return wanted, paid, err
}

// misreadSuffix sets a snapshot apart from the same files as the first version misread them.
const misreadSuffix = " read again"

func replacesMisread(e ledger.Entry) bool { return strings.HasSuffix(e.Data, misreadSuffix) }

// entry identifies the query and its data. It matches an answer of the first
// version only if that version read the data as this one does.
func (q *Query) entry(ctx context.Context, entries []ledger.Entry) (ledger.Entry, error) {
	snapshot, err := q.view.Snapshot(ctx)
	mechanism := q.Plan.Mechanism
	want := ledger.Entry{Name: q.Plan.Query.Name, Noise: mechanism.Noise(), Cost: mechanism.Cost(), Query: q.statement.Fingerprint(), Data: snapshot}
	var answered []string
	for _, e := range entries {
		if e.FromFirstVersion() && e.Query == want.Query {
			answered = append(answered, e.Data)
		}
	}
	if err != nil || answered == nil {
		return want, err
	}
	if !slices.Contains(answered, snapshot) {
		earlier, err := q.dataset.engine.SnapshotWithoutDecimal(ctx, q.view)
		if err != nil || !slices.Contains(answered, earlier) {
			return want, err
		}
		want.Data = earlier
	}
	misread, err := q.dataset.engine.Misread(ctx, q.statement)
	if err != nil {
		return want, fmt.Errorf("%s: %w. An earlier version may have misread this, so its stored answer is not returned", want.Name, err)
	}
	if misread {
		want.Data = snapshot + misreadSuffix
	}
	return want, nil
}
