package intake

import (
	"context"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

// replayLag is ample for the stored copy of an MQTT report to reach an intake that is reading them.
const replayLag = 5 * time.Second

// MissedWindow returns the window of a report that was refused as late, if the report would have
// been admitted at the time when NATS acknowledged it. This intake has read stored copies since readingSince.
func (in *Intake) MissedWindow(subject string, sealed []byte, acknowledged, readingSince time.Time) (_ bus.MetricWindow, missed bool) {
	current := in.catalog.Load()
	found, refusal := in.check(current, sealed, subject, acknowledged)
	if refusal != nil || found.refusalAt(acknowledged, false) != nil || in.checkPass(current, found, sealed) != nil {
		return bus.MetricWindow{}, false
	}
	// Such a copy is often late although another intake has stored the first one in time.
	if acknowledged.After(readingSince) && found.deadline.Sub(acknowledged) < replayLag {
		return bus.MetricWindow{}, false
	}
	return found.window, true
}

// RecordMissed has the results of such a window marked incomplete.
func (in *Intake) RecordMissed(ctx context.Context, window bus.MetricWindow) error {
	return in.claims.RecordMissed(ctx, window)
}
