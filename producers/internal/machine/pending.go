package machine

import (
	"errors"
	"slices"
	"time"
)

// These bound the pending values of one metric, and of all metrics together. A daily metric can
// have eight windows open under the default late period.
const maxPendingPerMetric, maxPending = 8, 2000

// Report submits a value now, or leaves it pending until there is a manifest, a right clock and budget for it.
type Report struct {
	Metric string
	Value  Value
}

func (e Report) apply(s *step) error {
	switch s.Consent {
	case Off:
		return Errorf(ErrNoConsent, "the user has not opted in, or DO_NOT_TRACK or CI is set")
	case Local:
		s.effects.ID = s.keepLocally(e.Metric, Latest, e.Value)
		return nil
	}
	p, err := s.record(e.Metric, e.Value)
	if err != nil {
		s.effects.ReportedFor = s.Ledger.Accounts[e.Metric].Until.Sub(s.now)
		return err
	}
	s.effects.ID = p.ID
	s.submitDue()
	return nil
}

// record adds a pending value that is due now.
func (s *step) record(metric string, value Value) (Pending, error) {
	p := Pending{Metric: metric, At: s.now, Last: s.now, Value: value.validUTF8()}
	err := s.schedule(&p)
	if err == nil || errors.Is(err, errWait) {
		err = s.checkNotWaiting(p)
	}
	if err == nil {
		p.ID = s.newID()
		s.addPending(p)
	}
	return p, err
}

// checkNotWaiting refuses a second value for one window. Without a window, values less than a minute apart count as one window's.
func (s *step) checkNotWaiting(p Pending) error {
	if slices.ContainsFunc(s.Pending, func(other Pending) bool {
		return other.Metric == p.Metric && (other.covers(p.At) || other.Due.IsZero() && within(time.Minute, other.At, p.At))
	}) {
		return Errorf(ErrAlreadyReported, "an earlier value of %s is still waiting to be sent", p.Metric)
	}
	return nil
}

// Check asks whether a value fits its metric, and whether a report of it would have to wait for budget. It records nothing.
type Check Report

func (e Check) apply(s *step) error {
	if s.Consent != On {
		return ErrNoConsent
	}
	if errors.Is(s.effects.NotReady, ErrNoManifest) {
		return s.effects.NotReady
	}
	_, observed := s.app.Observed[e.Metric]
	v, err := s.chooseVersion(e.Metric, s.now, observed)
	if err != nil {
		return err
	}
	x, err := e.Value.parse(v, s.app.Observed[e.Metric])
	if err == nil {
		_, err = v.Item(x)
	}
	unreported := s.checkUnreported(e.Metric, v.Start(v.WindowAt(s.now))) == nil
	if err == nil && !observed && unreported && !s.fitsBudget(v.Cost()) {
		return s.overBudget(v)
	}
	return err
}

// keepLocally stores a value for the user to see. Each metric keeps one value, for one UTC day.
func (s *step) keepLocally(metric string, rule Rule, value Value) uint64 {
	for i := range s.Pending {
		if p := &s.Pending[i]; p.Metric == metric {
			if !samePeriod(day, p.At, s.now) {
				p.Value = Value{}
			}
			p.At, p.Last, p.Rule = s.now, s.now, rule
			Combine(rule, &p.Value, new(value.validUTF8()))
			return p.ID
		}
	}
	p := Pending{ID: s.newID(), Metric: metric, At: s.now, Last: s.now, Value: value.validUTF8()}
	s.addPending(p)
	return p.ID
}

func samePeriod(length time.Duration, a, b time.Time) bool {
	return a.Truncate(length).Equal(b.Truncate(length))
}

// schedule gives a value its window and the time to submit it. Otherwise it returns errWait, or why the value cannot be sent.
func (s *step) schedule(p *Pending) error {
	v, err := s.versionFor(*p)
	if err == nil {
		err = s.placeInWindow(p, v)
	}
	if err != nil {
		return err
	}
	if wider := p.widest(); p.covers(wider.At) && p.covers(wider.Last) {
		p.Value = wider.Value
	}
	p.Due, p.Wider = p.At, nil
	if p.Observed { // The limit leaves half of the late period for retries, and keeps the windows' reports in order.
		p.Due = p.End.Add(s.randomDelay(min(v.Window, v.Late/2)))
	}
	return nil
}

// assignWindows schedules the values that were recorded without a manifest or a right clock.
func (s *step) assignWindows() {
	for _, p := range slices.Clone(s.Pending) {
		if !p.Due.IsZero() {
			continue
		}
		err := s.schedule(&p)
		if errors.Is(err, errWait) {
			continue
		}
		if err != nil {
			s.giveUp(p, err)
		} else if kept := s.observedIn(p.Metric, p.At, nil); p.Observed && kept != nil && !kept.Due.IsZero() {
			kept.absorb(p)
			s.forgetPending(p.ID)
		} else {
			s.Pending[slices.IndexFunc(s.Pending, func(other Pending) bool { return other.ID == p.ID })] = p
		}
	}
}

// addPending appends a value, and if there are then too many, combines two or drops the oldest.
func (s *step) addPending(p Pending) {
	p.Doubted = s.clockIsBehind() || s.offsetIsUnchecked()
	p.Public = s.app.PublicDimensions
	s.Pending = append(s.Pending, p)
	full := slices.DeleteFunc(slices.Clone(s.Pending), func(other Pending) bool { return other.Metric != p.Metric })
	if len(full) <= maxPendingPerMetric {
		if len(s.Pending) <= maxPending {
			return
		}
		full = s.Pending
	}
	if !s.combineWindowless(p.Metric) {
		s.removePending(full[0], Dropped, ErrOutboxFull)
	}
}

// removePending moves a value that will not be sent to the history.
func (s *step) removePending(p Pending, outcome string, cause error) {
	s.finish(p.Entry(), outcome, cause)
	s.forgetPending(p.ID)
}

func (s *step) forgetPending(id uint64) {
	s.Pending = slices.DeleteFunc(s.Pending, func(p Pending) bool { return p.ID == id })
}
