package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/policy"
)

// appCaps returns the caps that the project's devices are taken to have.
func (d declared) appCaps() policy.Caps { return cmp.Or(d.caps, new(policy.Caps)).WithDefaults() }

// enforcedCaps returns the caps that every declared version must pass, and warns of what they let
// through. A project without `caps:` may belong to an app that has raised them, and must keep
// running, so then only the lifetime cap is enforced.
func (d declared) enforcedCaps(warn func(string)) policy.Caps {
	caps := d.appCaps()
	d.warnOfDailyCap(warn)
	if d.caps == nil {
		if err := (policy.History{}).Check(d.versions, caps); err != nil {
			warn("With the default caps, " + err.Error())
		}
		caps.Report, caps.Daily, caps.Delta = math.Inf(1), math.Inf(1), 1
	}
	return caps
}

// checkBeforePublishing also holds to the app's caps each version that is new, or dearer than one already offered. The manifest may be nil.
func (d declared) checkBeforePublishing(ctx context.Context, authority *aggregator.Authority, published *config.Manifest) error {
	dearer := slices.DeleteFunc(slices.Clone(d.versions), func(v *config.Version) bool {
		return published != nil && slices.ContainsFunc(published.Offered(v.Name), func(old config.ListedVersion) bool {
			return old.Cost() >= v.Cost() && (v.Crowd == nil || old.Crowd != nil && old.Crowd.Delta >= v.Crowd.Delta)
		})
	})
	if err := (policy.History{}).Check(dearer, d.appCaps()); err != nil {
		return err
	}
	return authority.CheckCaps(ctx, d.versions, d.enforcedCaps(func(warning string) { say("%s", warning) }))
}

func (d declared) warnOfDailyCap(warn func(string)) {
	if need, limit := policy.DailyNeed(d.versions), d.appCaps().Daily; policy.Exceeds(need, limit) {
		warn(fmt.Sprintf("A device that reports every metric in every window needs ε = %.4g a day, and its daily cap is %g, so it will leave some "+
			"reports out at random. Lengthen the windows, lower ε, or raise the cap in the app and under `caps:`.", need, limit))
	}
}
