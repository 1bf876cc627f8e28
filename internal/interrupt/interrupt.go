// Package interrupt makes a command stop on SIGINT and SIGTERM, whatever it is doing.
package interrupt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// grace is how long a command has to return by itself. Much work cannot watch a context, such as
// parsing, arithmetic or reading a pipe.
const grace = 2 * time.Second

var errInterrupted = errors.New("interrupted")

var shutsDownItself atomic.Bool

// Context returns a context that the first signal cancels. If the program is still running after a
// short while, it exits with status 1. A second signal ends it at once.
func Context(program string) context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stop()
		time.Sleep(grace)
		if !shutsDownItself.Load() {
			fmt.Fprintf(os.Stderr, "%s: %v\n", program, errInterrupted)
			os.Exit(1)
		}
	})
	return ctx
}

// AllowShutdown gives the program as long as it needs after the first signal. Call it before work
// that watches the context and must clean up, such as a server or a temporary folder of private data.
func AllowShutdown() { shutsDownItself.Store(true) }

// Explain puts an error in plain words if it only says that a signal cancelled ctx.
func Explain(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	return err
}
