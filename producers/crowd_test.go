package producers

import (
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
)

var frames = config.Metric{Name: "frames", Mechanism: config.MechanismCrowd, Epsilon: 2, Delta: 1e-6}

func pinned(metrics ...string) Crowds {
	return Crowds{Metrics: metrics, FirstShuffler: keystore.GenerateShuffler().Public().String(), SecondShuffler: keystore.GenerateShuffler().Public().String()}
}

func TestCrowdsNeedTwoDistinctPinnedKeys(t *testing.T) {
	w, keys := newWorld(t, frames), pinned("frames")
	for _, second := range []string{"", "shuffler:00", keys.FirstShuffler} {
		w.options.Crowds = Crowds{Metrics: keys.Metrics, FirstShuffler: keys.FirstShuffler, SecondShuffler: second}
		if _, err := open(w.options, w.now); err == nil {
			t.Errorf("opened with the second key %q", second)
		}
	}
}

func TestAnEditOrANewKeyWaitsUntilEveryDeviceKnowsOfIt(t *testing.T) {
	w, edited := newWorld(t, frames), frames
	w.options.Crowds = pinned("frames")
	edited.Description = "The top frame of a crash"
	w.Edit(noon, edited)
	key, err := keystore.GenerateKey(2, config.X25519)
	must(t, err)
	m, err := w.Manifest().StageKey(noon, key.Public())
	must(t, err)
	m, err = m.OfferKey(noon, 2)
	must(t, err)
	w.Publish(m)

	// Other devices may have the former manifest today and tomorrow.
	for i, use := range []int{0, 0, 1} {
		w.run(func(d *Device) {
			must(t, d.Refresh(t.Context()))
			w.report(d, "frames", Text("main"))
		})
		route, err := report.ParseRoute(w.Reports()[i])
		if err != nil || route.Version != m.Versions[use].Fingerprint || route.Key != m.Keys[use].ID {
			t.Errorf("the report of day %d has the route %+v (%v)", i, route, err)
		}
		w.advance(day)
	}
}
