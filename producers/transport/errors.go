package transport

import (
	"errors"
	"fmt"
	"maps"
	"slices"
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
	// Reasons says why, by position.
	Reasons map[int]string
}

func (e *RejectedError) Error() string {
	if len(e.Reports) == 0 {
		return "the edge rejected a report"
	}
	return fmt.Sprintf("the edge rejected %d of the reports: %s", len(e.Reports), e.Reasons[e.Reports[0]])
}

// malformed is the reason for a report that is not sent at all.
const malformed = "it is malformed or too large"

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
func withRejected(err error, rejected map[int]string) error {
	if len(rejected) == 0 {
		return err
	}
	return errors.Join(err, &RejectedError{Reports: slices.Sorted(maps.Keys(rejected)), Reasons: rejected})
}
