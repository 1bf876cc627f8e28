package producers

import (
	"bytes"
	"math"
	"os"
	"testing"
	"time"

	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

func idle(*Device) {}

func TestIdleDevicesReportTooAtTimesThatShowNothing(t *testing.T) {
	t.Parallel()
	const devices = 1000
	w := newWorld(t)
	w.exact(used)
	w.options.Observed = map[string]Rule{"used": Any}
	midnight := noon.Add(12 * time.Hour)

	// The steps run on a state in memory, because a thousand folders would only test the disk.
	app := w.open().app
	var reports [][]byte
	var delays [2]float64
	for i := range devices {
		state, run, value, user := new(machine.State), machine.Run{}, Value{}, 0
		if i%10 == 0 {
			value, user = Bool(true), 1
		}
		stepAt := func(now time.Time, value Value) {
			in := machine.Input{Reading: now, Consent: machine.On, Manifest: w.Manifest(), Rand: privacy.NewRand()}
			in.Observations = []machine.Observation{{Metric: "used", At: now, Value: value.raw}}
			run.LastStep = now // The app is never suspended.
			_, err := machine.Step(app, &run, state, in)
			must(t, err)
		}
		stepAt(noon, value)
		due := state.Pending[0].Due
		delays[user] += float64(due.Sub(midnight)) / float64(day)
		stepAt(due.Add(-1), Value{})
		if len(state.Outbox) != 0 || due.Before(midnight) || !due.Before(midnight.Add(day)) {
			t.Fatalf("due at %v, with %d queued before that", due, len(state.Outbox))
		}
		stepAt(due, Value{})
		reports = append(reports, state.Outbox[0].Sealed)
	}
	// Two flips among 1,000 reports at ε = 20 have probability 2e-12.
	if got := w.Count(w.Manifest().Versions[0].Version, reports); got[0]+got[1] != devices || got[1] < 99 || got[1] > 101 {
		t.Errorf("unused and used are %v, want 900 and 100", got)
	}
	for user, n := range []float64{900, 100} {
		if mean := delays[user] / n; math.Abs(mean-0.5) > 6*math.Sqrt(1/(12*n)) { // This fails by chance with probability 4e-9.
			t.Errorf("group %d waits %v of a window on average", user, mean)
		}
	}
}

func TestOnlyStepsWriteAndEachDoesWhateverWasObserved(t *testing.T) {
	w := newWorld(t, used)
	w.options.Observed = map[string]Rule{"used": Any}
	d := w.open()
	w.flush(d)
	for _, observed := range []bool{false, true, false} {
		before := w.stateFile()
		if observed {
			d.Observe("used", Bool(true))
		}
		untouched := bytes.Equal(before, w.stateFile())
		_, err := d.step(nil)
		if err != nil || !untouched || bytes.Equal(before, w.stateFile()) {
			t.Errorf("with an observation: %v, the writes show it (%v)", observed, err)
		}
	}
}

func TestObserveOutlivesATruncatedJournal(t *testing.T) {
	w := newWorld(t)
	w.exact(used)
	w.options.Observed = map[string]Rule{"used": Any}
	d := w.open()
	if err := os.Truncate(w.path(d.journal.Name), 0); err != nil {
		t.Skip("this system does not let a mapped file be truncated:", err)
	}
	d.Observe("used", Bool(true))
	w.advance(day)
	w.flush(d)
	w.expectCells(1)
}

func TestAProgramThatRunsThroughMidnightKeepsItsRandomTime(t *testing.T) {
	w := newWorld(t, used)
	w.options.Observed = map[string]Rule{"used": Any}
	w.advance(12*time.Hour - machine.Heartbeat)
	d := w.open()
	w.flush(d)
	s, err := d.folder.Read()
	must(t, err)
	for range 4 {
		w.advance(machine.Heartbeat)
		if w.now().Before(s.Pending[0].Due) {
			w.flush(d)
		}
	}
	w.expectDays()
}

func TestObserveDoesNotAllocate(t *testing.T) {
	w := newWorld(t)
	w.options.Observed = map[string]Rule{"a": Latest, "b": Any, "c": Sum, "d": Any}
	d := w.open()
	d.Observe("d", Flags("wifi", "gps"))
	if n := testing.AllocsPerRun(100, func() {
		d.Observe("a", Text("walking").By("os", "linux"))
		d.Observe("b", Bool(true))
		d.Observe("c", Number(1))
		d.Observe("c", Written("2;os=linux"))
		d.Observe("d", Flags("gps"))
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
