package machine

import (
	"errors"
	"maps"
	"slices"
	"time"
)

// likelyWindows stand in for a metric's window until the manifest gives it. Observations are kept apart
// by the shortest, and combined within the longer ones only when there are too many.
var likelyWindows = []time.Duration{15 * time.Minute, time.Hour, 6 * time.Hour, day}

// Observation is what one metric observed over a short time, combined by its rule.
type Observation struct {
	Metric string
	Rule   Rule
	Value  Value
	// At is a reading of the device's clock.
	At time.Time
	// Ran means that At is the time of a step, so that it does not depend on any observation.
	Ran bool
}

// addObservations records that the app runs in the current window, and adds each observation to
// its own window. Only steps start a window's value: if an observation could, the report would reveal it.
func (s *step) addObservations() {
	s.assignWindows()
	at := func(o Observation) time.Time {
		if s.clockPutRight && within(2*Heartbeat, o.At, s.run.LastStep) {
			return s.now
		}
		return s.Clock.Corrected(o.At)
	}
	for _, o := range s.Observations {
		if o.Ran {
			s.noteRunning(o.Metric, o.Rule, at(o))
		}
	}
	for _, metric := range slices.Sorted(maps.Keys(s.app.Observed)) {
		s.noteRunning(metric, s.app.Observed[metric], s.now)
	}
	for _, o := range s.Observations {
		if p := s.observedIn(o.Metric, at(o), likelyWindows); p != nil {
			p.observe(o.Value.validUTF8(), at(o))
		}
	}
}

// observedIn finds a metric's pending value for the window at a time. Failing that, it finds the value
// without a window that shares the shortest of the given periods with that time.
func (s *step) observedIn(metric string, at time.Time, periods []time.Duration) *Pending {
	var windowless []*Pending
	for i := range s.Pending {
		switch p := &s.Pending[i]; {
		case !p.Observed || p.Metric != metric:
		case p.covers(at):
			return p
		case p.Due.IsZero():
			windowless = append(windowless, p)
		}
	}
	for _, period := range periods {
		for _, p := range slices.Backward(windowless) {
			if samePeriod(period, p.At, at) {
				return p
			}
		}
	}
	return nil
}

// combineWindowless makes room by combining the oldest two of a metric's observed values that have
// no window and share the shortest period. It reports whether there were two.
func (s *step) combineWindowless(metric string) bool {
	for _, period := range likelyWindows {
		var earlier *Pending
		for i := range s.Pending {
			switch p := &s.Pending[i]; {
			case !p.Observed || p.Metric != metric || !p.Due.IsZero():
			case earlier != nil && samePeriod(period, earlier.At, p.Last):
				earlier.absorb(*p)
				s.forgetPending(p.ID)
				return true
			default:
				earlier = p
			}
		}
	}
	return false
}

// noteRunning makes sure that a metric has a pending value for the window at a time.
func (s *step) noteRunning(metric string, rule Rule, at time.Time) {
	if p := s.observedIn(metric, at, likelyWindows[:1]); p != nil {
		p.extend(at)
		return
	}
	p := Pending{Metric: metric, Observed: true, Rule: rule, At: at, Last: at}
	switch err := s.schedule(&p); {
	case err == nil, errors.Is(err, errWait):
		p.ID = s.newID()
		s.addPending(p)
	case errors.Is(err, ErrAlreadyReported), errors.Is(err, ErrTooLate): // Another process has dealt with this window.
	default:
		s.refuseOnce(p, err)
	}
}

// refuseOnce records the refusal of an observed metric, unless it repeats the metric's last entry
// in the history. Otherwise every step would add one.
func (s *step) refuseOnce(p Pending, cause error) {
	reason, _ := splitError(cause)
	for _, entry := range slices.Backward(s.History) {
		if entry.Metric == p.Metric {
			if entry.Reason == reason {
				return
			}
			break
		}
	}
	p.ID = s.newID()
	s.finish(p.Entry(), Refused, cause)
}
