package producers

import (
	"sync"
	"time"

	"github.com/hushgram/hushgram/producers/internal/machine"
	"github.com/hushgram/hushgram/producers/internal/store"
)

// Rule says how the values that a metric observes in one window combine. The latest dimensions are kept.
type Rule = machine.Rule

// These are the rules for [Options.Observed].
const (
	Latest = machine.Latest // Latest keeps the last value.
	Any    = machine.Any    // Any keeps true if any boolean was true, and every flag that was ever on.
	Sum    = machine.Sum    // Sum adds numbers. Observe 1 to count events.
	Max    = machine.Max    // Max keeps the greatest number.
)

// Observe records a value of a metric in [Options.Observed]. It writes only to memory that is
// mapped to a file, so it does not wait for the disk, and the value outlasts a crash of the app.
// [Device.Status] names any metric that was observed without being declared.
//
// An app that runs through the window's end sends the report after a random delay of up to one window or
// half the late period, whichever is shorter. One that starts or resumes later sends it at once.
//
// The device also stores its observations twice a minute. Those since then are lost only in a power cut, or in
// a crash if the value is over 1,900 bytes, the app has just resumed, or the system cannot map files.
func (d *Device) Observe(metric string, value Value) {
	if d == nil {
		return
	}
	if o := d.observers[metric]; o != nil {
		o.observe(&value.raw, d.clock())
		return
	}
	d.undeclaredMu.Lock()
	if len(d.undeclared) < maxObserved {
		d.undeclared[clip(metric, 100)] = true
	}
	d.undeclaredMu.Unlock()
}

// maxWaitingPeriods bounds the memory that one metric's observations take while the state cannot be written.
const maxWaitingPeriods = 120

// observer has what one metric has observed that is not in the state yet. It never wakes the
// background work, because an observation must not change when anything is written or sent.
type observer struct {
	metric string
	rule   Rule
	slot   int

	mu      sync.Mutex
	enabled bool
	// periods are oldest first. The last one takes observations until end, which is no later than the next
	// step or the end of a window. A further period begins only if that step is late, as after a suspension.
	periods []machine.Observation
	end     time.Time
	// page mirrors the period that began with the last step.
	page store.Page
}

func (o *observer) observe(value *machine.Value, now time.Time) {
	o.mu.Lock()
	if o.enabled {
		if !now.Before(o.end) {
			o.startLatePeriod(now)
		}
		current := &o.periods[len(o.periods)-1]
		machine.Combine(o.rule, &current.Value, value)
		if current.Ran {
			o.page.Write(&current.Value)
		}
	}
	o.mu.Unlock()
}

func (o *observer) startLatePeriod(now time.Time) {
	o.periods = append(o.periods, machine.Observation{Metric: o.metric, Rule: o.rule, At: limitTime(now)})
	o.periods = o.periods[max(0, len(o.periods)-maxWaitingPeriods):]
	o.end = now.Truncate(machine.Heartbeat).Add(machine.Heartbeat)
}

// restart begins the period that follows a step, and returns the earlier ones.
func (o *observer) restart(journal *store.Journal, generation uint64, now time.Time) (earlier []machine.Observation) {
	o.mu.Lock()
	defer o.mu.Unlock()
	earlier, o.periods = o.periods, []machine.Observation{{Metric: o.metric, Rule: o.rule, At: now, Ran: true}}
	o.enabled, o.end, o.page = true, now.Add(machine.Heartbeat), journal.Page(o.slot, generation)
	o.page.Start(generation, o.metric, o.rule, now)
	return earlier
}

// putBack returns the periods that a step took and could not store.
func (o *observer) putBack(earlier []machine.Observation) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.periods = append(earlier, o.periods...)
	o.periods = o.periods[max(0, len(o.periods)-maxWaitingPeriods):]
}

func (o *observer) endPeriodAt(end time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.end = end
}

// disable discards the observations, and ignores further ones.
func (o *observer) disable() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.enabled, o.periods, o.page = false, nil, nil
}

// startObserving makes a journal and enables the observers. Call it and the methods below with d.mu locked.
func (d *Device) startObserving() {
	if len(d.observers) > 0 {
		d.journal = d.folder.NewJournal(d.consent.word(), len(d.observers))
		d.takeObservations(d.now())
	}
}

// stopObserving disables the observers. It leaves the journal's file for a later run if keep is set.
func (d *Device) stopObserving(keep bool) {
	for _, o := range d.observers {
		o.disable()
	}
	switch {
	case d.journal == nil:
	case keep:
		d.journal.Close()
	default:
		d.journal.Remove()
	}
	d.journal = nil
}

// takeObservations starts the journal's next generation, and returns all that was observed before it.
func (d *Device) takeObservations(now time.Time) map[*observer][]machine.Observation {
	d.generation++
	taken := make(map[*observer][]machine.Observation, len(d.observers))
	for _, o := range d.observers {
		taken[o] = o.restart(d.journal, d.generation, now)
	}
	return taken
}
