//go:build unix

package packages

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hushgram/hushgram/internal/testbed"
)

var dist = flag.String("dist", "", "the absolute path of the folder that `task release` filled")

// artifact returns the one file of the release that matches.
func artifact(t *testing.T, pattern string) string {
	t.Helper()
	if *dist == "" {
		t.Skip("run `task release`, and then `task release-check`")
	}
	paths, err := filepath.Glob(filepath.Join(*dist, pattern))
	if err != nil || len(paths) != 1 {
		t.Fatalf("%s has %v for %s (%v), want one file; run `task release`", *dist, paths, pattern, err)
	}
	return paths[0]
}

// folder is a user's working folder, which starts empty.
type folder struct {
	t   *testing.T
	dir string
}

func newFolder(t *testing.T) folder { return folder{t, t.TempDir()} }

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) write(name, content string) {
	testbed.Check(f.t, os.WriteFile(f.path(name), []byte(content), 0o600))
}

func (f folder) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = f.dir
	// The last two would turn the devices off.
	command.Env = slices.DeleteFunc(command.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HUSHGRAM_") || strings.HasPrefix(variable, "CI=") || strings.HasPrefix(variable, "DO_NOT_TRACK=")
	})
	return command
}

// run returns all that a program printed, and requires it to succeed.
func (f folder) run(program string, args ...string) string {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*time.Minute)
	defer cancel()
	output, err := f.command(ctx, program, args...).CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
	return string(output)
}

// start runs a server until the test ends.
func (f folder) start(program string, args ...string) {
	server := f.command(f.t.Context(), program, args...)
	server.Stderr, server.WaitDelay = f.t.Output(), time.Minute
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	testbed.Check(f.t, server.Start())
	// Wait reports the cancellation even after a clean exit.
	f.t.Cleanup(func() { _ = server.Wait() })
}

// unpack returns the path of a program from its archive for this machine.
func unpack(t *testing.T, name string) string {
	t.Helper()
	archive, f := artifact(t, name+"_*_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz"), newFolder(t)
	f.run("tar", "-xzf", archive, "--strip-components=1")
	version := strings.Split(filepath.Base(archive), "_")[1]
	mustContain(t, f.run(f.path(name), "--version"), version)
	return f.path(name)
}

func mustContain(t *testing.T, output, text string) {
	t.Helper()
	if !strings.Contains(output, text) {
		t.Errorf("%q is missing from:\n%s", text, output)
	}
}
