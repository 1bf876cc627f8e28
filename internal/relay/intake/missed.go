package intake

import (
	"context"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

// MissedWindow returns the window of a report that was refused as late, if the report would have
// been admitted at the time when NATS acknowledged it.
func (in *Intake) MissedWindow(subject string, sealed []byte, acknowledged time.Time) (_ bus.MetricWindow, missed bool) {
	current := in.catalog.Load()
	found, refusal := in.check(current, sealed, subject, acknowledged)
	if refusal != nil || found.refusalAt(acknowledged, false) != nil || in.checkPass(current, found, sealed) != nil {
		return bus.MetricWindow{}, false
	}
	return found.window, true
}

// RecordMissed has the results of such a window marked incomplete.
func (in *Intake) RecordMissed(ctx context.Context, window bus.MetricWindow) error {
	return in.claims.RecordMissed(ctx, window)
}
