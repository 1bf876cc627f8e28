package relay

import (
	"context"
	"errors"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// Intakes store only what their manifest lists. Junk comes from a later manifest that lists less,
// and from the first release, in which devices wrote to the stream themselves.

const (
	// junkPerPoll keeps a flood of subjects from starving the pools.
	junkPerPoll = 4096
	// junkPerScan bounds the memory of one pass over the stream.
	junkPerScan = 20_000
)

// junk is the reports of a route that will not count.
type junk struct {
	route   report.Route
	reports uint64
	reason  report.Reason
	// opens is set for a window that lies ahead. Its reports are junk only if they came before then.
	opens time.Time
}

func (r *Relay) purgeJunk(ctx context.Context, found []junk, through uint64) error {
	for _, junk := range found[:min(len(found), junkPerPoll)] {
		filter := bus.PoolFilter(junk.route)
		// The window may only seem to lie ahead, because the edge's clock has gone back.
		oldest, err := r.reports.Next(ctx, filter, 0)
		if ignore(err, bus.ErrNotFound) != nil {
			return err
		}
		if err != nil || !junk.opens.IsZero() && !oldest.Time.Before(junk.opens) {
			continue
		}
		if err := r.reports.Purge(ctx, filter, through); err != nil {
			return err
		}
		r.meters.reject(junk.reason, junk.reports)
	}
	return nil
}

// removeUnchecked reads the messages that the first release stored, and removes those with a
// malformed subject or body. It runs before the first snapshot, because such subjects can be
// impossible to list: they may not be UTF-8, or may be too long together for one answer.
func (r *Relay) removeUnchecked(ctx context.Context) error {
	subjects, err := r.reports.CountSubjects(ctx, report.Subjects)
	if err != nil || subjects == 0 {
		return err
	}
	control, err := r.control.Refresh(ctx)
	if err != nil {
		return err
	}
	shapes := map[report.Route]*report.Shape{}
	var after uint64
	for {
		// Each key is the subject of a pool, or is empty for messages that belong to none.
		found, count := map[string][]bus.Message{}, 0
		err := r.reports.Scan(ctx, bus.Range{Filter: report.Subjects, After: after, Through: bus.AnyRevision}, func(message bus.Message) bool {
			after = message.Sequence
			if pool, isJunk := classifyUnchecked(message, control.Manifest, shapes); isJunk {
				message.Data = nil
				found[pool], count = append(found[pool], message), count+1
			}
			return count < junkPerScan
		})
		if err != nil {
			return err
		}
		for pool, messages := range found {
			if err := r.removeFromPool(ctx, pool, messages); err != nil {
				return err
			}
		}
		if count < junkPerScan {
			return nil
		}
	}
}

// classifyUnchecked passes over a route that the manifest does not list, since snapshots deal with those.
func classifyUnchecked(message bus.Message, manifest *config.Manifest, shapes map[report.Route]*report.Shape) (pool string, isJunk bool) {
	route, ok := report.ParseSubject(message.Subject)
	if !ok {
		return "", true
	}
	if shapes[route] == nil {
		shape, err := report.Admit(manifest, route)
		if err != nil {
			return "", false
		}
		shapes[route] = shape
	}
	return message.Subject, shapes[route].Matches(message.Data) != nil
}

// removeFromPool leaves a claimed pool alone, because a pinned extent must stay as it is. That
// pool is being forwarded, which removes its junk too.
func (r *Relay) removeFromPool(ctx context.Context, pool string, messages []bus.Message) error {
	remove := func(ctx context.Context, reason report.Reason) error {
		removed, err := r.reports.Delete(ctx, messages, pool == "")
		r.meters.reject(reason, removed)
		return err
	}
	if pool == "" {
		return remove(ctx, report.Misrouted)
	}
	claim := &claim{store: r.claims, key: pool}
	if err := claim.pin(ctx, extent{}); err != nil {
		return ignore(err, bus.ErrConflict)
	}
	err := claim.during(ctx, func(ctx context.Context) error { return remove(ctx, report.Malformed) })
	return errors.Join(err, claim.release(ctx))
}
