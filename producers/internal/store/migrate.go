package store

import (
	"encoding/json"
	"time"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

// format1 has the fields of format 1 that format 2 lacks.
type format1 struct {
	Ledger struct {
		// Today is the ε charged on the UTC day of the latest charge.
		Today    float64
		Accounts map[string]struct{ Reserved float64 }
	}
	// Overdue reports had missed their windows.
	Outbox, Overdue, History []machine.Entry
}

// migrateFormat1 completes a state that was decoded from JSON of format 1.
func migrateFormat1(body []byte, s *machine.State) error {
	var old format1
	if err := json.Unmarshal(body, &old); err != nil {
		return err
	}
	// The deadline of an overdue report has passed, so the first step drops it and counts it.
	s.Outbox, s.History = append(old.Overdue, old.Outbox...), old.History
	for i, entry := range s.Outbox {
		s.Outbox[i].Charged = entry.At
	}
	for i, p := range s.Pending {
		// A value from a window that had closed was filed under a later one. Its own time decides now.
		if p.At.Before(p.Start) || !p.At.Before(p.End) {
			p.Start, p.End, p.Due = time.Time{}, time.Time{}, time.Time{}
		}
		p.Last = p.At
		s.Pending[i] = p
	}
	if old.Ledger.Today != 0 {
		s.Ledger.Charges = []machine.Charge{{At: s.Ledger.Latest, Epsilon: old.Ledger.Today}}
	}
	for metric, account := range s.Ledger.Accounts {
		// Format 1 reserved ε∞ for each of a mechanism's inputs, of which there are at least two.
		account.Inherited = old.Ledger.Accounts[metric].Reserved / 2
		// The last window began no later than its end or the latest charge.
		account.From = account.Until
		if s.Ledger.Latest.Before(account.From) {
			account.From = s.Ledger.Latest
		}
		s.Ledger.Accounts[metric] = account
	}
	return nil
}
