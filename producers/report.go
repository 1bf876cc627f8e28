package producers

import (
	"errors"
	"sync"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

// Report randomizes a value, charges the budget, stores the sealed report and has it sent in the
// background. It waits for the disk but not for the network. The edge sees when that happens, so
// use [Device.Observe] for a metric whose timing is sensitive.
//
// The error is a refusal, whose [Reason] never depends on the value: a value that does not fit the
// metric is replaced (see [Device.Check]). Without a valid manifest or clock the value is held, and
// the Receipt says later what became of it.
func (d *Device) Report(metric string, value Value) (Receipt, error) {
	if d == nil {
		return Receipt{}, ErrClosed
	}
	if err := config.CheckName(metric); err != nil {
		return Receipt{}, machine.Errorf(ErrUnknownMetric, "%v", err)
	}
	if d.observers[metric] != nil {
		return Receipt{}, machine.Errorf(ErrNotAllowed, "%s is declared as observed, and a report now would reveal an event; call Observe", metric)
	}
	if err := d.cachedRefusal(metric); err != nil {
		return Receipt{}, err
	}
	effects, err := d.step(machine.Report{Metric: metric, Value: value.raw})

	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case err == nil:
		signal(d.wake)
		return Receipt{device: d, id: effects.ID}, nil
	case errors.Is(err, ErrAlreadyReported):
		d.refusals[metric] = refusal{err, d.run.LastStep, effects.ReportedUntil}
	case effects.Err == nil && errors.Is(err, ErrStorage):
		d.run.Unstored++
	}
	return Receipt{}, err
}

// refusal is a cached ErrAlreadyReported, so that repeated calls of Report in one window do not read the disk.
type refusal struct {
	err         error
	from, until time.Time
}

func (d *Device) cachedRefusal(metric string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	r, now := d.refusals[metric], d.now()
	if d.closed || d.consent.level() != On || now.Before(r.from) || !now.Before(r.until) {
		return nil
	}
	return r.err
}

// Check says whether a value would be counted as it is. It does not send or store the value.
// It is for tests and for input that a person typed: an app that reported only the values that pass
// would tell the edge something about them. Without a manifest, the error is [ErrNoManifest].
func (d *Device) Check(metric string, value Value) error {
	if d == nil {
		return ErrClosed
	}
	_, err := d.step(machine.Check{Metric: metric, Value: value.raw})
	return err
}

// Rule says how the values that a metric observes in one window combine. The latest dimensions are kept.
type Rule = machine.Rule

// These are the rules for [Options.Observed].
const (
	Latest = machine.Latest // Latest keeps the last value.
	Any    = machine.Any    // Any keeps true if any boolean was true, and every flag that was ever on.
	Sum    = machine.Sum    // Sum adds numbers. Observe 1 to count events.
	Max    = machine.Max    // Max keeps the greatest number.
)

// Observe records a value of a metric in [Options.Observed]. It writes only to memory, which is
// saved twice a minute and on Flush and Close. [Device.Status] names any metric that was observed
// without being declared.
func (d *Device) Observe(metric string, value Value) {
	if d == nil {
		return
	}
	if o := d.observers[metric]; o != nil {
		o.mu.Lock()
		if o.enabled {
			machine.Combine(o.rule, &o.value, &value.raw)
		}
		o.mu.Unlock()
		return
	}
	d.undeclaredMu.Lock()
	if len(d.undeclared) < maxObserved {
		d.undeclared[clip(metric, 100)] = true
	}
	d.undeclaredMu.Unlock()
}

// observer has what one metric has observed since the last step. It never reads the clock or wakes
// the background work, because an observation must not change when anything is sent.
type observer struct {
	rule    Rule
	mu      sync.Mutex
	enabled bool
	value   machine.Value
}

// take empties the observer and returns its value.
func (o *observer) take() (value machine.Value) {
	o.mu.Lock()
	defer o.mu.Unlock()
	value, o.value = o.value, machine.Value{}
	return value
}

// putBack undoes a take whose value could not be stored.
func (o *observer) putBack(value machine.Value) {
	o.mu.Lock()
	defer o.mu.Unlock()
	machine.Combine(o.rule, &value, &o.value)
	o.value = value
}
