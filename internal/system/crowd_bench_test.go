//go:build unix

package system_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testbed.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// The figure is the whole process's CPU time from the first send to the final histogram: three NATS
// servers, both stages and the analyzer. Every value survives. Run it with -benchtime 1x.
func BenchmarkServerCPUPerBlindedReport(b *testing.B) {
	const values, holders = 200, 100
	version, err := config.Compile(config.Metric{Name: "words", Mechanism: config.MechanismCrowd, Epsilon: 2.25, Delta: 1e-6})
	testbed.Check(b, err)
	var spent time.Duration
	for b.Loop() {
		b.StopTimer()
		sandbox, err := deploy.StartSandbox(b.Context(), deploy.SandboxOptions{Versions: []*config.Version{version}, Log: zerolog.Nop()})
		testbed.Check(b, err)
		device, err := sandbox.Home.Device()
		testbed.Check(b, err)
		edge, err := transport.Dial(b.Context(), device)
		testbed.Check(b, err)
		window := version.WindowAt(time.Now())
		layers, err := report.NewLayers(version, window, sandbox.Key, sandbox.Shufflers)
		testbed.Check(b, err)
		reports := make([][]byte, values*holders)
		for i := range reports {
			reports[i], err = layers.Seal(fmt.Sprint(i % values))
			testbed.Check(b, err)
		}
		b.StartTimer()

		before := cpuTime(b)
		testbed.Check(b, fleet.Send(b.Context(), edge, reports, fleet.Options{}))
		h, err := sandbox.Finish(b.Context(), version, window)
		spent += cpuTime(b) - before
		edge.Close()
		testbed.Check(b, sandbox.Stop())
		if err != nil || len(h.Values) != values {
			b.Fatal(h, err)
		}
	}
	b.ReportMetric(spent.Seconds()*1000/float64(b.N*values*holders), "cpu-ms/report")
}
