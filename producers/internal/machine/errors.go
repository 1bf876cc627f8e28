package machine

import (
	"errors"
	"fmt"
	"strings"
)

// Reason says why a value was not sent. The history stores its text, so the texts are fixed.
type Reason string

// The reasons. Package producers documents them.
const (
	ErrNoConsent       Reason = "no consent"
	ErrUnknownMetric   Reason = "unknown metric"
	ErrAlreadyReported Reason = "already reported in this window"
	ErrOverBudget      Reason = "over today's budget"
	ErrOverCap         Reason = "over the app's cap"
	ErrNotAllowed      Reason = "not allowed"
	ErrNoManifest      Reason = "no valid manifest"
	ErrClock           Reason = "the clock is wrong"
	ErrTooLate         Reason = "its window has closed"
	ErrOutboxFull      Reason = "the outbox is full"
	ErrRejected        Reason = "rejected by the edge"
	ErrStorage         Reason = "the state folder is unusable"
)

func (r Reason) Error() string { return string(r) }

// Errorf returns an error that wraps a reason and adds details.
func Errorf(reason Reason, format string, args ...any) error {
	return fmt.Errorf("%w: %s", reason, fmt.Sprintf(format, args...))
}

// splitError takes an error apart, so that the history can store it.
func splitError(err error) (reason Reason, detail string) {
	reason, ok := errors.AsType[Reason](err)
	if !ok {
		return ErrNotAllowed, err.Error()
	}
	_, detail, _ = strings.Cut(err.Error(), string(reason)+": ")
	return reason, detail
}

// Cause rebuilds the error that the history stored, if there was one.
func (e Entry) Cause() error {
	switch {
	case e.Reason == "":
		return nil
	case e.Detail == "":
		return e.Reason
	}
	return Errorf(e.Reason, "%s", e.Detail)
}
