package bus

import (
	"context"
	"errors"
	"fmt"
)

// ShufflerUser is the NATS user of a crowd's second stage, on its own server.
const ShufflerUser = "shuffler"

// The streams of the second stage's server. Relays write to the first and only read the second.
const (
	HandoversStream = "HANDOVERS"
	ReleasesStream  = "RELEASES"
)

// SetUpShuffler creates or updates the second stage's streams.
func (c *Conn) SetUpShuffler(ctx context.Context) error {
	return c.setUp(ctx, documentStream(HandoversStream, Sizing{}), documentStream(ReleasesStream, Sizing{}))
}

// Handover says that the first stage has stored all parts of a pool. Each part is a [Batch] message.
type Handover struct {
	// Attempt is part of each part's key. Attempts on the same input have the same value.
	Attempt string `json:"attempt"`
	Parts   int    `json:"parts"`
	// Digest is SHA-256 over the records, in order.
	Digest []byte `json:"digest"`
	// Note is sealed to the collector.
	Note []byte `json:"note"`
}

// HandoverKey holds the [Handover] of the pool on a subject of reports.
func HandoverKey(pool string) string { return "whole." + pool }

// PartKey holds one part of a handover. Attempt and part may be wildcards.
func PartKey(pool, attempt, part string) string {
	return fmt.Sprintf("part.%s.%s.%s", pool, attempt, part)
}

// Release records the only input from which a pool may be thresholded. It is never deleted, and holds no count of reports.
type Release struct {
	Input []byte `json:"input"`
	// Done says that the core has all that was forwarded, or knows that the pool is withheld.
	Done bool `json:"done,omitempty"`
	// Sequence is the second stage's newest batch on the core. Relays add it to their [Receipt].
	Sequence uint64 `json:"sequence,omitempty"`
}

// ReleaseKey holds the [Release] of the pool on a subject of reports.
func ReleaseKey(pool string) string { return "release." + pool }

// ErrPinLost means that a window's [Release] may have been lost.
var ErrPinLost = errors.New("the window may have been released already")

// PinRelease records the input of a pool's release unless one is recorded already, and returns
// the record. It refuses a window that began before the store lost messages: that window's
// record may be among them, and two releases from different inputs would reveal the difference.
func (s DocumentStore) PinRelease(ctx context.Context, pool string, window MetricWindow, input []byte) (Release, error) {
	pinned, _, err := GetRecord[Release](ctx, s, ReleaseKey(pool))
	if !errors.Is(err, ErrNotFound) {
		return pinned, err
	}
	state, err := s.State(ctx, "")
	if err != nil {
		return Release{}, err
	}
	for _, loss := range state.Losses {
		if !window.StartTime().After(loss.To) {
			return Release{}, fmt.Errorf("%w, because the stream %s has lost messages", ErrPinLost, s.name)
		}
	}
	if err := s.Confirm(ctx, state); err != nil {
		return Release{}, err
	}
	if _, err := PutRecord(ctx, s, ReleaseKey(pool), 0, Release{Input: input}); err != nil && !errors.Is(err, ErrConflict) {
		return Release{}, err
	}
	pinned, _, err = GetRecord[Release](ctx, s, ReleaseKey(pool))
	return pinned, err
}
