package system

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system/streamfiles"
)

const (
	serverCheckInterval = 500 * time.Millisecond
	// The pause between restarts doubles up to this limit.
	maxRestartBackoff = time.Minute
	// A check writes a little to the disk, and a restart waits until there is room for more.
	checkBytes, restartBytes = 16 << 10, 4 << 20
)

// embeddedServer is a NATS server in this process. Once a write has failed, NATS stores nothing
// more in that stream, so this restarts the server when the disk has room again.
type embeddedServer struct {
	options *server.Options
	log     *serverLog
	current atomic.Pointer[server.Server]
	lastErr atomic.Pointer[error]
	// foundAtStart has the folders of the streams that the running server had to load.
	foundAtStart []string
}

func (s *System) startServer(options *server.Options) (*embeddedServer, error) {
	if err := os.MkdirAll(options.StoreDir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(options.StoreDir, "lock"))
	if locked, err := lock.TryLock(); !locked {
		return nil, errors.Join(fmt.Errorf("%s is in use by another process; stop that one, or set another data folder", options.StoreDir), err)
	}
	embedded := &embeddedServer{options: options, log: newServerLog(s.log.With().Str("server", options.ServerName).Logger())}
	embedded.lastErr.Store(new(error))
	s.onStop(func() {
		if embedded.stop() {
			_ = lock.Unlock()
		}
	})
	if err := embedded.start(s.ctx); err != nil {
		return nil, fmt.Errorf("start the %s: %w", options.ServerName, err)
	}
	s.run(embedded)
	return embedded, nil
}

// InProcessConn lets connections find the server again after a restart.
func (e *embeddedServer) InProcessConn() (net.Conn, error) { return e.current.Load().InProcessConn() }

// ClientURL stays the same, because the server writes the port that it chose into its options.
func (e *embeddedServer) ClientURL() string { return e.current.Load().ClientURL() }

// Ready returns nil while the server can store messages.
func (e *embeddedServer) Ready() error { return *e.lastErr.Load() }

func (e *embeddedServer) start(ctx context.Context) error {
	if err := streamfiles.Repair(ctx, e.options.StoreDir, e.log.log); err != nil {
		return err
	}
	found, err := streamfiles.Folders(e.options.StoreDir)
	if err != nil {
		return err
	}
	e.foundAtStart = found
	next, err := server.NewServer(e.options)
	if err != nil {
		return err
	}
	next.SetLogger(e.log, false, false)
	next.Start()
	for !next.ReadyForConnections(50 * time.Millisecond) {
		select {
		case fatal := <-e.log.fatal:
			err = fmt.Errorf("%w; make room on the disk or stop what uses that address, or set %s_listen", fatal, e.options.ServerName)
		default:
			err = ctx.Err()
		}
		if err != nil {
			next.Shutdown()
			return err
		}
	}
	e.current.Store(next)
	e.log.running.Store(true)
	return nil
}

// stop reports false if the server cannot stop, because [serverLog] has halted it.
func (e *embeddedServer) stop() bool {
	running := e.current.Load()
	if running == nil || !e.log.running.Swap(false) {
		return true
	}
	return e.unlessHalted(func() {
		orderly := e.check() == nil
		running.Shutdown()
		running.WaitForShutdown()
		if orderly {
			// If this fails, the next start treats the stop as a crash, which is safe.
			_ = streamfiles.MarkStopped(e.options.StoreDir)
		}
	})
}

// unlessHalted waits for a call into the server, which may never return once the server is halted.
func (e *embeddedServer) unlessHalted(call func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	select {
	case <-done:
		return true
	case <-e.log.halted:
		return false
	}
}

// Run watches the server until the context ends. It fails if the server cannot go on.
func (e *embeddedServer) Run(ctx context.Context) error {
	name := e.options.ServerName
	errHalted := fmt.Errorf("a stream of the %s is damaged; start again to repair it, and check the disk", name)
	var (
		failures  int
		backoff   = time.Second
		restarted time.Time
	)
	for bus.Sleep(ctx, serverCheckInterval) {
		var checkErr error
		if !e.unlessHalted(func() { checkErr = e.check() }) || e.log.isHalted() {
			return errHalted
		}
		if checkErr == nil {
			failures = 0
			e.lastErr.Store(new(error))
			if time.Since(restarted) > 2*maxRestartBackoff {
				backoff = time.Second
			}
			continue
		}
		// A disk that is full only for a moment needs no restart.
		failures++
		if failures == 1 {
			continue
		}
		if e.Ready() == nil {
			e.log.log.Error().Err(checkErr).Msg("cannot store messages; will recover once the disk has room")
		}
		e.lastErr.Store(new(fmt.Errorf("the %s cannot store messages: %w", name, checkErr)))
		if time.Since(restarted) < backoff || e.tryWrite(restartBytes) != nil {
			continue
		}
		if !e.stop() {
			return errHalted
		}
		e.log.sawCorruption.Store(false)
		if err := e.start(ctx); err != nil && ctx.Err() == nil {
			return fmt.Errorf("restart the %s: %w", name, err)
		}
		e.log.log.Info().Msg("restarted the server")
		restarted, backoff = time.Now(), min(2*backoff, maxRestartBackoff)
	}
	return nil
}

func (e *embeddedServer) check() error {
	running := e.current.Load()
	if err := e.tryWrite(checkBytes); err != nil {
		return err
	}
	problems := running.Healthz(&server.HealthzOptions{Details: true}).Errors
	if at := slices.IndexFunc(problems, e.isFault); at >= 0 {
		return errors.New(problems[at].Error)
	}
	if e.log.sawCorruption.Load() {
		return errors.New("a stored message is damaged")
	}
	// NATS takes its limit from the space that is free when it starts.
	usage, err := running.Jsz(nil)
	if err == nil && int64(usage.Store)+int64(server.MAX_PAYLOAD_SIZE) > usage.Config.MaxStore {
		return errors.New("the streams take three quarters of the disk")
	}
	return err
}

// isFault leaves out the problems that NATS also reports when the machine is only slow.
func (e *embeddedServer) isFault(problem server.HealthzError) bool {
	switch {
	case problem.Type == server.HealthzErrorConn:
		// NATS allows this check one millisecond.
		return false
	case strings.HasSuffix(problem.Error, "could not be recovered"):
		// A stream that is being created or deleted also has a folder and is not loaded.
		return slices.Contains(e.foundAtStart, streamfiles.Folder(e.options.StoreDir, problem.Account, problem.Stream))
	default:
		return true
	}
}

func (e *embeddedServer) tryWrite(size int) error {
	path := filepath.Join(e.options.StoreDir, "probe")
	err := os.WriteFile(path, make([]byte, size), 0o600)
	return errors.Join(err, os.RemoveAll(path))
}
