package producers

import (
	"fmt"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

// Reason says why a value has not left the device. It is a string and an error: find it with
// [errors.Is] or [errors.As]. No reason depends on the value, and no error quotes a value.
type Reason = machine.Reason

// These are the reasons for refusing, holding or dropping a value.
const (
	ErrNoConsent       = machine.ErrNoConsent       // Refused: consent is off.
	ErrUnknownMetric   = machine.ErrUnknownMetric   // Refused: the manifest does not offer the metric.
	ErrAlreadyReported = machine.ErrAlreadyReported // Refused: this window already has a report.
	ErrOverBudget      = machine.ErrOverBudget      // Refused: today's budget is spent.
	ErrOverCap         = machine.ErrOverCap         // Refused: the metric costs more than [Caps] allow.
	ErrNotAllowed      = machine.ErrNotAllowed      // Refused: [Options] do not allow the metric.
	ErrNoManifest      = machine.ErrNoManifest      // Held: there is no valid manifest.
	ErrClock           = machine.ErrClock           // Held: the clock is wrong.
	ErrTooLate         = machine.ErrTooLate         // Dropped: the window has closed.
	ErrOutboxFull      = machine.ErrOutboxFull      // Dropped: too much was waiting.
	ErrRejected        = machine.ErrRejected        // Dropped: the edge rejected the report.
	ErrStorage         = machine.ErrStorage         // Dropped: the state folder is unusable.
	ErrClosed          = Reason("the device is not open")
)

// recoverAsError turns a panic into an error, so that a bug in the SDK does not end the app.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal fault in the Hushgram SDK; please report it: %v", cause)
	}
}
