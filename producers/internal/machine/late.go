package machine

import (
	"slices"

	"github.com/hushgram/hushgram/config"
)

// Flush means that the app has reported all that it has and wants it sent now.
type Flush struct{}

func (Flush) apply(s *step) error {
	s.moveLateValues()
	return nil
}

// replacementWindow picks a window for a value that missed its own. Where it can, it leaves the
// current window free for a fresh value.
func (s *step) replacementWindow(p Pending, v *config.Version) (config.Window, error) {
	superseded := slices.ContainsFunc(s.Pending, func(other Pending) bool {
		return other.Metric == p.Metric && other.happened().After(p.happened()) && !s.Now.Before(other.End)
	})
	current := v.WindowAt(s.Now)
	switch previous := current - 1; {
	case superseded || s.isReported(p.Metric, v.Start(current)):
		return 0, Errorf(ErrTooLate, "a later value of %s is sent in its place", p.Metric)
	case p.Observed && s.Now.Before(cutoff(v, previous)) && !s.isReported(p.Metric, v.Start(previous)):
		return previous, nil
	case !p.Observed && !s.mayMove:
		return 0, errWait
	}
	return current, nil
}

// moveLateValues moves the values given to Report that missed their window into the current one.
// It runs only after the app has had the chance to report a fresh value. An overdue report is
// already randomized and charged, so moving it costs no budget.
func (s *step) moveLateValues() {
	s.mayMove = true
	if s.manifest == nil {
		return
	}
	s.submitDue()
	s.expireReports()
	for _, entry := range s.Overdue {
		if err := s.moveReport(&entry); err != nil {
			s.finish(entry, Dropped, ErrTooLate)
		} else {
			s.enqueue(entry)
		}
	}
	s.Overdue = nil
}

// moveReport seals an overdue report's payload again, for the current window.
func (s *step) moveReport(entry *Entry) error {
	offered := s.manifest.Offered(entry.Metric)
	i := slices.IndexFunc(offered, func(v config.ListedVersion) bool { return v.Fingerprint.String() == entry.Version })
	if i < 0 {
		return ErrUnknownMetric
	}
	v, window := offered[i].Version, offered[i].WindowAt(s.Now)
	seal, err := s.sealer(v, window)
	if err != nil {
		return err
	}
	entry.setWindow(v, window)
	entry.Sealed, err = seal(entry.Payload)
	if err != nil {
		return err
	}
	account := s.Ledger.Accounts[entry.Metric]
	account.Until = entry.End
	s.Ledger.Accounts = put(s.Ledger.Accounts, entry.Metric, account)
	return nil
}
