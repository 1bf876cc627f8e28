package producers

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/producers/internal/edgetest"
)

func TestAVersionOverTheCapIsRefusedAndAnOlderOneServes(t *testing.T) {
	w := newWorld(t, activity)
	modest := w.Manifest().Versions[0].Fingerprint
	greedy := activity
	greedy.Epsilon = 8.5
	w.Edit(w.now(), greedy)
	d := w.open()
	must(t, d.Refresh(t.Context()))
	w.report(d, "activity", Text("walking"))
	if w.flush(d); w.shapes()[0].Version != modest {
		t.Error("the device used the version over its cap")
	}
	w.advance(day)
	retired, err := w.Manifest().Retire(w.now(), modest)
	must(t, err)
	w.Publish(retired)
	must(t, d.Refresh(t.Context()))
	w.refuse(d, "activity", ErrOverCap)
}

func TestAnOlderManifestIsRefusedEvenWhenTheSavedOneIsLost(t *testing.T) {
	w := newWorld(t, activity, used)
	older := w.Signed()
	w.Edit(w.now(), activity)
	w.run(func(d *Device) { must(t, d.Refresh(t.Context())) })
	w.Serve(older)
	must(t, os.Remove(w.path("manifest")))
	d := w.open() // with the older one bundled, too
	receipt := w.report(d, "used", Bool(true))
	if err := d.Flush(t.Context()); !errors.Is(err, ErrNoManifest) || !strings.Contains(err.Error(), "has seen") {
		t.Fatalf("Flush gave %v", err)
	}
	w.expect(receipt, Held, nil)
	w.expectDays()
}

func TestAManifestOfAnotherSignerIsRefused(t *testing.T) {
	w := newWorld(t, activity)
	foreign := edgetest.New(t, noon.Add(time.Hour), activity).Signed()
	w.options.Manifest = foreign
	d := w.open()
	w.report(d, "activity", Text("walking"))
	for _, signed := range [][]byte{foreign, w.Signed()[:100], {}} {
		w.Serve(signed)
		if err := d.Flush(t.Context()); !errors.Is(err, config.ErrSignature) {
			t.Errorf("Flush gave %v", err)
		}
	}
	if problem := w.status(d).Problem; !errors.Is(problem, config.ErrSignature) {
		t.Errorf("the app is told %v", problem)
	}
	w.expectDays()
}

func TestAnExpiredManifestServesNoLonger(t *testing.T) {
	w := newWorld(t, activity)
	w.advance(config.ManifestLifetime)
	d := w.open()
	w.report(d, "activity", Text("walking"))
	if err := d.Flush(t.Context()); !errors.Is(err, ErrNoManifest) {
		t.Fatalf("Flush gave %v", err)
	}
	w.renew()
	w.flush(d)
	w.expectDays(30)
}

func TestACrowdMetricIsRefused(t *testing.T) {
	w := newWorld(t, config.Metric{Name: "words", Mechanism: config.MechanismCrowd, Epsilon: 1, Delta: 1e-6})
	w.refuse(w.open(), "words", ErrNotAllowed)
}

func TestAQueuedReportKeepsItsKeyThroughARotation(t *testing.T) {
	w := newWorld(t, activity)
	d := w.open()
	w.report(d, "activity", Text("walking"))

	w.advance(day)
	second, err := keystore.GenerateKey(2, config.XWing)
	must(t, err)
	m, err := w.Manifest().StageKey(w.now(), second.Public())
	must(t, err)
	m, err = m.OfferKey(w.now(), 2)
	must(t, err)
	w.Publish(m)
	must(t, d.Refresh(t.Context()))
	w.report(d, "activity", Text("walking"))
	w.flush(d)

	for i, key := range []*keystore.PrivateKey{w.Key, second} {
		if shape, _ := w.Open(w.Reports()[i], key); shape.Key != key.Public().ID {
			t.Errorf("report %d has key %d", i, shape.Key)
		}
	}
}
