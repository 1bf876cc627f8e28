//go:build unix

package released

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hushgram/hushgram/internal/testbed"
)

// patience bounds every wait, and is long enough for a busy machine.
const patience = 2 * time.Minute

// user runs one program in one folder.
type user struct {
	t            *testing.T
	program, dir string
}

func (u user) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, u.program, args...)
	command.Dir = u.dir
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HUSHGRAM_") || strings.HasPrefix(variable, "DO_NOT_TRACK=")
	})
	return command
}

func (u user) try(args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	defer cancel()
	return output(u.command(ctx, args...))
}

func (u user) run(args ...string) []byte {
	u.t.Helper()
	printed, err := u.try(args...)
	check(u.t, err)
	return printed
}

// refuses requires a command to fail with a message that has this text.
func (u user) refuses(text string, args ...string) {
	u.t.Helper()
	if _, err := u.try(args...); err == nil || !strings.Contains(err.Error(), text) {
		u.t.Fatalf("%v gave %v, want a refusal that says %q", args, err, text)
	}
}

// records runs a command with --format json, and decodes each line that it prints.
func records[Record any](u user, args ...string) []Record {
	u.t.Helper()
	var all []Record
	for line := range bytes.Lines(u.run(append(args, "--format", "json")...)) {
		var record Record
		check(u.t, json.Unmarshal(line, &record))
		all = append(all, record)
	}
	if len(all) == 0 {
		u.t.Fatalf("%v printed nothing", args)
	}
	return all
}

// start runs a server until stop is called or the test ends, and waits until it listens at address.
func (u user) start(address string, args ...string) (stop func()) {
	u.t.Helper()
	ctx, cancel := context.WithCancel(u.t.Context())
	server := u.command(ctx, args...)
	var log bytes.Buffer
	server.Stdout, server.Stderr, server.WaitDelay = &log, &log, patience
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	check(u.t, server.Start())
	stop = sync.OnceFunc(func() {
		cancel()
		// Wait reports the cancellation even after a clean exit.
		if err := server.Wait(); !server.ProcessState.Success() {
			u.t.Errorf("%s ended with %v", server, err)
		}
	})
	u.t.Cleanup(func() {
		stop()
		if u.t.Failed() {
			u.t.Logf("%s:\n%s", server, &log)
		}
	})
	eventually(u.t, server.String()+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return stop
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func startRedis(t *testing.T) (url string) {
	address := testbed.FreeAddress(t)
	host, port, _ := strings.Cut(address, ":")
	redis := user{t, cmp.Or(os.Getenv("HUSHGRAM_REDIS_SERVER"), "redis-server"), t.TempDir()}
	redis.start(address, "--bind", host, "--port", port, "--save", "")
	return "redis://" + address
}

// At ε = 20 about one report in 100 million is changed by noise, so counts can be compared exactly.
// The long window keeps a test from running across a window's end.
const metrics = `
x-exact: &exact {epsilon: 20, window: 366d, min_batch: 1, shards: 2}
metrics:
  - {<<: *exact, name: activity, values: [walking, running, café]}
  - {<<: *exact, name: finished, values: [walking, running]}
  - {<<: *exact, name: crashed, type: boolean, dimensions: [{name: os, values: [linux, macos]}]}
  - {<<: *exact, name: battery, buckets: {edges: [10, 50]}}
  - {<<: *exact, name: features, type: set, values: [search, sync, export]}
  - {<<: *exact, name: home_page, type: string, candidates: [example.com]}
  - {name: signature, mechanism: crowd, epsilon: 8, delta: 1e-5, min_crowd: 2, window: 366d, shards: 2}
  # With ε this close to ε∞, a report is the memoized answer itself: 64 noisy bits.
  - name: memoized
    buckets: {min: 0, max: 61, count: 61}
    mechanism: rappor
    epsilon: 0.999999999999
    epsilon_inf: 1
    devices: 1000
    window: 1s
    late: 1h
    min_batch: 1
    shards: 1
`

// samples has a value for each other type of metric, and the count that it adds to.
var samples = []struct{ metric, value, counted string }{
	{"crashed", "true;os=macos", "true"},
	{"battery", "75", ">=50"},
	{"features", "sync", "sync"},
	{"home_page", "example.com", "example.com"},
}

// project is one folder, which both the released program and today's can run in.
type project struct {
	released, today user
	edge, http      string
}

func newProject(t *testing.T) *project {
	released, today := programs(t, "hushgram")
	dir := t.TempDir()
	return &project{user{t, released, dir}, user{t, today, dir}, testbed.FreeAddress(t), testbed.FreeAddress(t)}
}

func (p *project) init(u user, settings string) {
	u.run("init")
	settings += fmt.Sprintf("\nedge_listen: %s\nhttp_listen: %s\ncore_listen: %s\nhealth_listen: 127.0.0.1:0\npage_listen: 'off'\n",
		p.edge, p.http, testbed.FreeAddress(u.t))
	writeFile(u.t, filepath.Join(u.dir, "hushgram.yaml"), settings+metrics)
}

// serve returns once devices can fetch the manifest.
func (p *project) serve(u user) (stop func()) {
	u.t.Helper()
	stop = u.start(p.http, "serve")
	eventually(u.t, "the edge has the manifest", func() bool {
		_, err := u.try("manifest", "manifest.bin")
		return err == nil
	})
	return stop
}

// send returns the arguments of a send whose caps allow the metrics above.
func send(metric, value string, flags ...string) []string {
	return append([]string{"send", metric, value, "--report-cap=20", "--daily-cap=1000", "--lifetime-cap=1000", "--timeout=1m"}, flags...)
}

// histogram has the fields of a result that the release documents and that noise leaves alone.
type histogram struct {
	Final   bool
	Reports int
	Values  []struct {
		Value    string
		Unbiased float64
	}
}

// counts leaves out the values that nobody reported.
func (h histogram) counts() map[string]int {
	counts := map[string]int{}
	for _, value := range h.Values {
		if count := int(math.Round(value.Unbiased)); count != 0 {
			counts[value.Value] = count
		}
	}
	return counts
}

func (h histogram) expect(t *testing.T, reports int, counts map[string]int) {
	t.Helper()
	if !h.Final || h.Reports != reports || !maps.Equal(h.counts(), counts) {
		t.Errorf("got %+v, want a final result of %d reports with %v", h, reports, counts)
	}
}

// closeWindow ends a window, by default the current one, and returns its result.
func (u user) closeWindow(metric string, flags ...string) histogram {
	u.t.Helper()
	return records[histogram](u, append([]string{"close", metric}, flags...)...)[0]
}

// crowdSize is enough devices that the crowd metric always finds their value.
const crowdSize = 12

func (u user) sendSamples(flags ...string) {
	u.t.Helper()
	flags = append(flags, "--new-device")
	for _, sample := range samples {
		u.run(send(sample.metric, sample.value, flags...)...)
	}
	for range crowdSize {
		u.run(send("signature", "SIGSEGV", append(flags, "--allow-crowd")...)...)
	}
}

// expectSamples closes the windows that sendSamples reported to, this many times.
func (u user) expectSamples(times int) {
	u.t.Helper()
	for _, sample := range samples {
		u.run("close", sample.metric, "--no-wait")
	}
	if crowd := u.closeWindow("signature"); !crowd.Final || len(crowd.Values) != 1 || crowd.Values[0].Value != "SIGSEGV" {
		u.t.Errorf("the crowd metric gave %+v, want the one value that was sent", crowd)
	}
	for _, sample := range samples {
		result := u.closeWindow(sample.metric)
		if sample.metric != "home_page" {
			result.expect(u.t, times, map[string]int{sample.counted: times})
		} else if result.Reports != times {
			// A sketch is noisy at any ε, so only the number of its reports is exact.
			u.t.Errorf("%s has %d reports, want %d", sample.metric, result.Reports, times)
		}
	}
}
