package relay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// NATS acknowledges an MQTT report before any intake has seen it. Its window must not end until
// an intake has stored the report, or has recorded that it was missed.

// maxCloseDelay bounds the wait of an early close, since closing may be the way to make room for the reports.
const maxCloseDelay = time.Minute

// limitByMQTT returns the first deadline before until for which an MQTT report came in time and
// still waits, or until if there is none. Intakes soon settle such a report, because it is late by now.
func (r *Relay) limitByMQTT(ctx context.Context, manifest *config.Manifest, until time.Time) (time.Time, error) {
	from, err := r.mqtt.Oldest(ctx, report.Subjects)
	if err != nil || from.IsZero() {
		return until, err
	}
	if from.Before(r.lastWatermark.Time) {
		from = r.lastWatermark.Time
	}
	for _, listed := range manifest.Versions {
		// This begins with the last window whose deadline is no later than from.
		for window := max(listed.WindowAt(from.Add(-listed.Late)), 1) - 1; listed.Deadline(window).Before(until); window++ {
			deadline := listed.Deadline(window)
			if deadline.Before(from) {
				continue
			}
			waits, err := r.waitsForIntake(ctx, manifest, listed.Version, window, deadline)
			if err != nil {
				return time.Time{}, err
			}
			if waits {
				until = deadline
			}
		}
	}
	return until, nil
}

// waitsForIntake reports whether an MQTT report of a version's window still waits, and was stored by the given time.
// It ignores those that the manifest does not list, because an intake without a core keeps putting them back.
func (r *Relay) waitsForIntake(ctx context.Context, manifest *config.Manifest, version *config.Version, window config.Window, storedBy time.Time) (bool, error) {
	for _, key := range manifest.Keys {
		route := report.Route{Version: version.Fingerprint, Window: window, Key: key.ID}
		if _, err := report.Admit(manifest, route); err != nil {
			continue
		}
		oldest, err := r.mqtt.Oldest(ctx, route.Subject())
		if err != nil {
			return false, err
		}
		if !oldest.IsZero() && !oldest.After(storedBy) {
			return true, nil
		}
	}
	return false, nil
}

var errDelayed = errors.New("an early close waits for MQTT reports")

// checkClose returns errDelayed while a window has waiting MQTT reports that came before this relay
// learned of its early close. If they wait too long, it records them as missed instead.
func (r *Relay) checkClose(ctx context.Context, manifest *config.Manifest, window bus.MetricWindow) error {
	clock, err := r.reports.State(ctx, "")
	if err != nil {
		return err
	}
	since := cmp.Or(r.delayedSince[window], clock.Time)
	r.delayedSince[window] = since
	for _, version := range window.Versions(manifest) {
		waits, err := r.waitsForIntake(ctx, manifest, version, version.WindowAt(window.StartTime()), since)
		switch {
		case err != nil:
			return err
		case waits && clock.Time.Sub(since) < r.maxCloseDelay:
			return errDelayed
		case waits:
			return r.claims.RecordMissed(ctx, window)
		}
	}
	return nil
}
