package machine

import (
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
)

// exceeds compares with a tolerance for the rounding in a sum such as 0.1 + 0.2.
func exceeds(amount, limit float64) bool { return amount > limit*(1+1e-12) }

// SpentToday is the ε that counts against the daily cap. Setting the clock back does not reset it.
func (l Ledger) SpentToday(now time.Time) float64 {
	if now.Truncate(day).After(l.Latest.Truncate(day)) {
		return 0
	}
	return l.Today
}

// chooseVersion returns the newest offered version of a metric that the app allows.
func (s *step) chooseVersion(metric string, observed bool) (*config.Version, error) {
	offered := s.manifest.Offered(metric)
	if len(offered) == 0 {
		return nil, Errorf(ErrUnknownMetric, "the manifest offers no metric %s; check the name, or declare it at the collector", metric)
	}
	for _, listed := range offered {
		if s.checkVersion(listed.Version, observed) == nil {
			return listed.Version, nil
		}
	}
	return nil, s.checkVersion(offered[0].Version, observed)
}

// checkVersion refuses a version that the app does not allow. The answer must not depend on any value.
func (s *step) checkVersion(v *config.Version, observed bool) error {
	caps, account := s.app.Caps, s.Ledger.Accounts[v.Name]
	crowd, label := v.Crowd != nil, slices.Contains(s.app.PublicLabels, v.Name)
	cost, used := lifetimeCost(account, v), account.Reserved+account.Spent
	switch {
	case crowd && !label && !slices.Contains(s.app.Crowds, v.Name):
		return Errorf(ErrNotAllowed, "%s is a crowd metric, which adds no noise on the device, and this app has not allowed it", v.Name)
	case crowd && !label && v.Crowd.PublicLabel:
		return Errorf(ErrNotAllowed, "%s is declared a public label, whose value the edge can learn, and this app has not allowed that", v.Name)
	case crowd && v.Crowd.Blinded() && !s.app.SecondShuffler:
		return Errorf(ErrNotAllowed, "%s needs a second shuffler, and this app pins none", v.Name)
	case crowd && s.app.ObliviousHTTP:
		return Errorf(ErrNotAllowed, "%s is a crowd metric, which must go to an edge and not to the collector's gateway", v.Name)
	case !v.Longitudinal() && slices.Contains(s.app.Longitudinal, v.Name):
		return Errorf(ErrNotAllowed, "this app requires %s to be longitudinal, and the manifest gives it %s; declare it with epsilon_inf", v.Name, v.MechanismName())
	case exceeds(v.ReportCost(), caps.Report):
		return Errorf(ErrOverCap, "a report of %s costs ε = %g, and the cap for one report is %g; lower the metric's ε or raise the cap", v.Name, v.ReportCost(), caps.Report)
	case crowd && exceeds(v.Crowd.Delta, caps.Delta):
		return Errorf(ErrOverCap, "a report of %s has δ = %g, and the cap on δ is %g; lower the metric's δ or raise the cap", v.Name, v.Crowd.Delta, caps.Delta)
	case exceeds(v.Cost(), caps.Daily):
		return Errorf(ErrOverCap, "a report of %s costs ε = %g, and the daily cap is %g; lower the metric's ε or raise the cap", v.Name, v.Cost(), caps.Daily)
	case observed && v.Closed && v.Default == "" && v.Type != config.TypeBoolean:
		return Errorf(ErrNotAllowed, "%s is closed and has no default to send when nothing happened; give it one", v.Name)
	// Once a metric has been longitudinal, the lifetime cap also binds its versions without memoization.
	case cost > 0 && (v.Longitudinal() || account.Reserved > 0) && exceeds(used+cost, caps.Lifetime):
		return Errorf(ErrOverCap, "%s needs a lifetime ε of %g on top of %g, and the lifetime cap is %g; lower its ε∞ or raise the cap", v.Name, cost, used, caps.Lifetime)
	}
	return nil
}

// lifetimeCost is what one more report adds to a metric's lifetime ε. A longitudinal version pays
// for all its answers at first use, so that a changed value is never refused.
func lifetimeCost(account Account, v *config.Version) float64 {
	if !v.Longitudinal() {
		return v.Cost()
	}
	if _, reserved := account.Memos[v.MemoKey().String()]; reserved {
		return 0
	}
	return v.Mechanism.LifetimeEpsilon()
}

// isReported reports whether the metric already has a report for the window at start, or a later one.
func (s *step) isReported(metric string, start time.Time) bool {
	return start.Before(s.Ledger.Accounts[metric].Until)
}

// chargeAndQueue charges the budget for a value and puts its reports in the outbox, or does neither.
func (s *step) chargeAndQueue(p Pending, v *config.Version, window config.Window) error {
	account, today := s.Ledger.Accounts[v.Name], s.Ledger.SpentToday(s.Now)
	if s.isReported(v.Name, v.Start(window)) {
		return Errorf(ErrAlreadyReported, "this device gives one report of %s for each window; the next begins at %s", v.Name, FormatTime(account.Until))
	}
	if limit := s.app.Caps.Daily; exceeds(today+v.Cost(), limit) {
		return Errorf(ErrOverBudget, "a report of %s costs ε = %g, and %g of the daily %g is spent; wait for the next UTC day or raise the cap", v.Name, v.Cost(), today, limit)
	}
	cost := lifetimeCost(account, v)
	if err := s.queueReports(p, &account, v, window); err != nil {
		return err
	}
	if v.Longitudinal() {
		account.Reserved += cost
	} else {
		account.Spent += cost
	}
	account.Until, account.Reports = v.End(window), account.Reports+1
	s.Ledger.Accounts = put(s.Ledger.Accounts, v.Name, account)
	s.Ledger.Today = today + v.Cost()
	if s.Now.After(s.Ledger.Latest) {
		s.Ledger.Latest = s.Now
	}
	return nil
}
