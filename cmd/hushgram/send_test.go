package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
)

func TestSendWaitsForAnEdgeThatStartsLate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	env := append(os.Environ(), "DO_NOT_TRACK=", "HUSHGRAM_EDGE_LISTEN="+testbed.FreeAddress(t), "HUSHGRAM_CORE_LISTEN=127.0.0.1:0",
		"HUSHGRAM_HTTP_LISTEN=off", "HUSHGRAM_PAGE_LISTEN=off", "HUSHGRAM_HEALTH_LISTEN=off")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	hushgram := func(args ...string) *exec.Cmd {
		command := exec.CommandContext(ctx, "hushgram", args...)
		command.Dir, command.Env = dir, env
		return command
	}
	testbed.Check(t, hushgram("init").Run())

	send := hushgram("send", "activity", "walking", "--timeout", "2m")
	stderr := bufio.NewReader(testbed.Must(send.StderrPipe()))
	testbed.Check(t, send.Start())
	if line, err := stderr.ReadString('\n'); !strings.HasPrefix(line, "Waiting up to 2m0s for the edge") {
		t.Fatalf("send said %q, and then: %v", line, err)
	}
	serve := hushgram("serve")
	testbed.Check(t, serve.Start())
	rest, _ := io.ReadAll(stderr)
	if err := send.Wait(); err != nil {
		t.Errorf("send failed with %v, and said %q", err, rest)
	}
	cancel()
	_ = serve.Wait() // It was killed.
}
