package producers

import (
	"errors"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/producers/internal/httpedge"
)

func TestAManifestOfAnotherSignerIsRefused(t *testing.T) {
	w := newWorld(t, activity)
	foreign := httpedge.New(t, noon.Add(time.Hour), activity).Signed()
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
