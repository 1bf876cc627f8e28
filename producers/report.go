package producers

import (
	"errors"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

// Report randomizes a value, charges the budget, stores the sealed report and has it sent in the
// background. It waits for the disk but not for the network. The edge sees when that happens, so
// use [Device.Observe] for a metric whose timing is sensitive.
//
// The error is a refusal, whose [Reason] never depends on the value: a value that does not fit the
// metric is replaced (see [Device.Check]). Without a valid manifest, a right clock or room under
// the daily cap, the value is held, and the Receipt says later what became of it.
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
	switch {
	case err == nil:
		signal(d.wake)
		return Receipt{device: d, id: effects.ID}, nil
	case errors.Is(err, ErrAlreadyReported):
		now := d.now()
		d.refusals.Store(metric, refusal{err, now, now.Add(effects.ReportedFor)})
	case effects.Err == nil && errors.Is(err, ErrStorage):
		d.mu.Lock()
		defer d.mu.Unlock()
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
	cached, _ := d.refusals.Load(metric)
	r, _ := cached.(refusal)
	if now := d.now(); now.Before(r.from) || !now.Before(r.until) {
		return nil
	}
	return r.err
}

// Check says whether a value would be counted as it is. It does not send or store the value.
// It is for tests and for input that a person typed: an app that reported only the values that pass
// would tell the edge something about them. Without a manifest, the error is [ErrNoManifest].
// If a report now would have to wait for the daily cap, it is [ErrOverBudget].
func (d *Device) Check(metric string, value Value) error {
	if d == nil {
		return ErrClosed
	}
	_, err := d.step(machine.Check{Metric: metric, Value: value.raw})
	return err
}
