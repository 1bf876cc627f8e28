package relay

import (
	"context"
	"errors"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

// claimTime is how long other relays leave a claimed pool alone, and so the delay after a crash.
const claimTime = 5 * time.Second

// extent is the part of a pool that is shuffled together.
type extent struct {
	First    uint64 `json:"first"`
	Through  uint64 `json:"through"`
	Messages uint64 `json:"messages"`
}

func (e *extent) extend(message bus.Message) {
	if e.Messages++; e.First == 0 {
		e.First = message.Sequence
	}
	e.Through = message.Sequence
}

// claim is a relay's hold on a pool. Counting stays exact without it, since the collector
// drops copies. It is there for privacy: if two attempts forwarded different sets of
// reports, the collector could subtract one from the other. So the extent is pinned before
// anything is sent, and whoever takes over forwards the same one.
type claim struct {
	shelf    bus.DocumentStore
	key      string
	revision uint64
	// pinned is zero until some attempt has chosen the extent.
	pinned extent
}

// takeClaim returns bus.ErrConflict if another worker has the pool at the shelf's time now.
func takeClaim(ctx context.Context, shelf bus.DocumentStore, pool string, now time.Time) (*claim, error) {
	held := &claim{shelf: shelf, key: pool}
	err := held.pin(ctx, extent{})
	if !errors.Is(err, bus.ErrConflict) {
		return held, err
	}
	pinned, record, err := bus.GetRecord[extent](ctx, shelf, pool)
	if errors.Is(err, bus.ErrNotFound) || err == nil && now.Sub(record.Time).Abs() < claimTime {
		return nil, bus.ErrConflict
	}
	if err != nil {
		return nil, err
	}
	held.revision = record.Revision
	return held, held.pin(ctx, pinned)
}

// pin records the extent and renews the claim. It fails if another relay has taken over.
func (c *claim) pin(ctx context.Context, pinned extent) error {
	revision, err := bus.PutRecord(ctx, c.shelf, c.key, c.revision, pinned)
	if err == nil {
		c.revision, c.pinned = revision, pinned
	}
	return err
}

func (c *claim) release(ctx context.Context) error { return c.shelf.Remove(ctx, c.key, c.revision) }

// during renews the claim while work runs, and stops the work if the claim is lost.
func (c *claim) during(ctx context.Context, work func(context.Context) error) error {
	working, stop := context.WithCancelCause(ctx)
	renewed := make(chan struct{})
	go func() {
		defer close(renewed)
		for bus.Sleep(working, claimTime/5) {
			// Under ctx, so that the end of the work leaves no write in doubt.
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
