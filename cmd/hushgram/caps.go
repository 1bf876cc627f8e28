package main

import (
	"cmp"
	"fmt"
	"math"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/policy"
)

// appCaps returns the caps that the project's devices are taken to have.
func (d declared) appCaps() policy.Caps { return cmp.Or(d.caps, new(policy.Caps)).WithDefaults() }

// capsForServe returns the caps that serve enforces, and logs what it lets pass. A project without
// `caps:` may belong to an app that has raised them, and its server must still start, so then
// only the lifetime cap is enforced.
func (d declared) capsForServe(log zerolog.Logger) *policy.Caps {
	caps := d.appCaps()
	warn := func(warning string) { log.Warn().Msg(warning) }
	d.warnOfDailyCap(warn)
	if d.caps == nil {
		if err := (policy.History{}).Check(d.versions, caps); err != nil {
			warn("With the default caps, " + err.Error())
		}
		caps.Report, caps.Daily, caps.Delta = math.Inf(1), math.Inf(1), 1
	}
	return &caps
}

func (d declared) warnOfDailyCap(warn func(string)) {
	if need, limit := policy.DailyNeed(d.versions), d.appCaps().Daily; policy.Exceeds(need, limit) {
		warn(fmt.Sprintf("A device that reports every metric in every window needs ε = %.4g a day, and its daily cap is %g, so it will leave some "+
			"reports out at random. Lengthen the windows, lower ε, or raise the cap in the app and under `caps:`.", need, limit))
	}
}
