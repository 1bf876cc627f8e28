package producers

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

// The device has the default caps, runs twice a day at random times, and sometimes crashes. One run in
// twenty has a wrong clock, the edge is down for one in twenty, and a dictionary is edited monthly.
// The test judges only what reaches the edge, by the true time.
func TestAYearLeavesNoDeviceSilentAndNoCapExceeded(t *testing.T) {
	t.Parallel()
	const days = 365
	rng := rand.New(rand.NewPCG(2027, 3))
	hourly := named(used, "hourly")
	hourly.Window, hourly.Epsilon = time.Hour, 6
	metrics := []config.Metric{activity, used, hourly}
	for i := range metrics {
		metrics[i].Late = 7 * day
	}
	w := newWorld(t, metrics...)
	w.options.Observed = map[string]Rule{"used": Any}
	r := &runner{world: w}
	//nolint:usetesting // Thousands of syncs would only test the disk, so the folder is in memory where that is possible.
	if inMemory, err := os.MkdirTemp("/dev/shm", "hushgram-"); err == nil {
		t.Cleanup(func() { os.RemoveAll(inMemory) })
		w.options.Dir = inMemory
	}

	var arrivals []machine.Charge
	randomizedAt := map[string]time.Time{}
	reported, wanted := map[string]map[time.Time]bool{"activity": {}, "used": {}, "hourly": {}}, map[time.Time]bool{}
	misdated := map[time.Time]bool{}
	drawn := policy.Drawn{}
	for run := range 2 * (days + 3) {
		w.set(noon.Add(time.Duration(run+1)*day/2 + time.Duration(rng.Int64N(int64(day/2)))))
		if run%60 == 59 {
			metrics[0].Values = append(slices.Clone(metrics[0].Values), fmt.Sprint("new", run))
			w.Edit(w.now(), metrics...)
		} else if w.Manifest().NeedsRenewal(w.now()) {
			w.renew()
		}
		faults, clockError := run < 2*days, time.Duration(0)
		r.setEdge("up")
		switch fault := rng.IntN(20); {
		case faults && fault == 0:
			clockError = []time.Duration{19 * day, -19 * day, 11 * time.Hour, 3 * day, 72 * 365 * day, -57 * 365 * day}[rng.IntN(6)]
		case faults && fault == 1:
			r.setEdge("down")
		}
		w.clockError.Store(int64(clockError))
		if today := w.now().Truncate(day); faults {
			wanted[today], misdated[today] = true, misdated[today] || clockError != 0
		}

		d := w.open()
		d.Observe("used", Bool(true))
		for _, metric := range []string{"hourly", "activity"} {
			if _, err := d.Report(metric, Text("walking")); err != nil && !errors.Is(err, ErrAlreadyReported) {
				t.Fatalf("run %d: %v", run, err)
			}
		}
		_ = d.Flush(t.Context()) // It fails while the edge is down or values wait for budget.
		w.noteOutbox(d, randomizedAt)
		if rng.IntN(10) == 0 {
			crash(d)
		}
		must(t, d.Close())

		for _, sealed := range w.Reports()[len(arrivals):] {
			shape, _ := w.Open(sealed, w.Key)
			v, start := shape.Metric, shape.Metric.Start(shape.Window)
			if reported[v.Name][start] && start.Before(w.now()) {
				t.Fatalf("run %d reported %s twice for %v", run, v.Name, start)
			}
			reported[v.Name][start] = !start.After(w.now().Add(time.Hour)) // The edge counts no earlier report.
			arrivals = append(arrivals, machine.Charge{Metric: v.Name, At: cmp.Or(randomizedAt[string(sealed)], w.now()), Epsilon: v.Cost()})
			if v.Name == "activity" {
				drawn = drawn.With(v)
			}
		}
	}
	for _, last := range arrivals {
		spent := 0.0
		for _, other := range arrivals {
			if age := last.At.Sub(other.At); age >= 0 && age < day {
				spent += other.Epsilon
			}
		}
		if spent > DefaultDailyCap {
			t.Errorf("the 24 hours up to %v spent %g", last.At, spent)
		}
	}
	// Only a day with a wrong clock may lack a report.
	for _, metric := range []string{"activity", "used"} {
		var missed []string
		for start := range wanted {
			if !reported[metric][start] && !misdated[start] {
				missed = append(missed, start.Format(time.DateOnly))
			}
		}
		if len(missed) > 0 {
			t.Errorf("%s has no report for %v", metric, missed)
		}
	}
	if len(reported["hourly"]) < days/2 || len(drawn) != 13 || drawn.Total() > DefaultLifetimeCap {
		t.Errorf("the hourly metric has %d reports, and the memoized answers are %v", len(reported["hourly"]), drawn)
	}
}

// noteOutbox records the true time for each report that is new in the outbox.
func (w *world) noteOutbox(d *Device, randomizedAt map[string]time.Time) {
	s, err := d.folder.Read()
	must(w.t, err)
	for _, entry := range s.Outbox {
		randomizedAt[string(entry.Sealed)] = cmp.Or(randomizedAt[string(entry.Sealed)], w.now())
	}
}

func TestADeviceOverItsCapPicksEachMetricEquallyOftenWhateverItsValue(t *testing.T) {
	const devices = 900
	names := []string{"a", "b", "c"}
	w := newWorld(t, named(used, "a"), named(used, "b"), named(used, "c"))
	w.options.Caps.Daily, w.options.Observed = 2, map[string]Rule{"a": Any, "b": Any, "c": Any}
	app, picked := w.open().app, map[string]float64{}
	for range devices {
		state := new(machine.State)
		for _, now := range []time.Time{noon, noon.Add(day)} {
			in := machine.Input{Reading: now, Consent: machine.On, Manifest: w.Manifest(), Rand: privacy.NewRand()}
			in.Observations = []machine.Observation{{Metric: "a", At: now, Value: Bool(true).raw}}
			_, err := machine.Step(app, &machine.Run{Awake: now, LastStep: now}, state, in)
			must(t, err)
		}
		picked[state.Outbox[0].Metric]++
	}
	for _, name := range names { // Six standard deviations fail by chance less than once in 1e8 runs.
		if math.Abs(picked[name]-devices/3) > 6*math.Sqrt(devices*2.0/9) {
			t.Errorf("the picks are %v", picked)
		}
	}
}
