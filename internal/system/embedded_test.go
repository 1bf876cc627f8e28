package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/system/streamfiles"
	"github.com/hushgram/hushgram/internal/testbed"
)

// NATS makes a stream's folder before the stream exists, and on a slow disk that takes seconds.
func TestAStreamThatIsBeingCreatedIsNoReasonToRestart(t *testing.T) {
	options := &server.Options{JetStream: true, StoreDir: t.TempDir(), DontListen: true, NoSigs: true}
	embedded := &embeddedServer{options: options, log: newServerLog(zerolog.Nop())}
	testbed.Check(t, embedded.start(t.Context()))
	defer embedded.stop()

	folder := streamfiles.Folder(options.StoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "RESULTS")
	testbed.Check(t, os.MkdirAll(folder, 0o700))
	testbed.Check(t, embedded.check())

	// A folder that was there at the start is a stream that NATS failed to load.
	embedded.stop()
	testbed.Check(t, embedded.start(t.Context()))
	testbed.WantError(t, embedded.check(), "RESULTS", "could not be recovered")
}

func TestTheStartRetriesOnlyTimeouts(t *testing.T) {
	timeout, refusal := fmt.Errorf("set up a stream: %w", context.DeadlineExceeded), errors.New("refused")
	outcomes := []error{timeout, timeout, refusal, nil}
	s := &System{ctx: t.Context(), log: zerolog.Nop()}
	err := s.retryTimeouts(func(context.Context) error {
		next := outcomes[0]
		outcomes = outcomes[1:]
		return next
	})
	if !errors.Is(err, refusal) || len(outcomes) != 1 {
		t.Errorf("ended with %v, before %v", err, outcomes)
	}
}
