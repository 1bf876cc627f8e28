package producers

import (
	"crypto/rand"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/producers/internal/edgetest"
	"github.com/hushgram/hushgram/producers/internal/state"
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
			if t.Logf("%d values at ε = %v: %d bytes", size, epsilon, n); n > 100 {
				t.Fail()
			}
		}
	}
}

func BenchmarkObserve(b *testing.B) {
	options := optionsFor(b, edgetest.New(b, time.Now(), activity))
	options.Observed = map[string]Rule{"activity": Latest}
	d, err := Open(options)
	must(b, err)
	defer d.Close()
	b.ReportAllocs()
	for b.Loop() {
		d.Observe("activity", Text("walking"))
	}
}

// BenchmarkOpen has a manifest of 10,000 values, and a folder that is new or as full as the defaults allow.
func BenchmarkOpen(b *testing.B) {
	metric := dictionary(10_000)
	metric.Window = time.Second
	edge := edgetest.New(b, time.Now(), metric)
	options := optionsFor(b, edge)
	options.Manifest, options.Linger, options.Caps.Daily = edge.Signed(), -1, 1e9
	measure := func(b *testing.B, dir func() string) {
		for b.Loop() {
			b.StopTimer()
			options.Dir = dir()
			b.StartTimer()
			d, err := open(options, time.Now) // all of Open but starting two goroutines
			must(b, err)
			d.stop()
		}
	}
	full, now := options.Dir, time.Now()
	d, err := open(options, func() time.Time { return now })
	must(b, err)
	for range DefaultOutbox + maxHistory {
		_, err := d.Report(metric.Name, Text("7"))
		must(b, err)
		now = now.Add(time.Second)
	}
	b.Run("first", func(b *testing.B) { measure(b, b.TempDir) })
	b.Run("full", func(b *testing.B) { measure(b, func() string { return full }) })
}

// BenchmarkSeal alternates the SDK's randomizing and sealing with a bare seal, and gives their ratio.
func BenchmarkSeal(b *testing.B) {
	for _, size := range []int{96, 10_000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			edge := edgetest.New(b, noon, dictionary(size))
			version, key := edge.Manifest().Versions[0].Version, edge.Key.Public()
			suite, err := key.KEM.Suite()
			must(b, err)
			t := &turn{State: new(state.State)}
			var ours, bare time.Duration
			for b.Loop() {
				began := time.Now()
				payload, err := t.randomize(new(state.Account), version, Text("7"))
				must(b, err)
				shape, err := report.NewShape(version, 1, key)
				must(b, err)
				_, err = shape.Seal(payload)
				must(b, err)
				middle := time.Now()
				sender, err := suite.NewSender(key.Key, nil)
				must(b, err)
				_, sealer, err := sender.Setup(rand.Reader)
				must(b, err)
				_, err = sealer.Seal(payload, nil)
				must(b, err)
				ours, bare = ours+middle.Sub(began), bare+time.Since(middle)
			}
			b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(float64(ours)/float64(bare), "x-bare")
		})
	}
}
