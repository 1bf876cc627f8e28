package machine

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/policy"
)

// Ledger is the privacy spent.
type Ledger struct {
	// Latest is the time of the latest charge.
	Latest time.Time `json:"latest,omitzero"`
	// Charges are those that count against the daily cap, or may turn out to if the clock is wrong. They are oldest first.
	Charges  []Charge           `json:"charges,omitempty"`
	Accounts map[string]Account `json:"accounts,omitempty"`
}

// Charge is the ε that one metric spent in one hour. At is the time of its last report.
type Charge struct {
	Metric  string    `json:"metric"`
	At      time.Time `json:"at"`
	Epsilon float64   `json:"epsilon"`
}

// Account is one metric's part of the ledger, across its versions.
type Account struct {
	// From and Until bound the last window reported.
	From    time.Time `json:"from,omitzero"`
	Until   time.Time `json:"until"`
	Reports int64     `json:"reports"`
	// Spent sums the ε of reports without memoization.
	Spent float64 `json:"spent,omitempty"`
	// Memos has the memoized answers, and Drawn their ε∞, both by memo key.
	Memos map[string][]byte `json:"memos,omitempty"`
	Drawn policy.Drawn      `json:"drawn,omitempty"`
	// Inherited bounds the ε∞ of the memos that are not in Drawn because format 1 stored them.
	Inherited float64 `json:"inherited,omitempty"`
}

// Total bounds what all of a metric's reports reveal about a value that never changes.
func (a Account) Total() float64 { return a.Spent + a.Drawn.Total() + a.Inherited }

// SpentInDay is the ε charged in the 24 hours up to now. Later charges count too, so setting the clock back frees nothing.
func (l Ledger) SpentInDay(now time.Time) (total float64) {
	for _, charge := range l.Charges {
		if now.Sub(charge.At) < day {
			total += charge.Epsilon
		}
	}
	return total
}

func (l *Ledger) add(charge Charge) {
	for i, earlier := range l.Charges {
		if earlier.Metric == charge.Metric && earlier.At.Truncate(time.Hour).Equal(charge.At.Truncate(time.Hour)) {
			charge.Epsilon += earlier.Epsilon
			l.Charges = slices.Delete(l.Charges, i, i+1)
			break
		}
	}
	l.Charges, l.Latest = append(l.Charges, charge), charge.At
}

// forgetOldCharges keeps the charges of the last 24 hours, and those of the 24 hours before the
// clock was checked, which count again if the clock has run ahead since.
func (l *Ledger) forgetOldCharges(now, checked time.Time) {
	l.Charges = slices.DeleteFunc(l.Charges, func(c Charge) bool { return now.Sub(c.At) >= day && !within(day, c.At, checked) })
}

func (l *Ledger) postpone(by time.Duration) {
	for i := range l.Charges {
		l.Charges[i].At = l.Charges[i].At.Add(by)
		l.Latest = later(l.Latest, l.Charges[i].At)
	}
}

// pullBack dates now whatever was charged at a time that has not come. A window that the edge
// cannot have counted yet may be reported again, and the current window is spent in its place.
func (l *Ledger) pullBack(now time.Time) {
	l.Latest = now
	for i, charge := range l.Charges {
		if charge.At.After(now) {
			l.Charges[i].At = now
		}
	}
	for metric, account := range l.Accounts {
		if account.From.After(now.Add(earlyLimit)) {
			account.From, account.Until = now, now
			l.Accounts[metric] = account
		}
	}
}

func (s *step) fitsBudget(cost float64) bool {
	return !policy.Exceeds(s.Ledger.SpentInDay(s.now)+cost, s.app.Caps.Daily)
}

// budgetRestsOnClock reports whether a cost fits the daily cap only if the clock has been right since the edge last answered.
func (s *step) budgetRestsOnClock(cost float64) bool {
	checked := s.Clock.Checked
	return !checked.IsZero() && !within(config.ClockSlack, checked, s.now) && policy.Exceeds(s.Ledger.SpentInDay(checked)+cost, s.app.Caps.Daily)
}

// checkUnreported refuses a window if the metric already has a report for it or for a later one.
func (s *step) checkUnreported(metric string, start time.Time) error {
	if until := s.Ledger.Accounts[metric].Until; start.Before(until) {
		return Errorf(ErrAlreadyReported, "this device gives one report of %s for each window; the next begins at %s", metric, FormatTime(until))
	}
	return nil
}

// account returns a metric's account. If no saved manifest has settled its inherited memos, the one at hand stands in.
func (s *step) account(metric string) Account { return s.Ledger.accountUnder(s.Manifest, metric) }

// HasInherited reports whether any memo that format 1 stored has no known version.
func (l Ledger) HasInherited() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(l.Accounts)), func(a Account) bool { return a.Inherited > 0 })
}

// SettleInherited gives the memos that format 1 stored to the versions of the saved manifest. Call it before a
// newer manifest replaces that one, since a newer one may list only a version with another default.
// A memo that fits no listed version has an unknown default. It stays charged, under a key that no version uses.
func (l *Ledger) SettleInherited(saved *config.Manifest) {
	const unused = "unused-"
	for metric := range l.Accounts {
		account := l.accountUnder(saved, metric)
		for _, key := range slices.Collect(maps.Keys(account.Memos)) {
			if account.Drawn[key] == 0 && !strings.HasPrefix(key, unused) {
				account.Memos[unused+key] = account.Memos[key]
				delete(account.Memos, key)
			}
		}
		l.Accounts[metric] = account
	}
}

// accountUnder gives a metric's inherited memos to a manifest's versions. Once those show the ε∞ of every one, that replaces the bound.
func (l Ledger) accountUnder(m *config.Manifest, metric string) Account {
	account := l.Accounts[metric]
	if account.Inherited == 0 {
		return account
	}
	account.Memos = maps.Clone(account.Memos)
	for _, listed := range m.Versions {
		if listed.Name == metric && listed.Longitudinal() {
			account.adoptInherited(listed.Version)
		}
	}
	if len(account.Drawn) == len(account.Memos) {
		account.Inherited = 0
	}
	return account
}

// adoptInherited gives a version the memo that format 1 stored for it, if no older version has taken it.
// That format's key left out the default. A version that has drawn a memo since keeps it, so both stay charged.
func (a *Account) adoptInherited(v *config.Version) {
	oldKey, key := v.CounterKey().String(), v.MemoKey().String()
	if memo := a.Memos[oldKey]; memo != nil && a.Drawn[oldKey] == 0 && a.Drawn[key] == 0 {
		delete(a.Memos, oldKey)
		a.Memos[key], a.Drawn = memo, a.Drawn.With(v)
	}
}

// chargeAndQueue charges the budget for a value and puts its reports in the outbox, or does neither.
func (s *step) chargeAndQueue(p Pending, v *config.Version, window config.Window) error {
	account := s.account(v.Name)
	if err := s.queueReports(p, &account, v, window); err != nil {
		return err
	}
	if !v.Longitudinal() {
		account.Spent += v.Cost()
	}
	account.Drawn, account.Reports = account.Drawn.With(v), account.Reports+1
	account.From, account.Until = v.Start(window), v.End(window)
	s.Ledger.Accounts = put(s.Ledger.Accounts, v.Name, account)
	s.Ledger.forgetOldCharges(s.now, s.Clock.Checked)
	s.Ledger.add(Charge{v.Name, later(s.now, s.Ledger.Latest), v.Cost()})
	return nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
