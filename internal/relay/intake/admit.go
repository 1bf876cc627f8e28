package intake

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/report"
)

// pending is a submission that has not been answered yet.
type pending struct {
	Submission
	answer func(Outcome)
	// pools has the pool of each report once the submission is admitted, or nil for one that is refused.
	pools   []*pool
	outcome Outcome
}

// manifestAge says what is known about the manifest that a submission is checked against.
type manifestAge int

const (
	// firstLook uses the manifest at hand, which may be a moment old.
	firstLook manifestAge = iota
	// confirmed uses one that the core has called its newest since the submission came.
	confirmed
	// unconfirmed uses the newest that the intake could get.
	unconfirmed
)

// admit is the one place where a submission is admitted or refused. Nothing is stored before it has passed here.
func (in *Intake) admit(p pending, age manifestAge) {
	current, edge := in.catalog.Load(), in.edge.Load()
	switch {
	case age == firstLook && (current == nil || !in.hasStarted()):
		in.awaitManifest(p)
		return
	case current == nil || edge == nil || !in.accepting():
		in.finish(p, Outcome{Refusal: NotReady})
		return
	}

	now := edge.now()
	pools, outcome := make([]*pool, len(p.Reports)), Outcome{}
	for i, sealed := range p.Reports {
		found, refusal := in.check(current, sealed, p.Subject, now)
		if refusal == nil {
			refusal = found.refusalAt(now, edge.isClosed(found.window))
		} else if tentative, isUnlisted := maybeListed[refusal.Reason]; isUnlisted && age != confirmed {
			if age == firstLook {
				in.awaitManifest(p)
				return
			}
			refusal = tentative
		}
		if refusal == nil {
			refusal = in.checkPass(current, found, sealed)
		}
		if refusal != nil {
			outcome.refuse(i, len(pools), refusal)
			continue
		}
		pools[i] = found
	}
	// A refusal for good stores nothing. One for now stores the other reports, because a released
	// SDK would resend the whole list, and they could be late by the time that it is accepted.
	if outcome.Refusal != nil && (!outcome.Refusal.Retry() || !slices.Contains(outcome.ByReport, nil)) {
		in.finish(p, outcome)
		return
	}
	if !in.disk.allow(p.Submission) {
		in.finish(p, Outcome{Refusal: full})
		return
	}
	p.pools, p.outcome = pools, outcome
	if refusal := in.admitted.add(p); refusal != nil {
		in.finish(p, Outcome{Refusal: refusal})
	}
}

// awaitManifest has a submission checked again after the next refresh, since its sender may have a newer manifest.
func (in *Intake) awaitManifest(p pending) {
	if in.unlisted.add(p) != nil {
		in.admit(p, unconfirmed)
	}
}

func (in *Intake) accepting() bool {
	return !in.olderRelayRuns() && (in.options.Accepting == nil || in.options.Accepting() == nil)
}

// check finds the pool of a well-formed report that the manifest lists.
func (in *Intake) check(current *catalog, sealed []byte, subject string, now time.Time) (*pool, *Refusal) {
	route, err := report.ParseRoute(sealed)
	if err != nil {
		return nil, malformed
	}
	found, err := current.pool(route)
	if err == nil {
		sealed, _ = found.splitPass(sealed)
		err = found.Matches(sealed)
	}
	reason, _ := errors.AsType[report.Reason](err)
	switch {
	case reason == report.UnlistedWindow && current.liesAhead(route, now):
		return nil, early
	case unlisted[reason] != nil && subject != "" && subject != route.Subject():
		return nil, misrouted // No newer manifest would change that.
	case unlisted[reason] != nil:
		return nil, unlisted[reason]
	case reason == report.Misrouted, err == nil && subject != "" && subject != found.subject:
		return nil, misrouted
	case err != nil:
		return nil, malformed
	case found.crowd && in.options.Gateway:
		return nil, noCrowds
	}
	return found, nil
}

// pool is what the intake needs to know about one route.
type pool struct {
	*report.Shape
	subject         string
	window          bus.MetricWindow
	opens, deadline time.Time
	crowd           bool
	// passKey is nil if the manifest has no key for the window's passes.
	passKey *pass.Key
}

// refusalAt judges a report that arrives at a time on the edge's clock, by the same rules as a relay.
func (p *pool) refusalAt(arrival time.Time, windowClosed bool) *Refusal {
	switch {
	case arrival.After(p.deadline):
		return late
	case arrival.Before(p.opens):
		return early
	case windowClosed:
		return closed
	}
	return nil
}

// maxCachedPools bounds what senders can make a catalog remember by naming many windows.
const maxCachedPools = 1 << 15

// catalog is a manifest, with a cache of its routes.
type catalog struct {
	manifest *config.Manifest
	signed   []byte

	mu    sync.Mutex
	pools map[report.Route]*pool
}

func newCatalog(manifest *config.Manifest, signed []byte) *catalog {
	return &catalog{manifest: manifest, signed: signed, pools: map[report.Route]*pool{}}
}

func (c *catalog) pool(route report.Route) (*pool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found, cached := c.pools[route]; cached {
		return found, nil
	}
	shape, err := report.Admit(c.manifest, route)
	if err != nil {
		return nil, err
	}
	if len(c.pools) == maxCachedPools {
		clear(c.pools)
	}
	found := &pool{
		Shape: shape, subject: route.Subject(), window: bus.MetricWindowOf(shape.Metric, route.Window),
		opens: report.Opens(shape.Metric, route.Window), deadline: shape.Metric.Deadline(route.Window), crowd: shape.Metric.IsCrowd(),
		passKey: c.passKey(shape.Metric.Start(route.Window)),
	}
	c.pools[route] = found
	return found, nil
}

// liesAhead reports whether a route of a listed version is for a window that has not opened.
func (c *catalog) liesAhead(route report.Route, now time.Time) bool {
	listed, ok := c.manifest.Version(route.Version)
	return ok && now.Before(report.Opens(listed.Version, route.Window))
}
