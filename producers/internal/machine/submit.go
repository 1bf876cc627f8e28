package machine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
)

// submitDue turns the pending values whose time has come into reports, as far as the daily cap allows.
func (s *step) submitDue() {
	s.effects.OverBudget = nil
	if s.effects.NotReady != nil {
		return
	}
	s.dropReports(ErrTooLate, func(e *Entry) bool { return s.now.After(e.Deadline) })
	s.assignWindows()
	for due := s.dueValues(); len(due) > 0; {
		i := s.pickNext(due)
		p, v := due[i].Pending, due[i].version
		if !s.fitsBudget(v.Cost()) {
			// The metric stays next, or cheaper ones would take each bit of budget as it came free.
			s.NextMetric, s.effects.OverBudget = p.Metric, s.overBudget(v)
			return
		}
		if s.budgetRestsOnClock(v.Cost()) && s.Fetch.Failures == 0 {
			s.effects.Fetch.Needed = true // The answer has the edge's time. If the fetch fails, the clock is believed.
			return
		}
		err := s.checkUnreported(p.Metric, p.Start)
		if err == nil {
			err = s.chargeAndQueue(p, v, v.WindowAt(p.At))
		}
		if err != nil {
			s.removePending(p, Refused, err)
		} else {
			s.forgetPending(p.ID)
		}
		s.NextMetric, due = "", slices.Delete(due, i, i+1)
	}
	s.NextMetric = ""
}

func (s *step) overBudget(v *config.Version) error {
	return Errorf(ErrOverBudget, "a report of %s costs ε = %g, and the last 24 hours have spent %g of the daily %g; wait, or raise the cap",
		v.Name, v.Cost(), s.Ledger.SpentInDay(s.now), s.app.Caps.Daily)
}

type dueValue struct {
	Pending
	version *config.Version
}

// dueValues returns the values to submit, oldest first. It removes those that can no longer be sent.
func (s *step) dueValues() (due []dueValue) {
	for _, p := range slices.Clone(s.Pending) {
		// An app that started or woke after the window ended skips the random delay, because it may not run again in time.
		if p.Due.IsZero() || p.Observed && s.now.Before(p.Due) && s.Clock.Corrected(s.run.Awake).Before(p.End) {
			continue
		}
		v, err := s.versionFor(p)
		if err == nil {
			err = s.placeInWindow(&p, v) // An edit may have changed the window since the value was recorded.
		}
		if err == nil {
			due = append(due, dueValue{p, v})
		} else if !errors.Is(err, errWait) {
			s.giveUp(p, err)
		}
	}
	slices.SortStableFunc(due, func(a, b dueValue) int { return a.At.Compare(b.At) })
	return due
}

// pickNext picks the metric that has spent least in the last 24 hours, at random among equals, and
// returns the position of its oldest value. No value plays a part in the choice.
func (s *step) pickNext(due []dueValue) int {
	if i := slices.IndexFunc(due, func(d dueValue) bool { return d.Metric == s.NextMetric }); i >= 0 {
		return i
	}
	spent := map[string]float64{}
	for _, charge := range s.Ledger.Charges {
		if s.now.Sub(charge.At) < day {
			spent[charge.Metric] += charge.Epsilon
		}
	}
	var oldest []int
	seen := map[string]bool{}
	for i, d := range due {
		if !seen[d.Metric] {
			oldest, seen[d.Metric] = append(oldest, i), true
		}
	}
	s.Rand.Shuffle(len(oldest), func(i, j int) { oldest[i], oldest[j] = oldest[j], oldest[i] })
	return slices.MinFunc(oldest, func(i, j int) int { return cmp.Compare(spent[due[i].Metric], spent[due[j].Metric]) })
}

// placeInWindow gives a value the window in which it happened, or says why it cannot count there.
func (s *step) placeInWindow(p *Pending, v *config.Version) error {
	if p.At.After(s.now.Add(config.ClockSlack)) { // Either clock may be the wrong one, and the edge's next answer will tell.
		return errWait
	}
	window := v.WindowAt(p.At)
	p.Start, p.End = v.Start(window), v.End(window)
	switch {
	case !p.Last.Before(p.End):
		return Errorf(ErrTooLate, "the observations of %s span several of its windows, and cannot be told apart", p.Metric)
	case !s.now.Before(v.Deadline(window).Add(-min(v.Late/4, time.Minute))): // The margin leaves time to deliver the report.
		return ErrTooLate
	}
	return s.checkUnreported(p.Metric, p.Start)
}

// giveUp removes a value that cannot be sent. It is dropped if it came too late, and otherwise refused.
func (s *step) giveUp(p Pending, cause error) {
	if errors.Is(cause, ErrTooLate) {
		s.removePending(p, Dropped, cause)
	} else {
		s.removePending(p, Refused, cause)
	}
}
