// Package ledger records what a data set's releases have cost, and what they
// answered. Begin with [Ledger.Charge], then [Ledger.Settle].
//
// Every call locks the file, runs one transaction and syncs it, so processes may
// share a ledger. A charge pays for one answer, which is stored before it is shown.
// If a release fails after it was charged, only the same query on the same data and
// view can reuse the charge, because a failure can reveal something about a row.
package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
)

// ErrOverBudget is wrapped by the refusal of a query that the budget cannot pay for.
var ErrOverBudget = errors.New("over budget")

// An Entry is one charge.
type Entry struct {
	Number uint64        `json:"number"`
	Time   time.Time     `json:"time"`
	Name   string        `json:"name"`
	Noise  central.Noise `json:"mechanism"`
	Cost   central.Cost  `json:"cost"`
	// Query identifies the totals and their noise.
	Query string `json:"query"`
	// Data identifies the data that was read. It is empty until there is an
	// answer. It is a hash of private data, and must not leave the ledger.
	Data string `json:"data"`
	// Attempt is the Data that the charge was made for. Older ledgers lack it.
	Attempt string `json:"attempt,omitempty"`
	// Bounds is what the release found privately, and its answer is scaled by.
	Bounds answer.Bounds `json:"bounds,omitzero"`
}

// A Receipt is an entry, with its answer once it has one.
type Receipt struct {
	Entry
	Answer []answer.Group[int64]
}

// Answered says whether the entry has an answer.
func (e Entry) Answered() bool { return e.Data != "" }

// FromFirstVersion says whether the program's first version, which misread some files, computed the entry's answer.
func (e Entry) FromFirstVersion() bool { return e.Answered() && e.Attempt == "" }

// Costs lists what the entries cost.
func Costs(entries []Entry) (costs []central.Cost) {
	for _, entry := range entries {
		costs = append(costs, entry.Cost)
	}
	return costs
}

// A Ledger is a file and the budget that it enforces.
type Ledger struct {
	Path   string
	Budget central.Budget
}

// Entries lists the charges, oldest first.
func (l Ledger) Entries() (entries []Entry, err error) {
	if _, err := os.Stat(l.Path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	err = l.transact(func(tx *bolt.Tx) error {
		entries, err = readEntries(tx)
		return err
	})
	return entries, err
}

// Quote says which entries need no new charge, and fails as Charge would if the
// others were charged in turn. It charges nothing.
func (l Ledger) Quote(wanted []Entry) (paid []bool, err error) {
	entries, err := l.Entries()
	if err != nil {
		return nil, err
	}
	for _, want := range wanted {
		entry, err := l.match(entries, want)
		if err != nil {
			return nil, err
		}
		paid = append(paid, entry.Number != 0)
		if entry.Number == 0 {
			entry.Number = uint64(len(entries)) + 1
			entries = append(entries, entry)
		}
	}
	return paid, nil
}

// Charge returns the stored answer to the same query on the same data, or else
// an unanswered charge for it, which is on disk when Charge returns.
func (l Ledger) Charge(want Entry) (receipt Receipt, err error) {
	err = l.transact(func(tx *bolt.Tx) error {
		entries, err := readEntries(tx)
		if err != nil {
			return err
		}
		receipt.Entry, err = l.match(entries, want)
		if err != nil {
			return err
		}
		if receipt.Answered() {
			return readAnswer(tx, &receipt)
		}
		if receipt.Number == 0 {
			receipt.Number, receipt.Time = uint64(len(entries))+1, time.Now().UTC().Truncate(time.Second)
		}
		return put(tx.Bucket(entryBucket), receipt.Number, receipt.Entry)
	})
	return receipt, err
}

// match finds an earlier charge that pays for want, or checks that a new one would fit.
func (l Ledger) match(entries []Entry, want Entry) (Entry, error) {
	for _, data := range []string{want.Data, ""} {
		for _, entry := range entries {
			sameAttempt := entry.Attempt == want.Data || entry.Attempt == ""
			if entry.Query == want.Query && entry.Cost == want.Cost && entry.Data == data && sameAttempt {
				entry.Attempt = want.Data
				return entry, nil
			}
		}
	}
	costs := Costs(entries)
	after := l.Budget.Account(append(costs, want.Cost))
	if after.Fits() {
		want.Attempt, want.Data = want.Data, ""
		return want, nil
	}
	before := l.Budget.Account(costs)
	if after.Basic.Delta > after.Basic.DeltaLimit && (after.Basic.Epsilon <= l.Budget.Epsilon || after.ZCDP.Delta > after.ZCDP.DeltaLimit) {
		return Entry{}, fmt.Errorf("%w: %s needs delta %.4g, and earlier queries take %.4g of the %.4g open to queries; set a smaller delta in the query",
			ErrOverBudget, want.Name, want.Cost.Delta, before.Basic.Delta, before.Basic.DeltaLimit)
	}
	return Entry{}, fmt.Errorf("%w: %s needs epsilon %.4g, and earlier queries take %.4g of %.4g; set a smaller epsilon in the query",
		ErrOverBudget, want.Name, want.Cost.Epsilon, before.Best().Epsilon, l.Budget.Epsilon)
}

// Settle stores the answer to a charge, and its Bounds.
// If another process has done so first,
// it returns that answer instead, and the caller's must be discarded.
func (l Ledger) Settle(charge Entry, data string, groups []answer.Group[int64]) (receipt Receipt, err error) {
	err = l.transact(func(tx *bolt.Tx) error {
		entries := tx.Bucket(entryBucket)
		if err := json.Unmarshal(entries.Get(key(charge.Number)), &receipt.Entry); err != nil || receipt.Query != charge.Query {
			return fmt.Errorf("the ledger %s was replaced during the release; run it again", l.Path)
		}
		if receipt.Data == data {
			return readAnswer(tx, &receipt)
		}
		if receipt.Answered() {
			return errors.New("another process answered this query from other data; run it again")
		}
		receipt.Data, receipt.Bounds, receipt.Answer = data, charge.Bounds, groups
		return errors.Join(put(tx.Bucket(answerBucket), charge.Number, groups), put(entries, charge.Number, receipt.Entry))
	})
	return receipt, err
}
