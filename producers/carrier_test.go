package producers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
)

type published struct {
	topic  string
	report []byte
}

// useCarrier replaces the edge's URL with a carrier whose Publish returns *fault.
func (w *world) useCarrier(fault *error) *[]published {
	var calls []published
	w.options.Manifest, w.options.Edge = nil, Edge{Carrier: &Carrier{
		Manifest: func(context.Context) ([]byte, error) { return w.Signed(), nil },
		Publish: func(_ context.Context, topic string, report []byte) error {
			calls = append(calls, published{topic, report})
			return *fault
		},
	}}
	return &calls
}

func TestACarrierGetsTheSameBytesUntilItSucceeds(t *testing.T) {
	w, fault := newWorld(t, activity), errors.New("the broker is away")
	calls := w.useCarrier(&fault)
	d := w.open()
	receipt := w.report(d, "activity", Text("walking"))
	if err := d.Flush(t.Context()); !errors.Is(err, fault) {
		t.Fatalf("Flush gave %v, want the carrier's fault", err)
	}
	w.expect(receipt, Queued, nil)
	fault = nil
	w.flush(d)
	w.flush(d)
	w.expect(receipt, Acknowledged, nil)
	if len(*calls) != 2 || !bytes.Equal((*calls)[0].report, (*calls)[1].report) {
		t.Fatalf("the carrier got %v, want one report twice", *calls)
	}
	shape, _ := w.Open((*calls)[1].report, w.Key)
	if want := fmt.Sprintf("reports/%s/%d/1", shape.Metric.Fingerprint, shape.Window); (*calls)[1].topic != want {
		t.Errorf("the topic is %s, want %s", (*calls)[1].topic, want)
	}
}

func TestACarrierKeepsADeviceReportingPastItsFirstManifest(t *testing.T) {
	w := newWorld(t, config.Metric{Name: "hot", Type: config.TypeBoolean, Epsilon: 1, EpsilonInf: 2, Devices: 1000, Window: time.Hour})
	calls := w.useCarrier(new(error))
	const weeks = 6
	for range weeks {
		w.run(func(d *Device) { w.report(d, "hot", Bool(true)) })
		w.advance(7 * day)
		w.renew()
	}
	if len(*calls) != weeks {
		t.Errorf("the carrier got %d reports, want %d", len(*calls), weeks)
	}
}

func TestAnIncompleteCarrierOrOneBesideAURLIsRefused(t *testing.T) {
	w := newWorld(t, activity)
	w.useCarrier(new(error))
	for _, edge := range []Edge{{Carrier: &Carrier{}}, {Carrier: w.options.Edge.Carrier, URL: w.URL}} {
		w.options.Edge = edge
		if _, err := Open(w.options); err == nil {
			t.Errorf("%+v was accepted", edge)
		}
	}
}
