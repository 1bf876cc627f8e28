package machine

import (
	"time"

	"github.com/hushgram/hushgram/config"
)

// Fetched is the result of asking the edge for the manifest: one whose signature is valid, or an error.
type Fetched struct {
	Signed   []byte
	Manifest *config.Manifest
	Err      error
}

func (e Fetched) apply(s *step) error {
	err := e.Err
	if s.Consent != On {
		return err
	}
	if err == nil {
		err = s.acceptManifest(&e)
	}
	if err != nil {
		s.backOff(&s.Fetch, err)
		return err
	}
	s.Fetch = Retry{Next: s.Now.Add(day/2 + s.randomDelay(day/2))}
	return nil
}

// acceptManifest switches to a fetched manifest, unless the device has seen a newer one.
func (s *step) acceptManifest(e *Fetched) error {
	m := e.Manifest
	if seen := s.Serials[s.app.Signer]; m.Serial < seen {
		return Errorf(ErrNoManifest, "the edge offers serial %d, and this device has seen %d; publish a newer one", m.Serial, seen)
	}
	s.Manifest, s.Fetched, s.effects.Save = m, s.Now, e
	s.checkManifest()
	s.assignWindows()
	s.submitDue()
	return s.checkExpiry(m)
}

// checkManifest decides whether the manifest and the clock can be trusted in this step.
func (s *step) checkManifest() {
	m := s.Manifest
	s.manifest = nil
	if m == nil || m.Serial < s.Serials[s.app.Signer] {
		s.effects.NotReady, s.effects.Fetch.Needed = Errorf(ErrNoManifest, "none has been fetched from the edge yet"), true
		return
	}
	s.Serials = put(s.Serials, s.app.Signer, m.Serial)
	s.effects.NotReady, s.effects.Fetch.Needed = s.checkExpiry(m), false
	switch latest := s.Now.Add(config.ClockSlack); {
	case s.effects.NotReady != nil:
		s.effects.Fetch.Needed = true
	case latest.Before(m.Issued), latest.Before(s.Ledger.Latest):
		s.effects.NotReady = Errorf(ErrClock, "it says %s, which is before the manifest or the last report; values wait until it is right", FormatTime(s.Now))
	default:
		s.manifest = m
	}
}

func (s *step) checkExpiry(m *config.Manifest) error {
	if s.Now.Before(m.Expires) {
		return nil
	}
	return Errorf(ErrNoManifest, "the newest expired at %s, and the clock says %s; check the clock and the collector", FormatTime(m.Expires), FormatTime(s.Now))
}

// manifestIsFresh reports whether the manifest is recent enough to conclude that a metric does not
// exist. For Report, which a person may be waiting on, it must also have been fetched in this run.
func (s *step) manifestIsFresh(observed bool) bool {
	return within(time.Hour, s.Fetched, s.Now) && (observed || !s.Fetched.Before(s.run.Opened) || s.Now.Before(s.run.Opened))
}
