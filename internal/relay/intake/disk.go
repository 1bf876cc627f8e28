package intake

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/fair"
)

const (
	// From this fullness on, a sender may add only a small part of the stream's remaining room.
	nearlyFull  = 0.75
	shareOfRoom = 1.0 / 64
	// What a sender has added is forgotten at this pace.
	diskHalfLife = time.Hour
)

// diskShares keeps the end of a stream that is nearly full for light senders. Until then it counts nothing.
type diskShares struct {
	// allowance is in bytes for each sender. It is zero while there is no limit.
	allowance atomic.Int64

	mu    sync.Mutex
	usage *fair.Usage
}

func (d *diskShares) allow(submission Submission) bool {
	allowance := d.allowance.Load()
	if allowance == 0 {
		return true
	}
	size := 0
	for _, sealed := range submission.Reports {
		size += len(sealed)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.usage == nil {
		d.usage = fair.NewUsage(diskHalfLife)
	}
	return d.usage.AddWithin(submission.Sender, size, float64(allowance), time.Now())
}

// followDisk keeps the allowance current.
func (in *Intake) followDisk(ctx context.Context) {
	for bus.Sleep(ctx, refreshInterval) {
		// If the stream does not answer, writes fail too, and say so.
		state, err := in.reports.State(ctx, "")
		if err != nil || state.Fullness < nearlyFull {
			in.disk.allowance.Store(0)
			continue
		}
		in.disk.allowance.Store(max(1, int64(shareOfRoom*float64(state.Room))))
	}
}
