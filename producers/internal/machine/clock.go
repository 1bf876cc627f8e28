package machine

import (
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
)

const (
	// The edge counts no report that comes more than earlyLimit before its window.
	earlyLimit = time.Hour
	// A clock this far past the planned fetch may have jumped, so the device tries the edge before it believes it.
	longAbsence = day
	// A clock that reads an earlier year has not been set since the machine started.
	firstPlausibleYear = 2020
)

// Clock is what the edge has said about the device's clock.
type Clock struct {
	// Offset is added to the device's clock. It is zero while that clock is within ClockSlack of the edge's.
	Offset time.Duration `json:"offset,omitempty"`
	// Checked is when the edge last answered.
	Checked time.Time `json:"checked,omitzero"`
}

// Corrected turns a reading of the device's clock into the time that the rules use.
func (c Clock) Corrected(reading time.Time) time.Time { return reading.Add(c.Offset) }

// readClock sets the step's time, and notices that the app was suspended or the clock was set.
func (s *step) readClock() {
	s.now = s.Clock.Corrected(s.Reading)
	jump := s.Reading.Sub(s.run.LastStep)
	steady := jump.Abs() < 2*Heartbeat
	s.clockPutRight = !steady && (s.run.WasBehind || isUnset(s.run.LastStep)) && !s.clockIsBehind() && !isUnset(s.Reading)
	if s.clockPutRight {
		s.redate(jump)
	}
	if !steady {
		s.run.Awake = s.Reading
	}
	if s.run.FirstID == 0 || !steady && !s.clockPutRight {
		s.run.FirstID = s.LastID + 1
	}
}

// clockIsBehind reports whether the time is before something that is known to have happened.
func (s *step) clockIsBehind() bool {
	latest := s.now.Add(config.ClockSlack)
	return isUnset(latest) || latest.Before(s.Ledger.Latest) || s.Manifest != nil && latest.Before(s.Manifest.Issued)
}

func isUnset(reading time.Time) bool { return reading.Year() < firstPlausibleYear }

func (s *step) offsetIsUnchecked() bool { return s.Clock.Offset != 0 && !s.run.ClockChecked }

// doubtClock says why the time cannot be trusted, if it cannot. Nothing is then randomized or dropped as late.
func (s *step) doubtClock() error {
	switch {
	case s.clockIsBehind():
		return Errorf(ErrClock, "it says %s, which is before the manifest or the last report; values wait until it is right", FormatTime(s.now))
	case s.offsetIsUnchecked():
		return Errorf(ErrClock, "it was wrong on an earlier run; values wait until the edge has given the time")
	case !s.Fetch.Next.IsZero() && s.now.Sub(s.Fetch.Next) > longAbsence:
		return Errorf(ErrClock, "it has moved on by days; values wait until the device has asked the edge for the time")
	}
	return nil
}

// checkClock takes in the time of an answer from the edge. A zero time means that this edge gives
// none, and the device's own clock is then all that there is.
func (s *step) checkClock(edgeTime time.Time) {
	offset := s.Clock.Offset
	switch {
	case edgeTime.IsZero() || within(config.ClockSlack, edgeTime, s.Reading):
		offset = 0
	case !within(config.ClockSlack, edgeTime, s.now):
		offset = edgeTime.Sub(s.Reading)
	}
	change := offset - s.Clock.Offset
	if change != 0 {
		// The edge's word must not age the charges, or it could refill the budget. A clock that was
		// never set cannot age them either, so there the edge is believed once in each run.
		if change > 0 && (!isUnset(s.Reading) || s.run.ClockChecked) {
			s.Ledger.postpone(change)
		}
		s.Clock.Offset, s.now = offset, s.Reading.Add(offset)
		s.redate(change)
		s.dropMisdatedReports(change)
	}
	if !edgeTime.IsZero() && s.Ledger.Latest.After(s.now.Add(config.ClockSlack)) {
		s.Ledger.pullBack(s.now)
		s.dropReportsFromTheFuture()
	}
	s.run.ClockChecked = true
	if !s.clockIsBehind() {
		s.Clock.Checked = s.now
		s.Ledger.forgetOldCharges(s.now, s.now)
		s.settleDates(offset != 0 && change == 0)
	}
}

// redate moves the values that this run recorded since the clock last jumped, because the same error applies to all of them.
func (s *step) redate(by time.Duration) {
	for i := range s.Pending {
		if p := &s.Pending[i]; s.isOfThisRun(p.ID) {
			p.At, p.Last, p.Doubted = p.At.Add(by), p.Last.Add(by), false
			p.Start, p.End, p.Due = time.Time{}, time.Time{}, time.Time{}
			if p.Wider != nil {
				p.Wider = &WiderValue{p.Wider.Value, p.Wider.At.Add(by), p.Wider.Last.Add(by)}
			}
		}
	}
}

func (s *step) isOfThisRun(id uint64) bool { return s.run.FirstID != 0 && id >= s.run.FirstID }

// dropMisdatedReports drops the reports of this run that the clock's error put in the wrong window.
func (s *step) dropMisdatedReports(by time.Duration) {
	s.dropReports(ErrClock, func(e *Entry) bool {
		at := e.At.Add(by)
		return s.isOfThisRun(e.ID) && (at.Before(e.Start) || !at.Before(e.End))
	})
}

// dropReportsFromTheFuture drops what was sealed while the clock ran ahead, if its window has not
// begun or if the budget that paid for it was not really free.
func (s *step) dropReportsFromTheFuture() {
	latest, overspent := s.now.Add(config.ClockSlack), !s.fitsBudget(0)
	s.dropReports(ErrClock, func(e *Entry) bool { return e.Charged.After(latest) && (overspent || e.Start.After(latest)) })
}

// settleDates drops the values whose true date cannot be known: those dated in the future, and those
// that an earlier run recorded under a doubted clock, unless the edge has confirmed that run's offset.
func (s *step) settleDates(offsetConfirmed bool) {
	for _, p := range slices.Clone(s.Pending) {
		if p.At.After(s.now.Add(config.ClockSlack)) || p.Doubted && !offsetConfirmed && !s.isOfThisRun(p.ID) {
			s.removePending(p, Dropped, ErrClock)
		}
	}
	for i := range s.Pending {
		s.Pending[i].Doubted = false
	}
}
