package system_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/redis/go-redis/v9"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

func evict(t *testing.T, client *redis.Client, pattern string) {
	const script = "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end return 0"
	testbed.Check(t, client.Eval(t.Context(), script, nil, pattern).Err())
}

func TestEvictedKeysChangeNoResult(t *testing.T) {
	for _, key := range []string{"meta", "ids", "sequences", "counters"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			options, client := withRedis(t)
			p := startPipeline(t, activity, options)
			reports, sent := p.seal(100)
			p.send(reports)
			p.awaitMeter(merged, "", 100)
			evict(t, client, "*:"+key)
			more, sentLater := p.seal(100)
			p.send(slices.Concat(reports, more))
			if p.finishExactly(sent, sentLater).Incomplete {
				t.Error("the result is marked incomplete")
			}
		})
	}
}

func TestAWindowBecomesFinalThoughRedisKeepsNothing(t *testing.T) {
	t.Parallel()
	options, client := withRedis(t)
	p := startPipeline(t, activity, options)
	// With this limit, Redis evicts every key before each command.
	testbed.Check(t, client.Do(p.ctx, "config", "set", "maxmemory-policy", "allkeys-lru", "maxmemory", 1).Err())
	reports, sent := p.seal(300)
	p.send(slices.Concat(reports, reports[:100]))
	if p.finishExactly(sent).Incomplete {
		t.Error("the result is marked incomplete")
	}
}

func TestATombstoneWithNoResultDoesNotHoldUpAWindow(t *testing.T) {
	t.Parallel()
	p, client, _, sent := startMerged(t)
	// This is what Redis holds when the core is restored to a time before the window was final.
	for _, meta := range client.Keys(p.ctx, "*:meta").Val() {
		evict(t, client, strings.TrimSuffix(meta, "meta")+"*")
		testbed.Check(t, client.HSet(p.ctx, meta, "state", "dropped").Err())
	}
	p.finishExactly(sent)
}

// awaitInventory waits until the workers have noted every batch on the core.
func (p *pipeline) awaitInventory(core *bus.Conn) {
	testbed.Eventually(p.t, "the workers have counted the batches", func() bool {
		var onCore, noted uint64
		for _, batches := range p.countBySubject(core, bus.BatchesStream) {
			onCore += batches
		}
		inventory, _, _ := bus.GetRecord[map[string]struct{ Held uint64 }](p.ctx, core.Documents(bus.StatusStream), "inventory")
		for _, window := range inventory {
			noted += window.Held
		}
		return onCore > 0 && noted == onCore
	})
}

func (p *pipeline) requireIncomplete(final *histogram.Histogram) {
	p.t.Helper()
	window := bus.MetricWindowOf(p.version, p.window)
	tally, err := p.Analyst.Tally(p.ctx, window)
	testbed.Check(p.t, err)
	whole := analysis.Tally{Metric: tally.Metric, Start: tally.End, End: tally.End.Add(p.version.Window), Final: true}
	sum, err := analysis.Estimate([]analysis.Tally{tally, whole}, histogram.Options{})
	testbed.Check(p.t, err)
	if !tally.Incomplete || !final.Incomplete || !sum.Incomplete {
		p.t.Fatalf("incomplete is %v in the tally, %v in the histogram and %v in a sum", tally.Incomplete, final.Incomplete, sum.Incomplete)
	}
	for _, format := range []render.Format{render.Table, render.JSON, render.CSV} {
		var printed strings.Builder
		testbed.Check(p.t, render.Write(&printed, format, final))
		if !strings.Contains(strings.ToLower(printed.String()), "incomplete") {
			p.t.Errorf("the %s does not say that it is incomplete:\n%s", format, &printed)
		}
	}
	if !strings.Contains(p.logs.String(), "marked incomplete") {
		p.t.Error("the log does not say that the result is incomplete")
	}
}

func TestBatchesThatTheCoreLoses(t *testing.T) {
	for name, test := range map[string]struct {
		lost       string
		storeKeeps bool
	}{
		"some are in the store": {"batches.*.0.*.*", true},
		"all are in the store":  {bus.BatchSubjects, true},
		"some are nowhere":      {"batches.*.0.*.*", false},
		"all are nowhere":       {bus.BatchSubjects, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Without live updates, only the count of batches can show the loss.
			metric := activity
			metric.Release, metric.Shards, metric.MinBatch = config.ReleaseFinal, 2, 100
			options, client := withRedis(t)
			p := startPipeline(t, metric, options)
			reports, sent := p.seal(100)
			core := p.core()
			var batches []*nats.Msg
			for index := range p.version.Shards {
				shard := bus.Shard{Metric: p.version.Name, Version: p.version.Fingerprint, Window: p.window, Index: index}
				batches = append(batches, &nats.Msg{Subject: shard.Subject(), Data: bus.Batch{Reports: reports}.Encode()[0]})
			}
			testbed.Check(t, core.Store(p.ctx, batches))
			p.awaitMeter(merged, "", 100)
			p.awaitInventory(core)

			testbed.Check(t, core.Stream(bus.BatchesStream).Purge(p.ctx, test.lost, bus.AnyRevision))
			if !test.storeKeeps {
				evict(t, client, "*")
				p.requireIncomplete(p.finish())
			} else if p.finishExactly(sent).Incomplete {
				t.Error("the result is marked incomplete")
			}
		})
	}
}

func TestAKnownLossMarksTheWindowsThatWereOpen(t *testing.T) {
	for _, stream := range []string{bus.BatchesStream, bus.ReportsStream} {
		t.Run(stream, func(t *testing.T) {
			t.Parallel()
			p := startPipeline(t, activity, deploy.SandboxOptions{})
			reports, sent := p.seal(100)
			p.send(reports)
			side := p.core()
			if stream == bus.ReportsStream {
				side = p.edge()
			}
			testbed.Check(t, side.Stream(stream).RecordLoss(p.ctx, bus.Loss{ID: "test", To: p.version.End(p.window)}))
			p.requireIncomplete(p.finishExactly(sent))
		})
	}
}
