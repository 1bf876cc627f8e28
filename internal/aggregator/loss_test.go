package aggregator

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

// recordLoss does what a restore or a repair does to a stream.
func (r *rig) recordLoss(stream bus.Stream) {
	testbed.Check(r.t, stream.RecordLoss(r.ctx, bus.Loss{ID: "test", To: time.Now()}))
}

func (r *rig) removeResults(keys ...func(metric, period string) string) {
	for _, key := range keys {
		testbed.Check(r.t, r.results.Remove(r.ctx, key("m", r.metricWindow().Period()), bus.AnyRevision))
	}
}

func (r *rig) loseResults(keys ...func(metric, period string) string) {
	r.removeResults(keys...)
	r.recordLoss(r.results.Stream)
}

func (r *rig) sumOfAllWindows() *histogram.Histogram {
	testbed.Check(r.t, r.repairResults(r.ctx, r.snapshot()))
	windows, err := r.analyst.Windows(r.ctx, "m", time.Time{}, time.Time{})
	testbed.Check(r.t, err)
	sum, err := r.analyst.Estimate(r.ctx, windows, histogram.Options{})
	testbed.Check(r.t, err)
	return sum
}

func TestAWholeResultClaimsBothShuffleGuarantees(t *testing.T) {
	r := newRig(t)
	r.deliverNew(30)
	for _, h := range []*histogram.Histogram{r.updateLive(), r.finishWindow()} {
		if g := h.Guarantee; h.Incomplete || g.Analyst == nil || g.Collector == nil {
			t.Errorf("final %v: incomplete is %v, and the guarantee %+v", h.Final, h.Incomplete, *g)
		}
	}
}

func TestNoResultClaimsAShuffleGuaranteeAfterARestore(t *testing.T) {
	r := newRig(t)
	r.recordLoss(r.batches)
	r.deliverNew(30)
	for _, h := range []*histogram.Histogram{r.updateLive(), r.finishWindow()} {
		if g := h.Guarantee; !h.Incomplete || g.Analyst != nil || g.Collector != nil {
			t.Errorf("final %v: incomplete is %v, and the guarantee %+v", h.Final, h.Incomplete, *g)
		}
	}
}

func TestLosingALiveTallyEndsTheClaimAgainstAnalysts(t *testing.T) {
	r := newRig(t)
	r.deliverNew(30)
	r.updateLive()
	r.loseResults(bus.LiveKey, bus.HistogramKey)
	r.deliverNew(testMinBatch)
	for _, h := range []*histogram.Histogram{r.updateLive(), r.finishWindow()} {
		if h.Incomplete || h.Guarantee.Analyst != nil {
			t.Errorf("final %v: incomplete is %v, and the guarantee %+v", h.Final, h.Incomplete, *h.Guarantee)
		}
	}
}

func TestAnUpdateDiffersFromALostOneByAWholeBatch(t *testing.T) {
	for _, restored := range []bool{false, true} {
		t.Run(fmt.Sprint("restored=", restored), func(t *testing.T) {
			r := newRig(t)
			r.deliverNew(30)
			lost := r.updateLive()
			if restored {
				r.removeResults(bus.LiveKey, bus.HistogramKey)
				r.recordLoss(r.batches)
			} else {
				r.loseResults(bus.LiveKey, bus.HistogramKey)
			}
			r.deliverNew(1)
			testbed.Must(newLivePublisher(r.Aggregator).refresh(r.ctx, r.metricWindow()))
			if h, err := r.analyst.Histogram(r.ctx, r.metricWindow()); !errors.Is(err, bus.ErrNotFound) {
				t.Fatalf("one more report gave %+v, %v after an update of %d", h, err, lost.Reports)
			}
			r.deliverNew(testMinBatch)
			if live, final := r.updateLive(), r.finishWindow(); lost.Reports != 20 || live.Reports != 31 || final.Reports != 41 {
				t.Errorf("the results have %d, %d and %d reports; want 20, 31 and 41", lost.Reports, live.Reports, final.Reports)
			}
		})
	}
}

func TestTheFewReportsThatSurviveALossAreNotStored(t *testing.T) {
	r := newRig(t)
	lost := r.deliverNew(30)
	r.updateLive()
	r.deliverNew(1)
	testbed.Check(t, r.batches.Purge(r.ctx, bus.BatchSubjects, lost))
	r.emptyStore()
	if final := r.finishWindow(); !final.Incomplete || !final.TooSmall || r.counters() != nil {
		t.Errorf("one report left the counters %v in %+v", r.counters(), final)
	}
}

func TestAWindowWhoseOnlyReportsWereMissedMarksSums(t *testing.T) {
	r := newRig(t)
	r.deliverNew(20)
	r.finishWindow()
	r.window -= 10
	mark := bus.Watermark{Time: time.Now(), Missed: []bus.MetricWindow{r.metricWindow()}}
	testbed.Must(bus.PutRecord(r.ctx, r.status, bus.WatermarkKey(bus.EdgeSource), bus.AnyRevision, mark))
	testbed.Check(t, r.cleanUp(r.ctx))
	if sum := r.sumOfAllWindows(); !sum.Incomplete || sum.Reports != 20 {
		t.Errorf("the sum has %d reports, and incomplete is %v", sum.Reports, sum.Incomplete)
	}
}

func TestASumThatLacksALostWindowSaysSo(t *testing.T) {
	for name, test := range map[string]struct {
		lost           []func(metric, period string) string
		finishAgain    bool
		wantIncomplete bool
	}{
		"the histogram":                {lost: []func(string, string) string{bus.HistogramKey}},
		"the counters":                 {lost: []func(string, string) string{bus.FinalKey, bus.LiveKey}, wantIncomplete: true},
		"all":                          {lost: []func(string, string) string{bus.FinalKey, bus.LiveKey, bus.HistogramKey}, wantIncomplete: true},
		"all, and it is finished anew": {lost: []func(string, string) string{bus.FinalKey, bus.HistogramKey}, finishAgain: true, wantIncomplete: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for range 3 {
				r.window--
				r.deliverNew(20)
				r.finishWindow()
			}
			r.window++
			r.loseResults(test.lost...)
			if test.finishAgain {
				r.finishWindow()
			}
			if sum := r.sumOfAllWindows(); sum.Incomplete != test.wantIncomplete || (sum.Reports < 60) != test.wantIncomplete {
				t.Errorf("the sum has %d reports, and incomplete is %v", sum.Reports, sum.Incomplete)
			}
		})
	}
}
