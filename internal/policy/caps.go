// Package policy has the limits that an app sets on what its devices report. Devices and
// `hushgram publish` both check a metric with this code, so they agree on what is allowed.
//
// Begin with [Caps] and [Pin].
package policy

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/hushgram/hushgram/config"
)

// These are the defaults for the zero fields of [Caps].
const (
	DefaultReport   = 8.0
	DefaultDaily    = 16.0
	DefaultLifetime = 64.0
	DefaultDelta    = 1e-5
)

// Caps limit the privacy that a device spends. Package producers documents the fields.
type Caps struct {
	Report   float64 `yaml:"report"`
	Daily    float64 `yaml:"daily"`
	Lifetime float64 `yaml:"lifetime"`
	Delta    float64 `yaml:"delta"`
}

// WithDefaults fills in the zero fields.
func (c Caps) WithDefaults() Caps {
	return Caps{cmp.Or(c.Report, DefaultReport), cmp.Or(c.Daily, DefaultDaily), cmp.Or(c.Lifetime, DefaultLifetime), cmp.Or(c.Delta, DefaultDelta)}
}

// Valid reports whether every cap is above zero.
func (c Caps) Valid() bool { return c.Report > 0 && c.Daily > 0 && c.Lifetime > 0 && c.Delta > 0 }

// Exceeds compares with a tolerance for the rounding in a sum such as 0.1 + 0.2.
func Exceeds(amount, limit float64) bool { return amount > limit*(1+1e-12) }

// Check refuses a version that a device could never report under these caps. The device has drawn
// the given answers for the metric, and other is any further ε that counts against its lifetime cap.
func (c Caps) Check(v *config.Version, drawn Drawn, other float64) error {
	switch cost, used := drawn.Cost(v), drawn.Total()+other; {
	case Exceeds(v.ReportCost(), c.Report):
		return fmt.Errorf("a report of %s costs ε = %g, and the cap for one report is %g; lower the metric's ε or raise the cap", v.Name, v.ReportCost(), c.Report)
	case v.Crowd != nil && Exceeds(v.Crowd.Delta, c.Delta):
		return fmt.Errorf("a report of %s has δ = %g, and the cap on δ is %g; lower the metric's δ or raise the cap", v.Name, v.Crowd.Delta, c.Delta)
	case Exceeds(v.Cost(), c.Daily):
		return fmt.Errorf("a report of %s costs ε = %g, and the daily cap is %g; lower the metric's ε or raise the cap", v.Name, v.Cost(), c.Daily)
	case cost > 0 && Exceeds(used+cost, c.Lifetime):
		return fmt.Errorf("this version of %s draws new memoized answers at ε∞ = %g, earlier versions have cost %g, and the lifetime cap is %g; "+
			"go back to earlier values and ε, lower its ε∞, or raise the cap", v.Name, cost, used, c.Lifetime)
	}
	return nil
}

// Drawn has the ε∞ of each set of memoized answers drawn for one metric, by [config.Version.MemoKey].
type Drawn map[string]float64

// Total bounds what all those answers reveal about a value that never changes.
func (d Drawn) Total() (total float64) {
	for _, epsilonInf := range d {
		total += epsilonInf
	}
	return total
}

// Cost is what a version's first report adds to the total. It is the same for every value.
func (d Drawn) Cost(v *config.Version) float64 {
	if !v.Longitudinal() || d[v.MemoKey().String()] > 0 {
		return 0
	}
	return v.Privacy.EpsilonInf
}

// With returns the sets that a device has after it reports a version. It does not change d.
func (d Drawn) With(v *config.Version) Drawn {
	if d.Cost(v) == 0 {
		return d
	}
	more := Drawn{v.MemoKey().String(): v.Privacy.EpsilonInf}
	maps.Copy(more, d)
	return more
}
