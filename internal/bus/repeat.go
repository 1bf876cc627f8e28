package bus

import (
	"context"
	"time"

	"github.com/rs/zerolog"
)

// Repeat runs a step until the context ends, pausing between runs. A step that fails is run
// again, and an error that persists is logged only now and then.
func Repeat(ctx context.Context, log zerolog.Logger, job string, pause time.Duration, step func(context.Context) error) {
	RepeatUntil(ctx, log, job, pause, func(ctx context.Context) (bool, error) { return false, step(ctx) })
}

// RepeatUntil is [Repeat], but also ends once the step says that it is done, and reports whether it did.
func RepeatUntil(ctx context.Context, log zerolog.Logger, job string, pause time.Duration, step func(context.Context) (done bool, _ error)) bool {
	var lastLogged time.Time
	for {
		done, err := step(ctx)
		if done {
			return true
		}
		if err != nil && ctx.Err() == nil && time.Since(lastLogged) > 10*time.Second {
			log.Warn().Err(err).Msgf("cannot %s; will try again", job)
			lastLogged = time.Now()
		}
		if !Sleep(ctx, pause) {
			return false
		}
	}
}

// Sleep waits, and reports false if the context ended first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// Draining returns a context that outlives ctx by a grace period, so that work in progress can finish.
func Draining(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	draining, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return draining, func() {
		stop()
		cancel()
	}
}
