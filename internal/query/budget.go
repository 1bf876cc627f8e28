package query

import (
	"context"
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

// ReadBalance reads a data set's ledger, and none of its data.
func ReadBalance(d *spec.Dataset) (Balance, error) {
	entries, err := ledgerOf(d).Entries()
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
	wanted := make([]ledger.Entry, len(queries))
	for i, q := range queries {
		snapshot, err := q.view.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		wanted[i] = q.entry(snapshot)
	}
	return d.quote(ctx, queries, wanted)
}

func (d *Dataset) quote(ctx context.Context, queries []*Query, wanted []ledger.Entry) (paid []bool, err error) {
	paid, err = ledgerOf(d.Spec).Quote(wanted)
	for i := 0; err == nil && i < len(queries); i++ {
		if !paid[i] {
			err = queries[i].statement.TryTables(ctx)
		}
	}
	return paid, err
}
