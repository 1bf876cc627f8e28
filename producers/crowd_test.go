package producers

import (
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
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
