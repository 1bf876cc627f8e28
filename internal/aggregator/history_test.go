package aggregator

import (
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestTheLifetimeCapCountsVersionsThatTheManifestHasDropped(t *testing.T) {
	r := newRig(t)
	memoized := func(values ...string) []*config.Version {
		return []*config.Version{testbed.Must(config.Compile(config.Metric{Name: "edited", Values: values, Mechanism: "l-grr", Epsilon: 1, EpsilonInf: 2, Devices: 1000}))}
	}
	authority, first, caps := r.authority(), memoized("a", "b"), policy.Caps{Lifetime: 3}.WithDefaults()
	testbed.Must(authority.Publish(r.ctx, first))
	testbed.Must(authority.amend(r.ctx, func(m *config.Manifest, now time.Time) (*config.Manifest, error) {
		return m.Without(now, []config.Fingerprint{first[0].Fingerprint}, nil), nil
	}))
	testbed.Check(t, authority.CheckCaps(r.ctx, first, caps))
	if err := authority.CheckCaps(r.ctx, memoized("a", "c"), caps); err == nil || !strings.Contains(err.Error(), "have cost 2") {
		t.Errorf("a second set of answers gave %v", err)
	}
}
