package machine

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
)

// These bound the pending values of one metric, and of all metrics together.
const maxPendingPerMetric, maxPending = 8, 2000

// errWait means that a value cannot be submitted yet and stays pending.
var errWait = errors.New("the value waits")

// Report submits a value now, or leaves it pending if there is no manifest for it.
type Report struct {
	Metric string
	Value  Value
}

func (e Report) apply(s *step) error {
	switch s.Consent {
	case Off:
		return Errorf(ErrNoConsent, "the user has not opted in, or DO_NOT_TRACK is set")
	case Local:
		s.effects.ID = s.keepLocally(e.Metric, Latest, e.Value)
		return nil
	}
	p := Pending{ID: s.LastID + 1, Metric: e.Metric, At: s.Now, Value: e.Value.validUTF8()}
	err := s.submit(&p)
	s.effects.ReportedUntil = s.Ledger.Accounts[e.Metric].Until
	if errors.Is(err, errWait) {
		// The window's length is not known yet, so values less than a minute apart count as one window's.
		if slices.ContainsFunc(s.Pending, func(other Pending) bool { return other.Metric == e.Metric && within(time.Minute, other.At, s.Now) }) {
			return Errorf(ErrAlreadyReported, "an earlier value of %s is still waiting to be sent", e.Metric)
		}
		s.addPending(p)
	} else if err != nil {
		return err
	}
	s.LastID, s.effects.ID = max(s.LastID, p.ID), p.ID // A crowd's fragments may have used later ids.
	return nil
}

// Check asks whether a value fits its metric. It records nothing.
type Check Report

func (e Check) apply(s *step) error {
	if s.Consent != On {
		return ErrNoConsent
	}
	if s.manifest == nil {
		return s.effects.NotReady
	}
	_, observed := s.app.Observed[e.Metric]
	v, err := s.chooseVersion(e.Metric, observed)
	if err != nil {
		return err
	}
	x, err := e.Value.parse(v)
	if err == nil {
		_, err = v.Item(x)
	}
	return err
}

// keepLocally stores a value for the user to see. Each metric keeps one value, for one UTC day.
func (s *step) keepLocally(metric string, rule Rule, value Value) uint64 {
	for i := range s.Pending {
		if p := &s.Pending[i]; p.Metric == metric {
			if !p.At.Truncate(day).Equal(s.Now.Truncate(day)) {
				p.Value = Value{}
			}
			p.At, p.Rule = s.Now, rule
			Combine(rule, &p.Value, new(value.validUTF8()))
			return p.ID
		}
	}
	p := Pending{ID: s.newID(), Metric: metric, At: s.Now, Value: value.validUTF8()}
	s.addPending(p)
	return p.ID
}

// addObservations adds the observations to the window of the last step, and records that the app
// runs in the current window. It does the same whether or not anything was observed.
func (s *step) addObservations() {
	s.assignWindows()
	for _, metric := range slices.Sorted(maps.Keys(s.Observations)) {
		p := Pending{Metric: metric, Observed: true, Rule: s.app.Observed[metric]}
		p.At, p.Value = s.run.LastStep, s.Observations[metric].validUTF8()
		s.addObservation(p)
		p.At, p.Value = s.Now, Value{}
		s.addObservation(p)
	}
}

// assignWindows gives windows to the observations that were made without a manifest.
func (s *step) assignWindows() {
	for _, p := range slices.Clone(s.Pending) {
		if s.manifest != nil && p.Observed && p.Due.IsZero() {
			s.removePending(p.ID)
			s.addObservation(p)
		}
	}
}

// addObservation combines an observation with its window's pending value, or starts that value.
func (s *step) addObservation(p Pending) {
	same := func(other Pending) bool { return other.Observed && other.Metric == p.Metric }
	i := slices.IndexFunc(s.Pending, func(other Pending) bool { return same(other) && !p.At.Before(other.Start) && p.At.Before(other.End) })
	if i < 0 {
		v, err := s.versionFor(p)
		if err == nil {
			window := s.windowFor(v, p.At)
			p.Start, p.End = v.Start(window), v.End(window)
			if s.isReported(p.Metric, p.Start) && !s.Now.Before(p.End) {
				return // Another process has just reported this window.
			}
			// The limit leaves half of the late period for retries, and keeps the windows' reports in order.
			p.Due = p.End.Add(s.randomDelay(min(v.Window, v.Late/2)))
		} else if !errors.Is(err, errWait) {
			s.refuseOnce(p, err)
			return
		}
		i = slices.IndexFunc(s.Pending, func(other Pending) bool { return same(other) && other.Start.Equal(p.Start) && other.End.Equal(p.End) })
	}
	if i >= 0 {
		Combine(s.Pending[i].Rule, &s.Pending[i].Value, &p.Value)
		return
	}
	if p.ID == 0 {
		p.ID = s.newID()
	}
	s.addPending(p)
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
	if p.ID == 0 {
		p.ID = s.newID()
	}
	s.finish(p.Entry(), Refused, cause)
}

// addPending appends a value, and drops the oldest if there are then too many.
func (s *step) addPending(p Pending) {
	s.Pending = append(s.Pending, p)
	full := slices.DeleteFunc(slices.Clone(s.Pending), func(other Pending) bool { return other.Metric != p.Metric })
	if len(full) <= maxPendingPerMetric {
		if len(s.Pending) <= maxPending {
			return
		}
		full = s.Pending
	}
	s.finish(full[0].Entry(), Dropped, ErrOutboxFull)
	s.removePending(full[0].ID)
}

func (s *step) removePending(id uint64) {
	s.Pending = slices.DeleteFunc(s.Pending, func(p Pending) bool { return p.ID == id })
}

// versionFor returns the version to report a value under, a refusal, or errWait.
func (s *step) versionFor(p Pending) (*config.Version, error) {
	if s.manifest == nil {
		return nil, errWait
	}
	v, err := s.chooseVersion(p.Metric, p.Observed)
	if errors.Is(err, ErrUnknownMetric) && !s.manifestIsFresh(p.Observed) {
		s.effects.Fetch.Needed = true
		return nil, errWait
	}
	return v, err
}

// submitDue submits every pending value whose time has come.
func (s *step) submitDue() {
	if s.manifest == nil {
		return
	}
	s.expireReports()
	// The shuffle lets chance, and not the metric's name, decide which value is refused when the budget runs out.
	queue := slices.Clone(s.Pending)
	s.Rand.Shuffle(len(queue), func(i, j int) { queue[i], queue[j] = queue[j], queue[i] })
	slices.SortStableFunc(queue, func(a, b Pending) int { return a.happened().Compare(b.happened()) })
	for _, p := range queue {
		if p.Observed && !s.isDue(p) {
			continue
		}
		err := s.submit(&p)
		if errors.Is(err, errWait) {
			s.Pending[slices.IndexFunc(s.Pending, func(other Pending) bool { return other.ID == p.ID })] = p
			continue
		}
		s.removePending(p.ID)
		if errors.Is(err, ErrTooLate) {
			s.finish(p.Entry(), Dropped, err)
		} else if err != nil {
			s.finish(p.Entry(), Refused, err)
		}
	}
}

// isDue reports whether to submit an observed value. An app that started or woke after the window
// ended skips the random delay, because it may not run again before the window closes.
func (s *step) isDue(p Pending) bool {
	return !p.Due.IsZero() && (!s.Now.Before(p.Due) || !s.run.Awake.Before(p.End))
}

// happened returns a time in the window that the value belongs to.
func (p Pending) happened() time.Time { return cmp.Or(p.Start, p.At) }

// submit turns a value into a report in the outbox. Otherwise it returns a refusal or errWait.
func (s *step) submit(p *Pending) error {
	v, err := s.versionFor(*p)
	if err != nil {
		return err
	}
	window := s.windowFor(v, p.happened())
	if window != v.WindowAt(p.happened()) {
		window, err = s.replacementWindow(*p, v)
		if err != nil {
			return err
		}
	}
	err = s.chargeAndQueue(*p, v, window)
	// If the app seldom runs, two windows can fall due on one day. The second can wait for tomorrow's budget.
	tomorrow := s.Now.Truncate(day).Add(day)
	if errors.Is(err, ErrOverBudget) && p.Observed && v.Window >= day && tomorrow.Add(time.Hour).Before(cutoff(v, window)) {
		if p.Due.Before(tomorrow) {
			p.Due = tomorrow.Add(s.randomDelay(time.Hour))
		}
		return errWait
	}
	return err
}

// cutoff is when a device stops making reports for a window, which leaves time to deliver them.
func cutoff(v *config.Version, window config.Window) time.Time {
	return v.End(window).Add(v.Late * 3 / 4)
}

// windowFor returns the window that contains at. If that is in the future or past its cutoff, it
// returns the current window, so that a value from a wrong clock or a rarely used app still counts.
func (s *step) windowFor(v *config.Version, at time.Time) config.Window {
	if own := v.WindowAt(at); !s.Now.Before(v.Start(own)) && s.Now.Before(cutoff(v, own)) {
		return own
	}
	return v.WindowAt(s.Now)
}
