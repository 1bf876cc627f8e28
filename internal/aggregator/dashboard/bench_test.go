//go:build unix

package dashboard_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"syscall"
	"testing"
	"time"

	"github.com/hushgram/hushgram/internal/packed"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

// BenchmarkYear asks for each route with 200 metrics, a year of daily windows and one metric of
// 10,000 values. Beside a repeated request it reports the first one, which finds the cache empty.
// CPU time includes that of the core's NATS server. Give -benchtime 3x.
func BenchmarkYear(b *testing.B) {
	metrics := []config.Metric{{Name: "large", Values: numbered(10_000), Epsilon: 4}, crashed}
	for len(metrics) < 200 {
		metrics = append(metrics, config.Metric{Name: fmt.Sprint("m", len(metrics)), Values: numbered(5), Epsilon: 1})
	}
	r := newRigOf(b, metrics...)
	r.storeYear(r.simulate("large", 1, map[string]int64{"Straße-0": 5000}))
	r.storeYear(r.simulate("crashed", 1, crashes))
	for _, metric := range metrics[2:] {
		r.publishYear(r.simulate(metric.Name, 1, map[string]int64{"Straße-0": 1000}))
	}
	b.Logf("the large metric has %d counters", r.versions["large"].Counters())
	const large, year = "/api/v1/metrics/large/", "&from=2020-01-01"
	common, rare := url.QueryEscape("Straße-0"), url.QueryEscape(smallestValue(r.histogram(large+"histogram")))
	for _, route := range [][2]string{
		{"metrics", "/api/v1/metrics"}, {"usage", "/api/v1/usage?" + year}, {"audit", "/api/v1/audit"}, {"scrape", "/metrics"},
		{"windows", large + "windows"}, {"histogram", large + "histogram"}, {"search", large + "histogram?top=100&q=77"},
		{"trend", large + "trend?value=" + common}, {"trend_rare", large + "trend?value=" + rare},
		{"trend_year", large + "trend?value=" + common + year}, {"trend_year_rare", large + "trend?value=" + rare + year},
		{"trend_year_rolled_up", crashedPath + "trend?value=true&by=os&group=os=ios" + year},
		{"sum_year", large + "histogram?top=1000" + year},
		{"compare_halves", large + "compare?a_to=2020-07-01&b_from=2020-07-01&value=" + common},
	} {
		b.Run(route[0], func(b *testing.B) {
			fresh := r
			fresh.t = b
			fresh = fresh.restarted()
			started, cpu := time.Now(), cpuTime()
			fresh.text(route[1])
			firstWall, firstCPU := time.Since(started), cpuTime()-cpu
			cpu = cpuTime()
			for b.Loop() {
				fresh.text(route[1])
			}
			b.ReportMetric(float64((cpuTime()-cpu).Milliseconds())/float64(b.N), "cpu-ms/op")
			b.ReportMetric(float64(firstCPU.Milliseconds()), "first-cpu-ms")
			b.ReportMetric(float64(firstWall.Milliseconds()), "first-ms")
		})
	}
}

func smallestValue(h *histogram.Histogram) string {
	smallest := h.Values[0]
	for _, v := range h.Values {
		if v.Estimate <= smallest.Estimate {
			smallest = v
		}
	}
	return smallest.Value
}

// eachDay repeats one day's tally and histogram on each day of a year.
func eachDay(tally analysis.Tally, use func(analysis.Tally, *histogram.Histogram)) {
	h := testbed.Must(analysis.Estimate([]analysis.Tally{tally}, histogram.Options{}))
	for range 365 {
		h.WindowStart, h.WindowEnd = tally.Start, tally.End
		use(tally, h)
		tally.Start, tally.End = tally.End, tally.End.AddDate(0, 0, 1)
	}
}

func (r rig) storeYear(first analysis.Tally) {
	eachDay(first, func(tally analysis.Tally, h *histogram.Histogram) {
		r.storeTally(tally)
		body, preview := testbed.Must(json.Marshal(h)), testbed.Must(json.Marshal(h.Top(1000)))
		var short []byte
		if len(body) > bus.InlineLimit {
			short = testbed.Must(packed.Pack(h).MarshalBinary())
		}
		testbed.Must(r.results.SwapPacked(r.t.Context(), bus.HistogramKey(h.Metric, period(tally)), bus.AnyRevision, body, preview, short))
	})
}

// publishYear writes only small histograms, all in one batch.
func (r rig) publishYear(first analysis.Tally) {
	var messages []*nats.Msg
	eachDay(first, func(tally analysis.Tally, h *histogram.Histogram) {
		messages = append(messages, &nats.Msg{Subject: "results." + bus.HistogramKey(h.Metric, period(tally)), Data: testbed.Must(json.Marshal(h))})
	})
	testbed.Check(r.t, r.core.Store(r.t.Context(), messages))
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It cannot fail for the process itself.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
