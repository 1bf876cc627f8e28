// Package testbed holds the helpers that Hushgram's own tests share. It imports only the standard
// library, so the tests of any package may use it.
package testbed

import (
	"cmp"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Redis starts a server that stops with the test, and returns its URL. HUSHGRAM_REDIS_SERVER
// names another program, such as valkey-server.
func Redis(t testing.TB, arguments ...string) string {
	t.Helper()
	address := FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	server := exec.Command(cmp.Or(os.Getenv("HUSHGRAM_REDIS_SERVER"), "redis-server"),
		append([]string{"--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir()}, arguments...)...)
	if err := server.Start(); err != nil {
		t.Fatalf("%v; install redis-server, or run the tests with `task test`", err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	Eventually(t, "Redis listens", func() bool { return Listening(address) })
	return "redis://" + address
}

// Program finds a program that CI installs. Elsewhere, the test is skipped without it.
func Program(t testing.TB, name string) string {
	t.Helper()
	if os.Getenv("CI") == "" {
		return Optional(t, name)
	}
	path, err := exec.LookPath(name)
	Check(t, err)
	return path
}

// Optional finds a program that even CI may lack, and skips the test without it.
func Optional(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not installed", name)
	}
	return path
}

// reservations keeps the sockets of [FreePort] open until the process ends.
var reservations sync.Map

// FreePort returns a loopback port that nothing listens on now. It stays below the ports that Linux gives
// out by itself, since another socket could otherwise take a server's port while the server restarts.
// It holds the UDP port of the same number, so that no test in any process is given the port again.
func FreePort() string {
	for {
		port := strconv.Itoa(12000 + rand.IntN(20000))
		reservation, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		reservations.Store(port, reservation)
		if socket, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			socket.Close()
			return port
		}
	}
}

// FreeAddress returns the address of a [FreePort].
func FreeAddress(testing.TB) string { return "127.0.0.1:" + FreePort() }

// Listening reports whether an address takes connections.
func Listening(address string) bool {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Eventually waits for a condition, long enough for a busy machine.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Failer is what tests and property tests have in common.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Check ends a test on an error.
func Check(t Failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Must returns a call's value, and panics on its error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// WantError fails the test unless err has each part in its message.
func WantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// WriteFile writes a file that only its owner can read, and returns its path.
func WriteFile(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
