package system_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers"
	"github.com/hushgram/hushgram/streams/histogram"
)

// At this ε the drop is 0 to 6 reports: a crowd of 11 always survives, and one of 4 never does.
var crashes = config.Metric{Name: "crashes", Mechanism: config.MechanismCrowd, Epsilon: 7, Delta: 1e-9, MaxBytes: 32}

func (p *pipeline) layers() *report.Layers {
	layers, err := report.NewLayers(p.version, p.window, p.Key, p.Shufflers)
	testbed.Check(p.t, err)
	return layers
}

func (p *pipeline) sealCrowd(value string, devices int) [][]byte {
	reports, layers := make([][]byte, devices), p.layers()
	for i := range reports {
		var err error
		reports[i], err = layers.Seal(value)
		testbed.Check(p.t, err)
	}
	return reports
}

// tapBatches returns a function that gives every batch message that has reached the core.
func (p *pipeline) tapBatches() func() [][]byte {
	core, arrived := p.core().NATS, make(chan *nats.Msg, 1024)
	_, err := core.ChanSubscribe(bus.BatchSubjects, arrived)
	testbed.Check(p.t, err)
	testbed.Check(p.t, core.FlushWithContext(p.ctx))
	return func() (messages [][]byte) {
		testbed.Check(p.t, core.FlushWithContext(p.ctx))
		for len(arrived) > 0 {
			// An empty message only asks for the stream's last sequence.
			if message := <-arrived; len(message.Data) > 0 {
				messages = append(messages, message.Data)
			}
		}
		return messages
	}
}

func (p *pipeline) found() (*histogram.Histogram, map[string]float64) {
	h, err := p.Finish(p.ctx, p.version, p.window)
	testbed.Check(p.t, err)
	found := map[string]float64{}
	for _, value := range h.Values {
		found[value.Value] = value.Estimate
	}
	return h, found
}

func TestOnlyCrowdsReachTheCollector(t *testing.T) {
	t.Parallel()
	for name, public := range map[string]bool{"blinded": false, "public label": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			metric := crashes
			metric.PublicLabel = public
			p := startPipeline(t, metric, deploy.SandboxOptions{Relays: 2, Aggregators: 2})
			batches := p.tapBatches()
			spoilt := p.sealCrowd("common-crash", 1)[0]
			spoilt[len(spoilt)-1]++
			p.sendTo(p.subject(), slices.Concat(
				p.sealCrowd("common-crash", 20), p.sealCrowd("rare-crash", 4), p.sealCrowd(crowd.Blank, 12),
				slices.Repeat(p.sealCrowd("replayed-crash", 1), 1000), [][]byte{spoilt})...)
			p.checkMeters()

			h, found := p.found()
			if len(found) != 1 || math.Abs(found["common-crash"]-20) > 3 || h.Reports != int64(found["common-crash"]) || h.Rejected != nil || h.TooSmall {
				t.Errorf("published %+v", h)
			}
			p.checkMeters()
			p.checkPayloads(batches(), "common-crash", h.Reports-3)
			kept := p.collectorsFiles() + p.logs.String()
			if !strings.Contains(kept, "common-crash") || strings.Contains(kept, "rare-crash") || strings.Contains(kept, "replayed-crash") {
				t.Error("the collector's files and the logs hold more or less than the value found")
			}
			testbed.Eventually(t, "the edge is empty", func() bool {
				state, err := p.edge().Stream(bus.ReportsStream).State(p.ctx, bus.BundleSubjects)
				return err == nil && len(state.Counts) == 0
			})
		})
	}
}

// checkPayloads opens all that the collector was sent, and compares it with one value's encryption.
func (p *pipeline) checkPayloads(messages [][]byte, value string, want int64) {
	keys, err := keystore.LoadKeys(p.Home.Path(system.CollectorKeys))
	testbed.Check(p.t, err)
	layers, distinct := p.layers(), map[string]bool{}
	own, err := layers.Scheme.Encode(value)
	testbed.Check(p.t, err)
	for _, message := range messages {
		batch, err := bus.DecodeBatch(message)
		testbed.Check(p.t, err)
		for _, record := range batch.Reports {
			if _, isNote := layers.OpenNote(keys[0], record); isNote {
				continue
			}
			payload, err := layers.Open(keys[0], record)
			distinct[string(record)] = true
			if err != nil || !bytes.HasPrefix(payload, own[:32]) || batch.Pool != 0 {
				p.t.Fatalf("the collector was sent another value, or the size of the pool: %v", err)
			}
		}
	}
	if int64(len(distinct)) != want {
		p.t.Errorf("the collector was sent %d reports, and published %d", len(distinct), want)
	}
}

func (p *pipeline) collectorsFiles() string {
	var all []byte
	testbed.Check(p.t, filepath.WalkDir(p.Home.DataDir(), func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() && (entry.Name() == "edge" || entry.Name() == "shuffler") {
			return fs.SkipDir
		}
		content, _ := os.ReadFile(path) // folders, and files that the core has just removed
		all = append(all, content...)
		return nil
	}))
	return string(all)
}

// checkMeters fails if any series counts a crowd's reports.
func (p *pipeline) checkMeters() {
	families, err := p.Registry.Gather()
	testbed.Check(p.t, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if count := series.GetCounter().GetValue() + series.GetGauge().GetValue(); count != 0 && strings.Contains(family.GetName(), "reports") {
				p.t.Errorf("%s is %v", family.GetName(), count)
			}
		}
	}
}

func TestAWindowWithoutCrowdsLooksEmpty(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, crashes, deploy.SandboxOptions{})
	batches := p.tapBatches()
	p.sendTo(p.subject(), p.sealCrowd("rare-crash", 4)...)
	if h, found := p.found(); len(found) > 0 || h.Reports != 0 || h.TooSmall || len(batches()) > 0 {
		t.Errorf("published %+v", h)
	}
}

func TestReportsThatDoNotOpenShowNoExactCount(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, crashes, deploy.SandboxOptions{})
	reports := slices.Concat(p.sealCrowd("rare-crash", 5), p.sealCrowd("common-crash", 20))
	wrong, err := keystore.GenerateKey(p.Key.ID, p.Key.KEM)
	testbed.Check(t, err)
	p.Key = wrong.Public()
	p.sendTo(p.subject(), slices.Concat(reports, p.sealCrowd("rare-crash", 100), p.sealCrowd("common-crash", 100))...)
	if _, found := p.found(); len(found) != 1 || math.Abs(found["common-crash"]-120) > 3 {
		t.Errorf("found %v", found)
	}
}

func TestDevicesReportFragmentsThroughTheSDK(t *testing.T) {
	t.Parallel()
	metric := crashes
	metric.CrowdOptions = config.CrowdOptions{Separator: ",", Fragments: 2, Match: `[a-z]+`}
	metric.Window = config.MaxDuration
	p := startPipeline(t, metric, deploy.SandboxOptions{})
	edge, err := p.Home.Device()
	testbed.Check(t, err)
	for range 11 {
		device, err := producers.Open(producers.Options{
			Dir: t.TempDir(), Edge: edge, Signer: p.SignerKey.String(), Consent: producers.On, Caps: producers.Caps{Report: 14, Daily: 28},
			Crowds: producers.Crowds{Metrics: []string{"crashes"}, FirstShuffler: p.Shufflers.First.String(), SecondShuffler: p.Shufflers.Second.String()},
		})
		testbed.Check(t, err)
		testbed.Check(t, device.Refresh(p.ctx))
		_, err = device.Report("crashes", producers.Written("parser, /home/someone, lexer"))
		testbed.Check(t, err)
		testbed.Check(t, device.Flush(p.ctx))
		testbed.Check(t, device.Close())
	}
	h, found := p.found()
	if !slices.Equal(slices.Sorted(maps.Keys(found)), []string{"lexer", "parser"}) || !strings.Contains(h.Guarantee.String(), "ε = 28 at δ = 4e-09") {
		t.Errorf("found %v: %s", found, h.Guarantee)
	}
}

func TestAFinalWindowBeyondMemoryIsOnePool(t *testing.T) {
	t.Parallel()
	// Reports of 4 kB make 4,200 more than a relay shuffles in memory.
	const devices = 4200
	metric := config.Metric{Name: "wide", Mechanism: "oue", Epsilon: 8, Release: config.ReleaseFinal, Closed: true}
	for i := range 32_000 {
		metric.Values = append(metric.Values, fmt.Sprint(i))
	}
	p := startPipeline(t, metric, deploy.SandboxOptions{})
	reports, sent := p.seal(devices)
	p.sendTo(p.subject(), append(reports, reports[:50]...)...)
	h, _ := p.found()
	tally, err := p.Analyst.Tally(p.ctx, bus.MetricWindowOf(p.version, p.window))
	testbed.Check(t, err)
	if h.Reports != devices || h.Guarantee.Analyst.Reports != devices || p.meter("relay_shuffled_pools_total", "") > 1 || !slices.Equal(tally.Parts[0].Counters, sent.Counters) {
		t.Errorf("counted %d reports, in %v pools", h.Reports, p.meter("relay_shuffled_pools_total", ""))
	}
}
