package transport

import (
	"errors"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/config"
)

var (
	// ErrUnauthorized means that the edge does not accept the token.
	ErrUnauthorized = errors.New("the edge refused the device token; check that it is the one this edge was set up with")
	// ErrClosed means that the transport was closed.
	ErrClosed = errors.New("the transport is closed")

	errManifestTooLarge = fmt.Errorf("the edge offers a manifest of more than %d MiB; check its URL", config.MaxManifestBytes>>20)
)

// RejectedError lists reports that the edge will never take, so sending them again is useless.
type RejectedError struct {
	// Reports are positions in the list given to Send, in ascending order.
	Reports []int
}

func (e *RejectedError) Error() string {
	return fmt.Sprintf("the edge rejected %d of the reports as malformed or too large", len(e.Reports))
}

// UnsentError means that no connection was made, so the unacknowledged reports were not sent.
type UnsentError struct {
	Cause error
}

func (e *UnsentError) Error() string { return e.Cause.Error() }
func (e *UnsentError) Unwrap() error { return e.Cause }

// BusyError means that the edge asked the device to come back later.
type BusyError struct {
	RetryAfter time.Duration
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("the edge is busy; try again in %s", e.RetryAfter)
}

// MinDelay tells a backoff policy how long the edge asked it to wait.
func (e *BusyError) MinDelay() time.Duration { return e.RetryAfter }

// withRejected adds the reports that can never be sent to the error that ended a Send.
func withRejected(err error, rejected []int) error {
	if len(rejected) == 0 {
		return err
	}
	return errors.Join(err, &RejectedError{Reports: rejected})
}
