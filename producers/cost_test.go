package producers

import (
	"bytes"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/httpedge"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

func dictionary(size int) config.Metric {
	metric := config.Metric{Name: "choice", Epsilon: 4}
	for i := range size {
		metric.Values = append(metric.Values, strconv.Itoa(i))
	}
	return metric
}

func TestTheSDKLinksNoServerSideLibrary(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	must(t, err)
	if !strings.Contains(string(output), "nats.go") {
		t.Fatalf("the dependencies are %s", output)
	}
	for _, unwanted := range []string{"nats-server", "jetstream", "redis", "bbolt", "duckdb", "prometheus", "zerolog", "gonum", "cobra", "testing"} {
		if strings.Contains(string(output), unwanted) {
			t.Errorf("the SDK links %s", unwanted)
		}
	}
}

func TestADefaultReportHasAtMost100Bytes(t *testing.T) {
	for _, size := range []int{96, 10_000} {
		for _, epsilon := range []float64{1, 2, 4, 8} {
			metric := dictionary(size)
			metric.Epsilon = epsilon
			w := newWorld(t, metric)
			w.run(func(d *Device) { w.report(d, metric.Name, Text("7")) })
			n := len(w.Reports()[0])
			t.Logf("%d values at ε = %v: %d bytes", size, epsilon, n)
			if n > 100 {
				t.Fail()
			}
		}
	}
}

func BenchmarkObserve(b *testing.B) {
	options := optionsFor(b, httpedge.New(b, time.Now(), activity))
	options.Observed = map[string]Rule{"activity": Latest}
	d, err := Open(options)
	must(b, err)
	defer d.Close()
	b.ReportAllocs()
	for b.Loop() {
		d.Observe("activity", Text("walking"))
	}
}

// fillOutbox opens a device that has queued some reports, and returns a function that queues one more.
func fillOutbox(t testing.TB, reports int) (dir string, report func()) {
	metric := used
	metric.Window = time.Second
	edge, now := httpedge.New(t, noon, metric), noon
	options := optionsFor(t, edge)
	options.Manifest, options.Linger, options.Outbox, options.Caps.Daily = edge.Signed(), -1, max(reports, 1), math.Inf(1)
	d, err := open(options, func() time.Time { return now })
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	report = func() {
		_, err := d.Report(metric.Name, Bool(true))
		must(t, err)
		now = now.Add(time.Second)
	}
	for range reports {
		report()
	}
	return options.Dir, report
}

func TestReportDoesNoMoreWorkAsTheOutboxFills(t *testing.T) {
	var allocations, sizes []float64
	for _, reports := range []int{10, 150} {
		dir, report := fillOutbox(t, reports)
		info, err := os.Stat(filepath.Join(dir, "state"))
		must(t, err)
		allocations, sizes = append(allocations, testing.AllocsPerRun(10, report)), append(sizes, float64(info.Size()))
	}
	if allocations[1] > 1.1*allocations[0] || sizes[1] > 1.1*sizes[0] {
		t.Errorf("a report makes %v allocations, and rewrites %v bytes", allocations, sizes)
	}
}

func BenchmarkReport(b *testing.B) {
	for _, reports := range []int{1, defaultOutbox, maxOutbox} {
		b.Run(strconv.Itoa(reports), func(b *testing.B) {
			_, report := fillOutbox(b, reports)
			for b.Loop() {
				report()
			}
		})
	}
}

func TestConcurrentReportsShareAWrite(t *testing.T) {
	var metrics []config.Metric
	for i := range 8 {
		metrics = append(metrics, named(used, "m"+strconv.Itoa(i)))
	}
	w := newWorld(t, metrics...)
	d := w.open()
	d.mu.Lock() // This stands for a write in progress.
	var callers sync.WaitGroup
	for _, metric := range metrics {
		callers.Go(func() {
			if _, err := d.Report(metric.Name, Bool(true)); err != nil {
				t.Error(err)
			}
		})
	}
	for waiting := 0; waiting < len(metrics); runtime.Gosched() {
		d.waitingMu.Lock()
		waiting = len(d.waiting)
		d.waitingMu.Unlock()
	}
	d.mu.Unlock()
	callers.Wait()
	if log := w.stored(); bytes.Count(log, []byte(`{"outbox"`)) != 1 || bytes.Count(log, []byte(`"sealed"`)) != len(metrics) {
		t.Errorf("the reports were not stored in one write: %s", log)
	}
}

// BenchmarkFirstRun opens a new device, reports and closes, with the default Linger and an edge on loopback.
func BenchmarkFirstRun(b *testing.B) {
	edge := httpedge.New(b, time.Now(), activity)
	for b.Loop() {
		d, err := Open(optionsFor(b, edge))
		must(b, err)
		_, err = d.Report("activity", Text("walking"))
		must(b, errors.Join(err, d.Close()))
	}
	b.ReportMetric(100*float64(len(edge.Reports()))/float64(b.N), "%-delivered")
}

// BenchmarkOpen has a manifest of 10,000 values, and a folder that is new or as full as the defaults allow.
func BenchmarkOpen(b *testing.B) {
	metric := dictionary(10_000)
	metric.Window = time.Second
	edge := httpedge.New(b, time.Now(), metric)
	options := optionsFor(b, edge)
	options.Manifest, options.Linger, options.Caps.Daily = edge.Signed(), -1, 1e9
	measure := func(b *testing.B, dir func() string) {
		for b.Loop() {
			b.StopTimer()
			options.Dir = dir()
			b.StartTimer()
			d, err := open(options, time.Now) // This is all of Open except starting two goroutines.
			must(b, err)
			d.stop()
		}
	}
	full, now := options.Dir, time.Now()
	d, err := open(options, func() time.Time { return now })
	must(b, err)
	for range defaultOutbox + machine.MaxHistory {
		_, err := d.Report(metric.Name, Text("7"))
		must(b, err)
		now = now.Add(time.Second)
	}
	b.Run("first", func(b *testing.B) { measure(b, b.TempDir) })
	b.Run("full", func(b *testing.B) { measure(b, func() string { return full }) })
}

// "go mod tidy" in an app downloads what the SDK's packages import, and also what their tests import.
func TestAnAppDownloadsNoServerSideLibraryForOurTests(t *testing.T) {
	list := func(args ...string) []string {
		output, err := exec.Command("go", append([]string{"list", "-deps"}, args...)...).Output()
		must(t, err)
		return strings.Fields(string(output))
	}
	ours := slices.DeleteFunc(list("."), func(path string) bool { return !strings.HasPrefix(path, "github.com/hushgram/") })
	modules := list(append([]string{"-test", "-f", "{{with .Module}}{{.Path}}{{end}}"}, ours...)...)
	if !slices.Contains(modules, "pgregory.net/rapid") {
		t.Fatalf("the tests' imports are missing from %v", modules)
	}
	slices.Sort(modules)
	for _, module := range slices.Compact(modules) {
		for _, unwanted := range []string{"nats-server", "redis", "bbolt", "duckdb", "prometheus", "gonum.org/v1/plot", "font"} {
			if strings.Contains(module, unwanted) {
				t.Errorf("an app would download %s; move the test that needs it to internal/systemtest", module)
			}
		}
	}
}
