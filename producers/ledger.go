package producers

import (
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/internal/state"
)

const day = 24 * time.Hour

// exceeds forgives the rounding in a sum such as 0.1 + 0.2.
func exceeds(amount, limit float64) bool { return amount > limit*(1+1e-12) }

// spentToday never starts afresh for a day that the ledger has already reached.
func spentToday(l state.Ledger, now time.Time) float64 {
	if now.Truncate(day).After(l.Latest.Truncate(day)) {
		return 0
	}
	return l.Today
}

// choose gives the newest offered version of a metric that the app's rules allow.
func (t *turn) choose(metric string, observed bool) (*config.Version, error) {
	offered := t.manifest.Offered(metric)
	if len(offered) == 0 {
		return nil, ErrUnknownMetric.because("the manifest offers no metric %s; check the name, or declare it at the collector", metric)
	}
	for _, listed := range offered {
		if t.allow(listed.Version, observed) == nil {
			return listed.Version, nil
		}
	}
	return nil, t.allow(offered[0].Version, observed)
}

// allow is the device's last word on a version. It must not look at any value.
func (t *turn) allow(v *config.Version, observed bool) error {
	caps, account := t.device.options.Caps, t.Ledger.Accounts[v.Name]
	if err := t.device.options.allowCrowd(v); err != nil {
		return err
	}
	switch {
	case !v.Longitudinal() && slices.Contains(t.device.options.Longitudinal, v.Name):
		return ErrNotAllowed.because("this app requires %s to be longitudinal, and the manifest gives it %s; declare it with epsilon_inf", v.Name, v.MechanismName())
	case exceeds(v.ReportCost(), caps.Report):
		return ErrOverCap.because("a report of %s costs ε = %g, and the cap for one report is %g; lower the metric's ε or raise the cap", v.Name, v.ReportCost(), caps.Report)
	case v.Crowd != nil && exceeds(v.Crowd.Delta, caps.Delta):
		return ErrOverCap.because("a report of %s has δ = %g, and the cap on δ is %g; lower the metric's δ or raise the cap", v.Name, v.Crowd.Delta, caps.Delta)
	case exceeds(v.Cost(), caps.Daily):
		return ErrOverCap.because("a report of %s costs ε = %g, and the daily cap is %g; lower the metric's ε or raise the cap", v.Name, v.Cost(), caps.Daily)
	case observed && v.Closed && v.Default == "" && v.Type != config.TypeBoolean:
		return ErrNotAllowed.because("%s is closed and has no default to send when nothing happened; give it one", v.Name)
	}
	// Once a metric has been longitudinal, a version without memoization cannot escape the cap.
	if cost := lifetimeCost(account, v); cost > 0 && (v.Longitudinal() || account.Reserved > 0) {
		if used := account.Reserved + account.Spent; exceeds(used+cost, caps.Lifetime) {
			return ErrOverCap.because("%s needs a lifetime ε of %g on top of %g, and the lifetime cap is %g; lower its ε∞ or raise the cap", v.Name, cost, used, caps.Lifetime)
		}
	}
	return nil
}

// lifetimeCost is what one more report adds to a metric's lifetime loss. A longitudinal version
// pays for all its answers at first use, so no later value can be refused.
func lifetimeCost(account state.Account, v *config.Version) float64 {
	if !v.Longitudinal() {
		return v.Cost()
	}
	if _, reserved := account.Memos[v.MemoKey().String()]; reserved {
		return 0
	}
	return v.Mechanism.LifetimeEpsilon()
}

func (t *turn) isCovered(metric string, start time.Time) bool {
	return start.Before(t.Ledger.Accounts[metric].Until)
}

func alreadyReported(metric string, until time.Time) error {
	return ErrAlreadyReported.because("this device gives one report of %s for each window; the next begins at %s", metric, stamp(until))
}

// seal charges for a value, randomizes it and puts the report in the outbox, or changes nothing.
func (t *turn) seal(h state.Held, v *config.Version, window config.Window) error {
	account, today := t.Ledger.Accounts[v.Name], spentToday(t.Ledger, t.now)
	if t.isCovered(v.Name, v.Start(window)) {
		return alreadyReported(v.Name, account.Until)
	}
	if limit := t.device.options.Caps.Daily; exceeds(today+v.Cost(), limit) {
		return ErrOverBudget.because("a report of %s costs ε = %g, and %g of the daily %g is spent; wait for the next UTC day or raise the cap", v.Name, v.Cost(), today, limit)
	}
	cost := lifetimeCost(account, v)
	entries, err := t.reportsOf(h, &account, v, window)
	if err != nil {
		return err
	}

	if v.Longitudinal() {
		account.Reserved += cost
	} else {
		account.Spent += cost
	}
	account.Until, account.Reports = v.End(window), account.Reports+1
	t.Ledger.Accounts = put(t.Ledger.Accounts, v.Name, account)
	t.Ledger.Today = today + v.Cost()
	if t.now.After(t.Ledger.Latest) {
		t.Ledger.Latest = t.now
	}
	for _, entry := range entries {
		t.enqueue(entry)
	}
	return nil
}

// reportsOf seals a value: as one report, or for a crowd as one for each fragment.
func (t *turn) reportsOf(h state.Held, account *state.Account, v *config.Version, window config.Window) ([]state.Entry, error) {
	if v.Crowd != nil {
		return t.sealCrowd(h, v, window)
	}
	shape, err := t.shape(v, window)
	if err != nil {
		return nil, err
	}
	entry := entryOf(h)
	if entry.Payload, err = t.randomize(account, v, restore(h.Value)); err != nil {
		return nil, err
	}
	if t.failed = wrap(&entry, shape); t.failed != nil {
		return nil, t.failed
	}
	if h.Observed { // never overdue: the app's next run brings a value of its own
		entry.Payload = nil
	}
	return []state.Entry{entry}, nil
}

func (t *turn) sealingKey(v *config.Version, window config.Window) (config.PublicKey, error) {
	key, offered := t.manifest.SealingKey(v.Start(window))
	if !offered {
		return key, ErrNoManifest.because("it offers no key for this window; check the collector's keys")
	}
	return key, nil
}

func (t *turn) shape(v *config.Version, window config.Window) (*report.Shape, error) {
	key, err := t.sealingKey(v, window)
	if err != nil {
		return nil, err
	}
	return report.NewShape(v, window, key)
}

// wrap seals an entry's payload for the shape's window.
func wrap(entry *state.Entry, shape *report.Shape) (err error) {
	date(entry, shape.Metric, shape.Window)
	entry.Sealed, err = shape.Seal(entry.Payload)
	return err
}

func date(entry *state.Entry, v *config.Version, window config.Window) {
	entry.Version, entry.Epsilon = v.Fingerprint.String(), v.ReportCost()
	entry.Start, entry.End, entry.Deadline = v.Start(window), v.End(window), v.Deadline(window)
}

// randomize gives a payload for every value, since a device that kept silent about some values
// would tell the edge that it held one of them.
func (t *turn) randomize(account *state.Account, v *config.Version, value Value) ([]byte, error) {
	rng := privacy.NewRand()
	x, misfit := value.in(v)
	item, unlisted := v.Item(x)
	if unlisted != nil {
		item = privacy.Item{Index: rng.IntN(v.Cells())}
	}
	if misfit != nil || unlisted != nil {
		t.Replaced++
	}
	if !v.Mechanism.Longitudinal() {
		return v.Mechanism.Randomize(rng, item, nil)
	}
	var memo privacy.Memo
	key := v.MemoKey().String()
	if stored, found := account.Memos[key]; found {
		if err := memo.UnmarshalBinary(stored); err != nil {
			return nil, ErrStorage.because("%v", err)
		}
	}
	payload, err := v.Mechanism.Randomize(rng, item, &memo)
	if err != nil {
		return nil, err
	}
	stored, err := memo.MarshalBinary()
	if err == nil {
		account.Memos = put(account.Memos, key, stored)
	}
	return payload, err
}
