package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// Process is one program, which keeps its folder, ports and log through restarts. It is safe
// for concurrent use, and signals to one that is not running do nothing.
type Process struct {
	Name string
	// Dir is its working folder.
	Dir string
	// Monitor is the URL of its HTTP endpoints, if it has any.
	Monitor string

	command, env []string
	ready        func(context.Context) error

	mu      sync.Mutex
	current *run
	// spent and peak cover the runs before the current one.
	spent time.Duration
	peak  int64
}

// run is one execution of a process, between two restarts. Its state may be read once ended is closed.
type run struct {
	*exec.Cmd
	ended chan struct{}
	// peak is the last that /proc showed. The kernel's figure at exit would include the parent's.
	peak int64
}

func (r *run) alive() bool {
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

func (r *Rig) newProcess(name string) (*Process, error) {
	process := &Process{Name: name, Dir: filepath.Join(r.Dir, name)}
	return process, os.Mkdir(process.Dir, 0o700)
}

func (r *Rig) launch(process *Process) error {
	if err := process.Restart(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.processes = append(r.processes, process)
	return nil
}

// Restart kills the process if it runs, and starts it again. It does not wait for [Process.Ready].
func (p *Process) Restart() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		p.signal(syscall.SIGKILL)
		<-p.current.ended
	}
	log, err := os.OpenFile(p.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	next := &run{Cmd: exec.Command(p.command[0], p.command[1:]...), ended: make(chan struct{})}
	go func() {
		<-next.ended
		log.Close()
	}()
	// A writer that is no file makes the output go through a pipe, which FillDisk does not affect.
	output := io.MultiWriter(log)
	next.Dir, next.Stdout, next.Stderr, next.WaitDelay = p.Dir, output, output, time.Second
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HUSHGRAM_") || strings.HasPrefix(variable, "REDIS_")
	})
	next.Env = slices.Concat(inherited, []string{"PWD=" + p.Dir}, p.env)
	if err := startTied(next.Cmd, next.ended); err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	if p.current != nil {
		p.spent, p.peak = p.spent+p.current.cpu(), max(p.peak, p.current.peak)
	}
	p.current = next
	return nil
}

// Ready waits until the process can do its job, and fails at once if it has ended.
func (p *Process) Ready(ctx context.Context) error {
	err := Until(ctx, p.Name+" is ready", func() error {
		if !p.Running() {
			return nil
		}
		return p.ready(ctx)
	})
	if err == nil && !p.Running() {
		return fmt.Errorf("%s has ended:\n%s", p.Name, p.Log(10))
	}
	return err
}

// Kill sends SIGKILL and waits for the end.
func (p *Process) Kill() { <-p.send(syscall.SIGKILL).ended }

// Terminate sends SIGTERM and waits for the end, which must be a success.
func (p *Process) Terminate(ctx context.Context) error {
	ending := p.send(syscall.SIGTERM)
	select {
	case <-ending.ended:
	case <-ctx.Done():
		return errors.Join(fmt.Errorf("%s did not end on SIGTERM", p.Name), ctx.Err())
	}
	if !ending.ProcessState.Success() {
		return fmt.Errorf("%s ended with %s:\n%s", p.Name, ending.ProcessState, p.Log(10))
	}
	return nil
}

// Pause freezes the process with its connections open.
func (p *Process) Pause() { p.send(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.send(syscall.SIGCONT) }

func (p *Process) send(signal syscall.Signal) *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signal(signal)
	return p.current
}

func (p *Process) signal(signal syscall.Signal) {
	p.current.notePeak()
	// It fails only when the process has ended.
	_ = p.current.Process.Signal(signal)
}

// Running reports whether the process has not ended. A paused one has not.
func (p *Process) Running() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current.alive()
}

// PID identifies the latest run.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current.Process.Pid
}

// CPU is the user and system time of all runs so far, to a hundredth of a second.
func (p *Process) CPU() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.spent + p.current.cpu()
}

// PeakMemory is the most bytes that any run has had resident.
func (p *Process) PeakMemory() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current.notePeak()
	return max(p.peak, p.current.peak)
}

func (r *run) cpu() time.Duration {
	if proc, err := procfs.NewProc(r.Process.Pid); err == nil {
		if stat, err := proc.Stat(); err == nil && r.alive() {
			return time.Duration(stat.CPUTime() * float64(time.Second))
		}
	}
	<-r.ended
	return r.ProcessState.UserTime() + r.ProcessState.SystemTime()
}

func (r *run) notePeak() {
	if proc, err := procfs.NewProc(r.Process.Pid); err == nil {
		if status, err := proc.NewStatus(); err == nil && r.alive() {
			r.peak = max(r.peak, int64(status.VmHWM))
		}
	}
}

// Log returns the last lines that the process wrote.
func (p *Process) Log(lines int) string {
	text, err := os.ReadFile(p.logPath())
	if err != nil {
		return err.Error() + "\n"
	}
	all := slices.Collect(strings.Lines(string(text)))
	return strings.Join(all[max(len(all)-lines, 0):], "")
}

func (p *Process) logPath() string { return p.Dir + ".log" }
