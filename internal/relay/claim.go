package relay

import (
	"context"
	"errors"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

// claimDuration is how long other relays leave a claimed pool alone, and so the delay after a crash.
const claimDuration = 5 * time.Second

// extent is the part of a pool that is shuffled together.
type extent struct {
	First    uint64 `json:"first"`
	Through  uint64 `json:"through"`
	Messages uint64 `json:"messages"`
	// Reports, if not zero, ends the extent inside its last bundle, after so many distinct reports.
	Reports int `json:"reports,omitempty"`
}

func (e *extent) extend(message bus.Message) {
	e.Messages++
	if e.First == 0 {
		e.First = message.Sequence
	}
	e.Through = message.Sequence
}

// claim is a relay's lease on a pool. Counting would be exact without it, since the collector
// drops duplicates. It is there for privacy: if two attempts forwarded different sets of
// reports, the collector could subtract one from the other. So the extent is pinned before
// anything is sent, and whoever takes over forwards the same one.
type claim struct {
	store    bus.DocumentStore
	key      string
	revision uint64
	// pinned is zero until some attempt has chosen the extent.
	pinned extent
}

// takeClaim returns bus.ErrConflict if another worker has claimed the pool. now is the time by the store's clock.
func takeClaim(ctx context.Context, store bus.DocumentStore, pool string, now time.Time) (*claim, error) {
	c := &claim{store: store, key: pool}
	err := c.pin(ctx, extent{})
	if !errors.Is(err, bus.ErrConflict) {
		return c, err
	}
	pinned, record, err := bus.GetRecord[extent](ctx, store, pool)
	if errors.Is(err, bus.ErrNotFound) || err == nil && now.Sub(record.Time).Abs() < claimDuration {
		return nil, bus.ErrConflict
	}
	if err != nil {
		return nil, err
	}
	c.revision = record.Revision
	return c, c.pin(ctx, pinned)
}

// pin records the extent and renews the claim. It fails if another relay has taken over.
func (c *claim) pin(ctx context.Context, pinned extent) error {
	revision, err := bus.PutRecord(ctx, c.store, c.key, c.revision, pinned)
	if err == nil {
		c.revision, c.pinned = revision, pinned
	}
	return err
}

func (c *claim) release(ctx context.Context) error { return c.store.Remove(ctx, c.key, c.revision) }

// during renews the claim while work runs, and stops the work if the claim is lost.
func (c *claim) during(ctx context.Context, work func(context.Context) error) error {
	working, stop := context.WithCancelCause(ctx)
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		for bus.Sleep(working, claimDuration/5) {
			// This uses ctx, so that a renewal is not abandoned halfway when the work ends.
			if err := c.pin(ctx, c.pinned); errors.Is(err, bus.ErrConflict) {
				stop(errors.New("another worker took over a pool"))
			}
		}
	}()
	err := work(working)
	stop(nil)
	<-renewed
	return err
}
