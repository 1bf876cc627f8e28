//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Each command reads its input from a pipe that never ends, which no context can cancel.
func TestASignalStopsACommandThatIsBusy(t *testing.T) {
	for arguments, signal := range map[string]syscall.Signal{
		"plan --config":      syscall.SIGTERM,
		"serve --config":     syscall.SIGTERM,
		"simulate --offline": syscall.SIGINT,
	} {
		t.Run(arguments, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "input")
			if err := syscall.Mkfifo(path, 0o600); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var stderr strings.Builder
			command := exec.CommandContext(ctx, "hushgram", append(strings.Fields(arguments), path)...)
			command.Stderr = &stderr
			if err := command.Start(); err != nil {
				t.Fatal(err)
			}
			// Opening the pipe returns once the command has opened it too.
			pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
			if err != nil {
				t.Fatal(err)
			}
			defer pipe.Close()
			if err := command.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			if err := command.Wait(); command.ProcessState.ExitCode() != 1 || !strings.HasSuffix(stderr.String(), "hushgram: interrupted\n") {
				t.Errorf("the command ended with %v, and said %q", err, stderr.String())
			}
		})
	}
}
