package machine

import (
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
)

// errWait means that a value cannot be submitted yet and stays pending.
var errWait = errors.New("the value waits")

// versionFor returns the version to report a value under, a refusal, or errWait.
func (s *step) versionFor(p Pending) (*config.Version, error) {
	if errors.Is(s.effects.NotReady, ErrNoManifest) {
		return nil, errWait
	}
	v, err := s.chooseVersion(p.Metric, p.At, p.Observed)
	if errors.Is(err, ErrUnknownMetric) && !s.manifestIsFresh(p.Observed) {
		s.effects.Fetch.Needed = true
		return nil, errWait
	}
	if err == nil && (s.effects.NotReady != nil || p.Doubted) {
		s.effects.Fetch.Needed = true
		return nil, errWait
	}
	return v, err
}

// chooseVersion returns the newest offered version of a metric that the app allows, for a value from the given time.
func (s *step) chooseVersion(metric string, at time.Time, observed bool) (*config.Version, error) {
	offered := s.Manifest.OfferedAt(metric, at)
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
	crowd, label := v.Crowd != nil, slices.Contains(s.app.PublicLabels, v.Name)
	bounded := slices.Contains(s.app.Longitudinal, v.Name)
	switch review := s.Manifest.Reviews[v.Name]; {
	case review.Expired(s.now):
		return Errorf(ErrNotAllowed, "%s expired on %s; stop reporting it, or move its date at the collector", v.Name, review.Expires)
	case crowd && !label && !slices.Contains(s.app.Crowds, v.Name):
		return Errorf(ErrNotAllowed, "%s is a crowd metric, which adds no noise on the device, and this app has not allowed it", v.Name)
	case crowd && !label && v.Crowd.PublicLabel:
		return Errorf(ErrNotAllowed, "%s is declared a public label, whose value the edge can learn, and this app has not allowed that", v.Name)
	case crowd && v.Crowd.Blinded() && !s.app.SecondShuffler:
		return Errorf(ErrNotAllowed, "%s needs a second shuffler, and this app pins none", v.Name)
	case crowd && s.app.ObliviousHTTP:
		return Errorf(ErrNotAllowed, "%s is a crowd metric, which must go to an edge and not to the collector's gateway", v.Name)
	case bounded && !v.Longitudinal():
		return Errorf(ErrNotAllowed, "this app requires %s to be longitudinal, and the manifest gives it %s; declare it with epsilon_inf", v.Name, v.MechanismName())
	case observed && v.NeedsDefault():
		return Errorf(ErrNotAllowed, "%s has no catch-all and no default to send when nothing happened; give it a default", v.Name)
	}
	for _, d := range v.PublicDimensions() {
		if _, allowed := s.app.PublicDimensions[d.Name]; !allowed {
			return Errorf(ErrNotAllowed, "%s sends the dimension %s without noise, and this app has not allowed that", v.Name, d.Name)
		}
	}
	if err := s.app.Pin.Check(v); err != nil {
		return Errorf(ErrNotAllowed, "%v", err)
	}
	account := s.account(v.Name)
	other := account.Inherited
	if bounded { // The app promises a bound on all of this metric's reports, so earlier ones with fresh noise count too.
		other += account.Spent
	}
	if err := s.app.Caps.Check(v, account.Drawn, other); err != nil {
		return Errorf(ErrOverCap, "%v", err)
	}
	return nil
}
