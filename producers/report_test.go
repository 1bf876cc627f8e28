package producers

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
)

func TestAReceiptFollowsTheValueFromHeldToAcknowledged(t *testing.T) {
	fresh := activity
	fresh.Mechanism = "grr"
	w := newWorld(t, fresh)
	w.options.Manifest = nil
	d := w.open()
	receipt := w.report(d, "activity", Text("walking"))
	w.expect(receipt, Held, ErrNoManifest)
	w.refuse(d, "activity", ErrAlreadyReported)
	must(t, d.Refresh(t.Context()))
	w.expect(receipt, Queued, nil)
	if bytes.Contains(w.stateFile(), []byte("walking")) {
		t.Error("the true value is still on the disk")
	}
	w.flush(d)
	w.expect(receipt, Acknowledged, nil)
	w.expectDays(0)
	const want = `Telemetry is on. Privacy spent in the last 24 hours: ε = 2 of 16.

METRIC    REPORTS  TOTAL ε
activity  1        2
Totals are for a value that never changes. Changes can reveal more.

RECORDED                 METRIC    ε  OUTCOME
2027-03-01 12:00:00 UTC  activity  2  acknowledged
`
	if got := w.status(d).String(); got != want {
		t.Errorf("the status is\n%s", got)
	}
}

func TestEveryValueSendsOneReportOfOneLength(t *testing.T) {
	closed := named(activity, "closed")
	closed.Closed = true
	metrics := []config.Metric{
		activity, closed, used,
		{Name: "text", Type: config.TypeString, MaxBytes: 200, Epsilon: 2},
		{Name: "number", Buckets: &config.Buckets{Max: 10, Count: 5}, Closed: true, Epsilon: 2},
		{Name: "set", Type: config.TypeSet, Values: []string{"a", "b"}, Epsilon: 2},
	}
	values := []Value{
		Text("a"), Text(strings.Repeat("x", 200)), Text(strings.Repeat("é\xff", 1<<20)), {}, Number(math.NaN()),
		Bool(true).By("", "").By("a", "\x00").By("b", "").By("c", "").By("d", ""), Flags(), Written(";=;,,"),
	}
	w := newWorld(t, metrics...)
	d := w.open()
	var first []int
	for i, value := range values {
		for _, metric := range metrics {
			w.report(d, metric.Name, value)
		}
		w.flush(d)
		var lengths []int
		for _, sealed := range w.Reports()[i*len(metrics):] {
			lengths = append(lengths, len(sealed))
		}
		slices.Sort(lengths) // Values that wait together are sent in a random order.
		if i == 0 {
			first = lengths
		}
		if len(lengths) != len(metrics) || !slices.Equal(lengths, first) {
			t.Errorf("value %d sent lengths %v, and the first %v", i, lengths, first)
		}
		w.advance(day)
	}
	w.shapes() // This checks that every report opens.
	if w.status(d).Replaced == 0 {
		t.Error("the app cannot see that values were replaced")
	}
	if d.Check("closed", Text("walking")) != nil || d.Check("closed", Text("flying")) == nil || d.Check("number", Written("many")) == nil || d.Check("number", Bool(true)) == nil {
		t.Error("Check does not tell the values that fit from those that do not")
	}
}

func TestANilDeviceDoesNothing(t *testing.T) {
	d, err := Open(Options{})
	if err == nil {
		t.Fatal("empty options were accepted")
	}
	d.Observe("used", Bool(true))
	receipt, reported := d.Report("used", Bool(true))
	_, recorded := receipt.Record()
	for _, err := range []error{reported, recorded, d.Flush(t.Context()), d.Refresh(t.Context()), d.SetConsent(On), d.Check("used", Value{})} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
	if d.Consent() != Off || d.Close() != nil {
		t.Error("a nil device has consent, or fails to close")
	}
}

func TestTheSignerMayKeepTheWhitespaceOfItsFile(t *testing.T) {
	w := newWorld(t, activity)
	w.options.Signer = " " + w.options.Signer + "\r\n"
	w.run(func(d *Device) { w.report(d, "activity", Text("walking")) })
	w.expectDays(0)
}

func TestBadOptionsAreNamed(t *testing.T) {
	w := newWorld(t)
	for want, spoil := range map[string]func(*Options){
		"Options.Dir":          func(o *Options) { o.Dir = "" },
		"Options.Signer":       func(o *Options) { o.Signer = "secret" },
		"Options.Caps":         func(o *Options) { o.Caps.Daily = math.NaN() },
		"Options.Pin":          func(o *Options) { o.Pin = []byte{} },
		"Options.Outbox":       func(o *Options) { o.Outbox = -1 },
		"Options.Observed":     func(o *Options) { o.Observed = map[string]Rule{"a b": Any} },
		"Options.Longitudinal": func(o *Options) { o.Longitudinal = []string{"a b"} },
		"unknown rule":         func(o *Options) { o.Observed = map[string]Rule{"a": 9} },
		"URL":                  func(o *Options) { o.Edge.URL = "" },
		"off, local or on":     func(o *Options) { o.Consent = "yes" },
	} {
		options := w.options
		spoil(&options)
		if _, err := Open(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
