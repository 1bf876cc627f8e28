package machine

import (
	"cmp"
	"slices"
	"time"

	"github.com/hushgram/hushgram/producers/internal/backoff"
)

var (
	retries = backoff.Policy{First: 2 * time.Second, Longest: time.Hour}
	// lingerPauses follow a wait in Close that timed out. They grow to days, so that they also spare an app that runs daily.
	lingerPauses = backoff.Policy{First: day / 2, Longest: 8 * day}
)

// No retry is planned further ahead than longestWait, so a longer wait means that the clock was set back.
const longestWait = 26 * time.Hour

func (s *step) backOff(r *Retry, cause error) {
	r.Failures++
	r.Next, r.Cause = s.now.Add(retries.DelayFrom(s.Rand, r.Failures, cause)), cause.Error()
}

func (s *step) reached(t time.Time) bool { return !t.After(s.now) || t.Sub(s.now) > longestWait }

func (s *step) fetchIsDue() bool {
	return s.Consent == On && (s.reached(s.Fetch.Next) || s.effects.Fetch.Needed && s.Fetch.Failures == 0)
}

func (s *step) sendIsNeeded() bool { return slices.ContainsFunc(s.Outbox, s.inTime) }

// plan works out whether to contact the edge, and when to take the next step.
func (s *step) plan() {
	s.effects.Wait = Heartbeat
	if s.Consent != On {
		return
	}
	wakeAt := func(t time.Time) {
		if t.After(s.now) {
			s.effects.Wait = min(s.effects.Wait, t.Sub(s.now))
		}
	}
	s.effects.Fetch.Due = s.fetchIsDue()
	wakeAt(s.Fetch.Next)
	if s.sendIsNeeded() {
		s.effects.Send = Task{Needed: true, Due: s.reached(s.Send.Next)}
		s.effects.FetchFirst = s.budgetRestsOnClock(0)
		wakeAt(s.Send.Next)
	}
	for _, p := range s.Pending {
		wakeAt(p.End)
		wakeAt(p.Due)
		// Observations are dated by the step before them, so steps must fall where a window may end.
		if p.Observed && p.Due.IsZero() {
			wakeAt(s.now.Truncate(Heartbeat).Add(Heartbeat))
		}
	}
	if slices.ContainsFunc(s.Pending, func(p Pending) bool { return !p.Observed }) {
		s.effects.Blocked = cmp.Or(s.effects.NotReady, s.effects.OverBudget)
	} else if len(s.Outbox) > 0 {
		s.effects.Blocked = s.effects.NotReady
	}
}

// Close means that the app is about to exit. It decides whether to wait for the edge first.
type Close struct{}

func (Close) apply(s *step) error {
	// A pause longer than any that is planned means that the clock was set back.
	paused := s.now.Before(s.Linger.Next) && s.Linger.Next.Sub(s.now) <= lingerPauses.Longest
	canSend := s.sendIsNeeded() && s.reached(s.Send.Next)
	canFetch := s.effects.Fetch.Needed && s.fetchIsDue() && len(s.Pending)+len(s.Outbox) > 0
	s.effects.Linger = s.app.MayLinger && !paused && (canSend || canFetch)
	return nil
}

// LingerTimedOut means that the edge did not answer while Close waited. Later runs skip the wait
// for a while, unless only a routine fetch of the manifest was left.
type LingerTimedOut struct{}

func (LingerTimedOut) apply(s *step) error {
	if s.sendIsNeeded() || s.effects.Fetch.Needed {
		s.Linger.Failures++
		s.Linger.Next = s.now.Add(lingerPauses.DelayFrom(s.Rand, s.Linger.Failures, nil))
	}
	return nil
}
