//go:build unix

package producers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hushgram/hushgram/producers/internal/httpedge"
	"github.com/hushgram/hushgram/producers/internal/store"
)

const (
	roleVariable    = "HUSHGRAM_TEST_HOST"
	optionsVariable = "HUSHGRAM_TEST_OPTIONS"
)

func TestMain(m *testing.M) {
	os.Unsetenv("DO_NOT_TRACK")
	os.Unsetenv("CI")
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(host(role))
	}
	os.Exit(m.Run())
}

type hostOptions struct {
	Dir, URL, Signer string
	Manifest         []byte
}

// host is a program that embeds the SDK. The tests run it as a process.
func host(role string) int {
	var o hostOptions
	if err := json.Unmarshal([]byte(os.Getenv(optionsVariable)), &o); err != nil {
		panic(err)
	}
	options := Options{Dir: o.Dir, Edge: Edge{URL: o.URL, Token: httpedge.Token}, Signer: o.Signer, Manifest: o.Manifest, Consent: On}
	options.Caps.Daily, options.Outbox = math.Inf(1), maxOutbox
	if role == "panics" {
		options.Observed = map[string]Rule{"activity": Latest}
	}
	if strings.HasPrefix(role, "unprivileged") && os.Getuid() == 0 {
		if err := syscall.Setuid(nobody); err != nil { // Root ignores file permissions.
			panic(err)
		}
	}
	now := noon
	d, err := open(options, func() time.Time { return now })
	if role == "unprivileged opt-out" {
		fmt.Print(d.SetConsent(Off))
		return 0
	}
	if err != nil {
		fmt.Print(err)
		return 1
	}
	defer d.Close()
	for role == "endless" {
		if _, err := d.Report("activity", Text("walking")); err == nil {
			fmt.Println()
		}
		now = now.Add(time.Second)
	}
	d.start()
	if role == "panics" {
		d.Observe("activity", Text("running"))
		go panic("no deferred call of the main goroutine runs")
		select {}
	}
	_, err = d.Report("activity", Text("walking"))
	if role == "unconcerned" {
		_, _ = os.Stdin.Read(make([]byte, 1))
		fmt.Print("the program's own output")
		return 3
	}
	if err == nil {
		fmt.Print("reported")
	} else if !errors.Is(err, ErrAlreadyReported) {
		fmt.Print(err)
	}
	if err := d.Flush(context.Background()); err != nil {
		fmt.Print(err)
	}
	return 0
}

func (w *world) command(role string) *exec.Cmd {
	options, err := json.Marshal(hostOptions{w.options.Dir, w.options.Edge.URL, w.options.Signer, w.options.Manifest})
	must(w.t, err)
	program, err := os.Executable()
	must(w.t, err)
	command := exec.CommandContext(w.t.Context(), program)
	command.Env = append(os.Environ(), roleVariable+"="+role, optionsVariable+"="+string(options), "GORACE=atexit_sleep_ms=0")
	return command
}

func TestFiftyProcessesGiveOneReportAndOneCharge(t *testing.T) {
	w := newWorld(t, activity)
	w.options.Manifest = nil
	var outputs [50]string
	var processes sync.WaitGroup
	for i := range outputs {
		command := w.command("reporter")
		processes.Go(func() {
			output, err := command.CombinedOutput()
			outputs[i] = string(output)
			if err != nil {
				t.Error(err)
			}
		})
	}
	processes.Wait()
	if said := strings.Join(outputs[:], ""); said != "reported" {
		t.Errorf("the processes said %q", said)
	}
	w.expectDays(0)
	if status := w.status(w.open()); status.SpentToday != 2 || status.Spending[0].Reports != 1 {
		t.Errorf("the status is %s", status)
	}
}

func TestAKilledProcessLeavesEveryReportCharged(t *testing.T) {
	fast := activity
	fast.Window = time.Second
	w := newWorld(t, fast)
	for round := range 6 {
		command := w.command("endless")
		lines, err := command.StdoutPipe()
		must(t, err)
		must(t, command.Start())
		_, err = lines.Read(make([]byte, 1))
		must(t, err)
		// In every other round, the process is killed only once it is seen writing the state.
		for deadline := time.Now().Add(time.Minute); round%2 == 1; {
			if _, err := os.Stat(w.path("writing")); err == nil {
				break
			}
			if time.Now().After(deadline) {
				t.Fatal("the process was never seen writing")
			}
		}
		must(t, command.Process.Kill())
		_ = command.Wait()

		s, err := store.Folder(w.options.Dir).Read()
		must(t, err)
		n := int(s.Ledger.Accounts["activity"].Reports)
		if n <= round || s.Ledger.SpentInDay(noon) != float64(2*n) || len(s.Outbox) != min(n, maxOutbox) {
			t.Fatalf("%d reports are queued, and the ledger is %+v", len(s.Outbox), s.Ledger)
		}
	}
}

func TestASilentEdgeDoesNotChangeTheHostProgram(t *testing.T) {
	for _, scheme := range []string{"nats", "http"} {
		w := newWorld(t, activity)
		address, accepted := httpedge.Silent(t)
		w.options.Edge.URL = scheme + "://" + address
		command := w.command("unconcerned")
		input, err := command.StdinPipe()
		must(t, err)
		go func() { <-accepted; input.Close() }()
		output, _ := command.CombinedOutput()
		if string(output) != "the program's own output" || command.ProcessState.ExitCode() != 3 {
			t.Errorf("%s: exit code %d after %q", scheme, command.ProcessState.ExitCode(), output)
		}
		// Had the program waited for the edge to time out, that failure would be on record.
		s, err := store.Folder(w.options.Dir).Read()
		if err != nil || len(s.Outbox) != 1 || s.Send.Failures+s.Fetch.Failures != 0 {
			t.Errorf("%s: the state is %+v: %v", scheme, s, err)
		}
	}
}

func TestAnObservationOutlastsAPanic(t *testing.T) {
	w := newWorld(t)
	w.exact(activity)
	if output, _ := w.command("panics").CombinedOutput(); !strings.Contains(string(output), "panic: no deferred") {
		t.Fatalf("the program said %s", output)
	}
	w.options.Observed = map[string]Rule{"activity": Latest}
	w.advance(day)
	w.run(idle)
	w.expectDays(0)
	w.expectCells(1)
}

const nobody = 65534

// usersHome moves the state folder into a home that belongs to an ordinary user. The test itself then plays root.
func (w *world) usersHome() (home string) {
	if os.Getuid() != 0 {
		w.t.Skip("only root can play two users")
	}
	home = filepath.Dir(w.options.Dir)
	must(w.t, errors.Join(os.Chmod(filepath.Dir(home), 0o755), os.Chown(home, nobody, nobody)))
	return home
}

func TestARunAsRootLeavesTheFolderToItsUser(t *testing.T) {
	w := newWorld(t, activity, used)
	w.options.Dir, w.options.Observed = filepath.Join(w.usersHome(), "app", "telemetry"), map[string]Rule{"used": Any}
	w.run(idle)
	if output, _ := w.command("unprivileged").CombinedOutput(); string(output) != "reported" {
		t.Errorf("the user's run said %q", output)
	}
}

func TestAnOptOutLastsOrFailsPlainlyWhenTheFolderIsRoots(t *testing.T) {
	w := newWorld(t, activity)
	home := w.usersHome()
	must(t, os.Chown(home, 0, 0))
	w.report(w.open(), "activity", Text("walking"))
	must(t, os.Chmod(home, 0o755))
	if output, _ := w.command("unprivileged opt-out").CombinedOutput(); !strings.Contains(string(output), "the choice was not stored") {
		t.Errorf("with nowhere to write, the app was told %q", output)
	}
	must(t, os.Chown(home, nobody, nobody))
	if output, _ := w.command("unprivileged opt-out").CombinedOutput(); !strings.Contains(string(output), "the opt-out is stored") {
		t.Errorf("the app was told %q", output)
	}
	w.run(func(d *Device) { w.refuse(d, "activity", ErrNoConsent) })
	if w.Requests() != 0 || strings.Contains(string(w.stored()), "sealed") {
		t.Errorf("root's next run made %d requests, or kept the outbox", w.Requests())
	}
}

func TestAReadOnlyFolderSendsNothingAndSaysWhy(t *testing.T) {
	w := newWorld(t, activity)
	w.report(w.open(), "activity", Text("walking"))
	for _, name := range []string{"state", "consent", ".", "..", "../.."} {
		must(t, os.Chmod(filepath.Join(w.options.Dir, name), 0o555))
		defer os.Chmod(filepath.Join(w.options.Dir, name), 0o700) //nolint:errcheck // removing the folder reports any failure
	}
	output, _ := w.command("unprivileged").CombinedOutput()
	if !strings.Contains(string(output), string(ErrStorage)) || !strings.Contains(string(output), "permission denied") || w.Requests() != 0 {
		t.Errorf("after %d requests: %s", w.Requests(), output)
	}
}
