package producers

import (
	"bytes"
	"encoding/base64"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
)

var frames = config.Metric{Name: "frames", Mechanism: config.MechanismCrowd, Epsilon: 2, Delta: 1e-6}

func pinned(metrics ...string) Crowds {
	return Crowds{Metrics: metrics, FirstShuffler: keystore.GenerateShuffler().Public().String(), SecondShuffler: keystore.GenerateShuffler().Public().String()}
}

func TestAnAppAllowsCrowdsByNameAndKeepsTheirBlinding(t *testing.T) {
	label, allowedLabel := named(frames, "label"), named(frames, "allowed-label")
	label.PublicLabel, allowedLabel.PublicLabel = true, true
	w := newWorld(t, frames, named(frames, "other"), label, allowedLabel)
	w.options.Crowds = pinned("frames", "label")
	w.options.Crowds.PublicLabels = []string{"allowed-label"}
	w.run(func(d *Device) {
		w.refuse(d, "other", ErrNotAllowed)
		w.refuse(d, "label", ErrNotAllowed)
		w.report(d, "frames", Text("a"))
		w.report(d, "allowed-label", Text("a"))
		w.refuse(d, "frames", ErrAlreadyReported)
	})
	if sent := len(w.Reports()); sent != 2 {
		t.Errorf("sent %d reports", sent)
	}
}

// At this δ a tiny ε would pass the other caps, and a third of all unique values would be opened.
func TestAManifestCannotRaiseDeltaPastTheCap(t *testing.T) {
	metric := frames
	metric.Epsilon, metric.Delta, metric.MinCrowd = 0.01, 0.4, 1
	w := newWorld(t, metric)
	w.options.Crowds = pinned("frames")
	w.run(func(d *Device) { w.refuse(d, "frames", ErrOverCap) })
	w.options.Caps.Delta = 0.4
	w.run(func(d *Device) { w.report(d, "frames", Text("a")) })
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

func TestEveryFragmentIsSentAndCharged(t *testing.T) {
	metric := frames
	metric.Separator, metric.Fragments = ",", 3
	w := newWorld(t, metric, named(metric, "empty"), named(metric, "third"))
	w.options.Crowds, w.options.Caps.Daily = pinned("frames", "empty", "third"), 35
	d := w.open()
	receipt := w.report(d, "frames", Text("secret-frame,b"))
	w.report(d, "empty", Value{})
	w.refuse(d, "third", ErrOverBudget)
	if stored := w.stateFile(); bytes.Contains(stored, []byte("secret-frame")) || bytes.Contains(stored, []byte(base64.StdEncoding.EncodeToString([]byte("secret-frame")))) {
		t.Error("the state folder keeps the true value")
	}
	w.flush(d)
	w.expect(receipt, Acknowledged, nil)
	if reports := w.Reports(); len(reports) != 6 || len(reports[0]) != len(reports[5]) {
		t.Errorf("sent %d reports, or of two lengths", len(reports))
	}
}
