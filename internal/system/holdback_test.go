package system_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
)

func (p *pipeline) metricWindow() bus.MetricWindow { return bus.MetricWindowOf(p.version, p.window) }

// sendNew sends fresh reports of a version, and returns them with their sum.
func (p *pipeline) sendNew(version *config.Version, devices int64) ([][]byte, fleet.Tally) {
	reports, sent := p.sealAs(version, p.window, p.Key, devices)
	p.send(reports)
	return reports, sent
}

// awaitLive returns the live tally once its histogram has some number of reports.
func (p *pipeline) awaitLive(reports int64) analysis.Part {
	p.t.Helper()
	testbed.Eventually(p.t, "the live histogram has grown", func() bool {
		h, err := p.Analyst.Histogram(p.ctx, p.metricWindow())
		return err == nil && h.Reports >= reports
	})
	tally, err := p.Analyst.Tally(p.ctx, p.metricWindow())
	if err != nil || tally.Parts[0].Reports != reports {
		p.t.Fatalf("the live tally is %+v (%v); want %d reports", tally, err, reports)
	}
	return tally.Parts[0]
}

func sumOf(tallies ...fleet.Tally) []int64 {
	sum := make([]int64, len(tallies[0].Counters))
	for _, tally := range tallies {
		for i, count := range tally.Counters {
			sum[i] += count
		}
	}
	return sum
}

func TestOneReportBeyondMinBatchCannotBeSubtracted(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	subscription, err := p.Analyst.Subscribe(p.ctx, "activity")
	testbed.Check(t, err)
	_, first := p.sendNew(p.version, 100)
	p.awaitMeter(merged, "", 100)
	// Two updates of another window show that this one has had its chance to be published.
	for round := range int64(2) {
		reports, _ := p.sealAs(p.version, p.window-1, p.Key, 200)
		p.send(reports)
		for shown := int64(0); shown < 100+200*round; {
			update, err := subscription.Next(p.ctx)
			if err != nil || update.WindowStart.Equal(p.metricWindow().StartTime()) {
				t.Fatalf("100 reports gave the update %+v (%v)", update, err)
			}
			shown = update.Reports
		}
	}
	_, last := p.sendNew(p.version, 1)
	if g := p.finishExactly(first, last).Guarantee; g.Analyst.Reports != 101 {
		t.Errorf("an analyst can isolate %d reports", g.Analyst.Reports)
	}
}

func TestLiveUpdatesLeaveOutTheSameReportsWhateverIsResentOrLost(t *testing.T) {
	t.Parallel()
	options, client := withRedis(t)
	p := startPipeline(t, activity, options)
	held, reserve := p.sendNew(p.version, 100)
	p.awaitMeter(merged, "", 100)
	var shown []fleet.Tally
	for round := range int64(3) {
		p.send(held)
		_, sent := p.sendNew(p.version, 100)
		shown = append(shown, sent)
		if live := p.awaitLive(100 * (round + 1)); !slices.Equal(live.Counters, sumOf(shown...)) {
			t.Fatalf("update %d has the counters %v; want %v", round, live.Counters, sumOf(shown...))
		}
		if round == 1 {
			testbed.Check(t, client.FlushAll(p.ctx).Err())
		}
	}
	latecomer, err := p.Analyst.Subscribe(p.ctx, "activity")
	testbed.Check(t, err)
	if current, err := latecomer.Next(p.ctx); err != nil || current.Reports != 300 {
		t.Fatalf("a new subscriber began with %+v (%v)", current, err)
	}
	_, rest := p.sendNew(p.version, 7)
	if g := p.finishExactly(append(shown, reserve, rest)...).Guarantee; g.Analyst.Reports != 100 {
		t.Errorf("an analyst can isolate %d reports", g.Analyst.Reports)
	}
}

func TestTwiceMinBatchShowsHoweverItIsPooled(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	reports, _ := p.seal(200)
	p.send(slices.Concat(reports[:1], reports[:103]))
	p.awaitMeter(merged, "", 100)
	p.send(reports[103:])
	p.awaitLive(100)
}

// publishAllAsEarlierRelease stores a live tally that holds nothing back, and returns what it counts.
func (p *pipeline) publishAllAsEarlierRelease() ([][]byte, fleet.Tally) {
	reports, sent := p.sendNew(p.version, 100)
	p.awaitMeter(merged, "", 100)
	window := p.metricWindow()
	body, err := analysis.Tally{Metric: window.Metric, Start: window.StartTime(), End: window.EndTime(), Parts: []analysis.Part{
		{Version: p.version, Reports: 100, Counters: sent.Counters, SmallestStep: 100, SmallestPool: 100},
	}}.MarshalBinary()
	testbed.Check(p.t, err)
	results := p.core().Documents(bus.ResultsStream)
	revision, err := results.Swap(p.ctx, bus.LiveKey(window.Metric, window.Period()), 0, body, nil)
	testbed.Check(p.t, err)
	announced := fmt.Appendf(nil, `{"format": 1, "reports": 100, "revision": %d}`, revision)
	_, err = results.Swap(p.ctx, bus.HistogramKey(window.Metric, window.Period()), bus.AnyRevision, announced, nil)
	testbed.Check(p.t, err)
	return reports, sent
}

func TestAWindowThatAnEarlierReleasePublishedCountsEveryReport(t *testing.T) {
	t.Parallel()
	t.Run("one more report", func(t *testing.T) {
		t.Parallel()
		p := startPipeline(t, activity, deploy.SandboxOptions{})
		_, public := p.publishAllAsEarlierRelease()
		_, last := p.sendNew(p.version, 1)
		if g := p.finishExactly(public, last).Guarantee; g.Analyst.Reports != 1 {
			t.Errorf("the result says that an analyst can isolate %d reports", g.Analyst.Reports)
		}
	})
	t.Run("many more", func(t *testing.T) {
		t.Parallel()
		p := startPipeline(t, activity, deploy.SandboxOptions{})
		copies, public := p.publishAllAsEarlierRelease()
		p.send(copies)
		_, reserve := p.sendNew(p.version, 100)
		p.awaitMeter(merged, "", 200)
		_, shown := p.sendNew(p.version, 100)
		if live := p.awaitLive(200); !slices.Equal(live.Counters, sumOf(public, shown)) {
			t.Errorf("the update has the counters %v; want %v", live.Counters, sumOf(public, shown))
		}
		p.finishExactly(public, reserve, shown)
	})
}

func TestVersionsThatCountAlikeAreOneAndOthersLeaveAMark(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	_, before := p.sendNew(p.version, 80)
	edit := func(change func(*config.Metric)) *config.Version {
		metric := activity
		change(&metric)
		version := compile(t, metric)
		_, err := p.Authority.Publish(p.ctx, []*config.Version{version})
		testbed.Check(t, err)
		return version
	}
	_, after := p.sendNew(edit(func(m *config.Metric) { m.Description, m.Shards = "What the wearer does", 3 }), 80)
	p.sendNew(edit(func(m *config.Metric) { m.Epsilon = 3 }), 5)

	if final := p.finishExactly(before, after); final.Withheld != 1 {
		t.Errorf("the result does not say that a version is left out: %+v", final)
	}
	tally, err := p.Analyst.Tally(p.ctx, p.metricWindow())
	testbed.Check(t, err)
	if mark := tally.Parts[1]; mark.Reports != 0 || mark.Counters != nil || mark.Rejected != nil {
		t.Errorf("the small version left %+v", mark)
	}
}

func TestOneProcessClaimsNothingAgainstItsOperator(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	// An earlier release's relay claimed its pools, wherever it ran.
	reports, sent := p.seal(1000)
	var batches []*nats.Msg
	for index := range p.version.Shards {
		shard := bus.Shard{Metric: p.version.Name, Version: p.version.Fingerprint, Window: p.window, Index: index}
		batches = append(batches, &nats.Msg{Subject: shard.Subject(), Data: bus.Batch{Pool: 1e6, Reports: reports}.Encode()[0]})
	}
	testbed.Check(t, p.core().Store(p.ctx, batches))
	if g := p.finishExactly(sent).Guarantee; g.Apart || g.Collector != nil || g.Analyst == nil || strings.Contains(g.String(), "collector can isolate") || strings.Contains(g.Assumes, "collector") {
		t.Errorf("the guarantee is %+v: %s", *g, g)
	}
}
