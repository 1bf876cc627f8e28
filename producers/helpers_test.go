package producers

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/producers/internal/httpedge"
)

const day = 24 * time.Hour

var (
	must = httpedge.Must
	noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

	activity = config.Metric{Name: "activity", Values: []string{"walking", "running", "sleeping"}, Epsilon: 2}
	used     = config.Metric{Name: "used", Type: config.TypeBoolean, Epsilon: 2}
)

// world is an edge, a state folder and a clock that the test sets. Its devices have no background
// work, so nothing happens between the test's own calls.
type world struct {
	*httpedge.Edge
	t       *testing.T
	options Options
	// nanos is the true time, and clockError is how far ahead of it the devices' clock is.
	nanos, clockError atomic.Int64
}

func optionsFor(t testing.TB, edge *httpedge.Edge) Options {
	return Options{
		Dir:     filepath.Join(t.TempDir(), "telemetry"),
		Edge:    Edge{URL: edge.URL, Token: httpedge.Token},
		Signer:  edge.Signer.Public().String(),
		Consent: On,
	}
}

func newWorld(t *testing.T, metrics ...config.Metric) *world {
	w := &world{Edge: httpedge.New(t, noon, metrics...), t: t}
	w.options = optionsFor(t, w.Edge)
	w.options.Manifest, w.options.Linger = w.Signed(), -1
	w.set(noon)
	w.SetClock(w.now)
	return w
}

func (w *world) now() time.Time          { return time.Unix(0, w.nanos.Load()).UTC() }
func (w *world) set(now time.Time)       { w.nanos.Store(now.UnixNano()) }
func (w *world) advance(d time.Duration) { w.nanos.Add(int64(d)) }

func (w *world) deviceClock() time.Time { return w.now().Add(time.Duration(w.clockError.Load())) }

// crash ends a device as the death of its process would, without a last step.
func crash(d *Device) {
	d.closing.Do(func() {
		d.stop()
		d.stopObserving(true)
	})
}

// stored returns the content of all the files in the state folder but the manifest.
func (w *world) stored() (all []byte) {
	entries, _ := os.ReadDir(w.options.Dir)
	for _, entry := range entries {
		if data, err := os.ReadFile(w.path(entry.Name())); err == nil && entry.Name() != "manifest" {
			all = append(all, data...)
		}
	}
	return all
}

func (w *world) open() *Device {
	w.t.Helper()
	d, err := open(w.options, w.deviceClock)
	must(w.t, err)
	w.t.Cleanup(func() { d.Close() })
	return d
}

// run is one run of a short-lived program.
func (w *world) run(work func(*Device)) {
	w.t.Helper()
	d := w.open()
	work(d)
	w.flush(d)
	must(w.t, d.Close())
}

func (w *world) flush(d *Device) {
	w.t.Helper()
	must(w.t, d.Flush(w.t.Context()))
}

func (w *world) report(d *Device, metric string, value Value) Receipt {
	w.t.Helper()
	receipt, err := d.Report(metric, value)
	must(w.t, err)
	return receipt
}

func (w *world) refuse(d *Device, metric string, want error) {
	w.t.Helper()
	if _, err := d.Report(metric, Value{}); !errors.Is(err, want) {
		w.t.Fatalf("reporting %s gave %v, want %v", metric, err, want)
	}
}

func (w *world) expect(receipt Receipt, outcome Outcome, cause error) {
	w.t.Helper()
	record, err := receipt.Record()
	if err != nil || record.Outcome != outcome || cause != nil && !errors.Is(record.Cause, cause) {
		w.t.Fatalf("the record is %+v (%v), want %s (%v)", record, err, outcome, cause)
	}
}

func (w *world) status(d *Device) Status {
	w.t.Helper()
	status, err := d.Status()
	must(w.t, err)
	return status
}

func (w *world) renew() { w.Publish(w.Manifest().Renew(w.now())) }

func (w *world) shapes() (shapes []*report.Shape) {
	for _, sealed := range w.Reports() {
		shape, _ := w.Open(sealed, w.Key)
		shapes = append(shapes, shape)
	}
	return shapes
}

// expectDays checks the windows of the reports that arrived, in days after noon's.
func (w *world) expectDays(want ...int) {
	w.t.Helper()
	var got []int
	for _, shape := range w.shapes() {
		got = append(got, int(shape.Metric.Start(shape.Window).Sub(noon.Truncate(day))/day))
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("reports arrived for days %v, want %v", got, want)
	}
}

// exact gives a metric so little noise (2e-9 for each wrong cell) that tests can read its reports.
func (w *world) exact(metrics ...config.Metric) {
	for i := range metrics {
		metrics[i].Mechanism, metrics[i].Epsilon = "grr", 20
	}
	w.Edit(w.now(), metrics...)
	w.options.Manifest, w.options.Caps = w.Signed(), Caps{Report: 20, Daily: 1e6}
}

// cells reads the reports of exact metrics.
func (w *world) cells() (cells []int) {
	for _, sealed := range w.Reports() {
		shape, _ := w.Open(sealed, w.Key)
		cells = append(cells, slices.Index(w.Count(shape.Metric, [][]byte{sealed}), 1))
	}
	return cells
}

func (w *world) expectCells(want ...int) {
	w.t.Helper()
	if got := w.cells(); !slices.Equal(got, want) {
		w.t.Fatalf("the reports hold cells %v, want %v", got, want)
	}
}

func (w *world) path(name string) string { return filepath.Join(w.options.Dir, name) }

func (w *world) stateFile() []byte {
	w.t.Helper()
	data, err := os.ReadFile(w.path("state"))
	must(w.t, err)
	return data
}

func named(metric config.Metric, name string) config.Metric {
	metric.Name = name
	return metric
}
