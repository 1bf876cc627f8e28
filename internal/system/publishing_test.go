package system_test

import (
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

func TestOneValidReportAmongGarbageIsNeverPublished(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	subscription, err := p.Analyst.Subscribe(p.ctx, "activity")
	testbed.Check(t, err)
	reports, _ := p.seal(1)
	for range 99 {
		reports = append(reports, spoilt(reports[0]))
	}
	p.send(reports)
	p.awaitMeter(aggregatorRejected, report.Undecryptable, 99)
	p.awaitPublisher(p.version)

	p.finish()
	first, err := subscription.Next(p.ctx)
	for err == nil && !first.WindowStart.Equal(p.version.Start(p.window)) {
		first, err = subscription.Next(p.ctx)
	}
	if err != nil || !first.Final || !first.TooSmall || first.Reports != 0 || len(first.Values) != 0 {
		t.Fatalf("the first publication is %+v (%v)", first, err)
	}
	if tally, err := p.Analyst.Tally(p.ctx, bus.MetricWindowOf(p.version, p.window)); err != nil || tally.Parts[0].Counters != nil {
		t.Fatalf("the stored tally is %+v (%v)", tally, err)
	}
}

func TestASubscriberThatFellBehindMissesNoWindow(t *testing.T) {
	t.Parallel()
	small := activity
	small.Window, small.MinBatch, small.Shards = time.Minute, 2, 1
	p := startPipeline(t, small, deploy.SandboxOptions{})
	subscription, err := p.Analyst.Subscribe(p.ctx, "activity")
	testbed.Check(t, err)
	const windows = 8
	for ago := range config.Window(windows) {
		reports, _ := p.sealAs(p.version, p.window-ago, p.Key, 2)
		p.send(reports)
	}
	for ago := range config.Window(windows) {
		_, err := p.Finish(p.ctx, p.version, p.window-ago)
		testbed.Check(t, err)
	}
	final := map[time.Time]bool{}
	for finals := 0; finals < windows; {
		update, err := subscription.Next(p.ctx)
		if err != nil || final[update.WindowStart] {
			t.Fatalf("after its final histogram, a window gave %+v (%v)", update, err)
		}
		final[update.WindowStart] = update.Final
		if update.Final {
			finals++
		}
	}

	all, err := p.Analyst.Windows(p.ctx, "activity", p.version.Start(p.window-2), time.Time{})
	testbed.Check(t, err)
	if sum, err := p.Analyst.Estimate(p.ctx, all, histogram.Options{}); err != nil || sum.Reports != 3*2 {
		t.Fatalf("the last three windows add up to %+v (%v)", sum, err)
	}
}

func TestAHistogramLargerThanAMessageArrivesWhole(t *testing.T) {
	t.Parallel()
	words := config.Metric{Name: "words", Epsilon: 1}
	for number := range 15_000 {
		words.Values = append(words.Values, "word "+strconv.Itoa(number))
	}
	p := startPipeline(t, words, deploy.SandboxOptions{})
	plain, err := p.connect(p.Home.CoreURL(), bus.AnalystUser, system.AnalystToken).SubscribeSync("histograms.words")
	testbed.Check(t, err)
	subscription, err := p.Analyst.Subscribe(p.ctx, "words")
	testbed.Check(t, err)
	reports, _ := p.seal(200)
	p.send(reports)

	if whole, err := subscription.Next(p.ctx); err != nil || len(whole.Values) != len(words.Values) || whole.Truncated {
		t.Fatalf("the subscriber got a part (%v)", err)
	}
	announcement, err := plain.NextMsgWithContext(p.ctx)
	testbed.Check(t, err)
	var top histogram.Histogram
	if err := json.Unmarshal(announcement.Data, &top); err != nil || !top.Truncated || len(top.Values) != 1000 || top.Reports != 100 {
		t.Fatalf("the subject carried %d values of %d reports (%v)", len(top.Values), top.Reports, err)
	}
}
