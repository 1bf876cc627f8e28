package machine

import (
	"cmp"
	"time"

	"github.com/hushgram/hushgram/config"
)

// Fetched is the result of asking the edge for the manifest: one whose signature is valid, or an error.
type Fetched struct {
	Signed   []byte
	Manifest *config.Manifest
	// EdgeTime is the time in the edge's answer, if it had one.
	EdgeTime time.Time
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
	// Even a failed attempt ends the doubt after a long absence, so that a device that is offline goes on sealing.
	s.Fetch.Next = s.now.Add(day/2 + s.randomDelay(day/2))
	s.checkManifest()
	err = cmp.Or(err, s.effects.NotReady)
	if err != nil {
		s.backOff(&s.Fetch, err)
	} else {
		s.Fetch = Retry{Next: s.Fetch.Next}
	}
	s.submitDue()
	return err
}

// acceptManifest switches to a fetched manifest, unless the device has seen a newer one.
func (s *step) acceptManifest(e *Fetched) error {
	m := e.Manifest
	if seen := s.Serials[s.app.Signer]; m.Serial < seen {
		return Errorf(ErrNoManifest, "the edge offers serial %d, and this device has seen %d; publish a newer one", m.Serial, seen)
	}
	s.Manifest, s.effects.Save = m, e
	s.checkClock(e.EdgeTime)
	s.Fetched, s.run.Fetched = s.now, true
	return nil
}

// checkManifest decides whether the manifest and the clock can be trusted in this step. If not, a fetch may mend either.
func (s *step) checkManifest() {
	switch m := s.Manifest; {
	case m == nil || m.Serial < s.Serials[s.app.Signer]:
		s.effects.NotReady = Errorf(ErrNoManifest, "none has been fetched from the edge yet")
	case !s.now.Before(m.Expires):
		s.Serials = put(s.Serials, s.app.Signer, m.Serial)
		s.effects.NotReady = Errorf(ErrNoManifest, "the newest expired at %s, and the clock says %s; check the clock and the collector", FormatTime(m.Expires), FormatTime(s.now))
	default:
		s.Serials = put(s.Serials, s.app.Signer, m.Serial)
		s.effects.NotReady = s.doubtClock()
	}
	s.effects.Fetch.Needed = s.effects.NotReady != nil
}

// manifestIsFresh reports whether the manifest is recent enough to conclude that a metric does not
// exist. For Report, which a person may be waiting on, it must also have been fetched in this run.
func (s *step) manifestIsFresh(observed bool) bool {
	return within(time.Hour, s.Fetched, s.now) && (observed || s.run.Fetched)
}
