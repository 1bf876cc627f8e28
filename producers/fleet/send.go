package fleet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/backoff"
	"github.com/hushgram/hushgram/producers/transport"
)

// Options pace and watch the sending. The zero value sends as fast as the edge acknowledges.
// The callbacks are called one at a time.
type Options struct {
	// Rate is the most reports to send in a second.
	Rate float64
	// Progress is given the number of reports acknowledged so far.
	Progress func(acked int64)
	// Retrying is told why reports are about to be sent again.
	Retrying func(cause error)
	// Shufflers are the keys that a crowd metric's reports are sealed to.
	Shufflers config.Shufflers
}

// Send delivers sealed reports, resending the same bytes until each is acknowledged. It gives up
// only when ctx ends, or when the edge rejects a report or the token.
func Send(ctx context.Context, edge transport.Transport, reports [][]byte, options Options) error {
	out, ctx, err := newSender(ctx, edge, options)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(reports, out.chunkSize) {
		if err = out.start(ctx, chunk); err != nil {
			break
		}
	}
	return out.finish(err)
}

const (
	// Enough reports are in flight to hide the time that the edge takes to store them.
	reportsInFlight = 4 * chunkSize
	maxChunks       = 64
	// A paced fleet sends a chunk about this often.
	chunkInterval = 10 * time.Millisecond
)

var retries = backoff.Policy{First: 20 * time.Millisecond, Longest: time.Second}

type sender struct {
	Options
	edge      transport.Transport
	chunkSize int
	ctx       context.Context
	chunks    *errgroup.Group

	mu    sync.Mutex
	due   time.Time
	acked int64
}

func newSender(ctx context.Context, edge transport.Transport, options Options) (*sender, context.Context, error) {
	if options.Rate != 0 && !(options.Rate >= 1e-3) {
		return nil, nil, fmt.Errorf("the rate is %v; give at least 0.001 reports a second, or 0 for no limit", options.Rate)
	}
	s := &sender{Options: options, edge: edge, chunkSize: chunkSize}
	if options.Rate > 0 {
		s.chunkSize = int(min(math.Ceil(options.Rate*chunkInterval.Seconds()), chunkSize))
	}
	s.chunks, s.ctx = errgroup.WithContext(ctx)
	s.chunks.SetLimit(min(reportsInFlight/s.chunkSize, maxChunks))
	return s, s.ctx, nil
}

// start sends a chunk in the background, once the rate and the chunks in flight allow.
func (s *sender) start(ctx context.Context, chunk [][]byte) error {
	if err := sleep(ctx, s.reserve(len(chunk))); err != nil {
		return err
	}
	s.chunks.Go(func() error { return s.deliver(chunk) })
	return nil
}

// reserve books the next time to send, and returns how long it is until then.
func (s *sender) reserve(reports int) time.Duration {
	if s.Rate == 0 {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A short delay is made up for. A long one is not, or a burst would follow each outage.
	if earliest := time.Now().Add(-10 * chunkInterval); s.due.IsZero() {
		s.due = time.Now()
	} else if s.due.Before(earliest) {
		s.due = earliest
	}
	at := s.due
	s.due = at.Add(time.Duration(float64(reports) / s.Rate * float64(time.Second)))
	return time.Until(at)
}

// finish waits for the chunks in flight. Their error comes first, because it is what stopped the caller.
func (s *sender) finish(stopped error) error {
	if err := s.chunks.Wait(); err != nil {
		return err
	}
	return stopped
}

func (s *sender) deliver(chunk [][]byte) error {
	var lastFault error
	for failures := 1; ; failures++ {
		acked, err := s.edge.Send(s.ctx, chunk)
		var left [][]byte
		for i, sealed := range chunk {
			if i >= len(acked) || !acked[i] {
				left = append(left, sealed)
			}
		}
		s.count(len(chunk) - len(left))
		_, rejected := errors.AsType[*transport.RejectedError](err)
		switch {
		case len(left) == 0:
			return nil
		case rejected, errors.Is(err, transport.ErrUnauthorized), errors.Is(err, transport.ErrClosed):
			return err
		case len(left) < len(chunk):
			failures = 1
		}
		if chunk = left; s.ctx.Err() == nil {
			lastFault = err
			s.warn(err)
		}
		if err := sleep(s.ctx, retries.Delay(failures, err)); err != nil {
			return errors.Join(err, lastFault)
		}
	}
}

func (s *sender) count(acked int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.acked += int64(acked); acked > 0 && s.Progress != nil {
		s.Progress(s.acked)
	}
}

func (s *sender) warn(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Retrying != nil {
		s.Retrying(cause)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
