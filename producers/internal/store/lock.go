package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const (
	// No process uses the network while it has the state's lock, so only a stopped one keeps it this long.
	lockTimeout = 10 * time.Second
	// Waiting processes poll less and less often, to leave the CPU to the one that has the lock.
	firstPoll, longestPoll = time.Millisecond, 64 * time.Millisecond
)

// LockEdge lets one process at a time talk to the edge, so that they do not all send the outbox.
func (f Folder) LockEdge(ctx context.Context) (unlock func(), err error) {
	return f.lock(ctx, edgeLock, ctx.Err)
}

// lockState waits for the lock, and gives up if one process keeps it for lockTimeout. Each process
// updates the file's time when it gets the lock, so the others can tell a busy lock from a stuck one.
func (f Folder) lockState() (unlock func(), err error) {
	path, since := f.path(stateLock), time.Now()
	var touched time.Time
	unlock, err = f.lock(context.Background(), stateLock, func() error {
		if info, err := os.Stat(path); err == nil && !info.ModTime().Equal(touched) {
			touched, since = info.ModTime(), time.Now()
		}
		if time.Since(since) > lockTimeout {
			return fmt.Errorf("another process has held %s for %s; resume or end it", stateLock, lockTimeout)
		}
		return nil
	})
	if err == nil {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // If this fails, other processes only give up sooner.
	}
	return unlock, err
}

// lock takes a lock that the system releases if the process dies. It keeps trying until giveUp returns an error.
func (f Folder) lock(ctx context.Context, name string, giveUp func() error) (unlock func(), err error) {
	file := flock.New(f.path(name), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	for poll := firstPoll; ; poll = min(2*poll, longestPoll) {
		locked, err := file.TryLock()
		if locked {
			f.keepOwner(name)
			return func() { file.Close() }, nil
		}
		if err == nil {
			err = giveUp()
		}
		if err != nil {
			return nil, err
		}
		select {
		case <-time.After(poll/2 + rand.N(poll/2)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
