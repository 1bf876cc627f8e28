package rig

import (
	"errors"

	"golang.org/x/sys/unix"
)

// FillDisk makes every write to a file fail in a NATS server or a hushgram process, until free is
// called or the process restarts. It limits the size of the process's files, so it needs no
// privilege and takes no space. Redis would die of that limit.
func (p *Process) FillDisk() (free func() error, err error) {
	pid := p.PID()
	var before unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &before); err != nil {
		return nil, err
	}
	free = func() error {
		if p.PID() != pid || !p.Running() {
			return nil
		}
		if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, &before, nil); !errors.Is(err, unix.ESRCH) {
			return err
		}
		return nil
	}
	return free, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 0, Max: before.Max}, nil)
}
