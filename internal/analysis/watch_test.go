package analysis

import (
	"slices"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

// checkFalseAlarms looks at a live window after each of 200 updates, each from a new sample of the fleet.
func checkFalseAlarms(t *testing.T, d *devices, alarm func([]Tally) bool) {
	alarms := 0
	for range *coverageTrials {
		sum := Part{Version: d.version, Counters: make([]int64, d.version.Counters())}
		for range 200 {
			update := d.sample().report()
			addCounters(sum.Counters, update.Counters)
			sum.Reports += update.Reports
			live := window(0, sum)
			live.Final = false
			if alarm([]Tally{live}) {
				alarms++
				break
			}
		}
	}
	t.Logf("%d of %d runs raised a false alarm", alarms, *coverageTrials)
	if alarms > mostByChance(*coverageTrials, 0.05) {
		t.Fail()
	}
}

func TestIdenticalArmsAreSafeToWatch(t *testing.T) {
	v := compile(config.Metric{Type: config.TypeBoolean, Epsilon: 3, Memoize: new(bool), MinBatch: 1, Dimensions: []config.Dimension{{Name: "arm", Values: []string{"a", "b"}}}})
	same := fleet{"true": 6, "false": 14}
	checkFalseAlarms(t, inArms(same, same).on(v), func(live []Tally) bool {
		return must(Compare(live, live, histogram.Question{A: arm("a"), B: arm("b")})).Verdict != histogram.Unclear
	})
}

func TestAValueThatNobodyHoldsIsSafeToWatch(t *testing.T) {
	v := compile(config.Metric{Values: []string{"a", "b", "c"}, Closed: true, Epsilon: 2, Memoize: new(bool), MinBatch: 1})
	checkFalseAlarms(t, fleet{"a": 40}.on(v), func(live []Tally) bool {
		values := must(Estimate(live, histogram.Options{})).Values
		if live[0].Parts[0].Reports > 200 && !values[0].Detected {
			t.Fatalf("the value that all hold is not detected: %+v", values[0])
		}
		return slices.ContainsFunc(values[1:], func(v histogram.Value) bool { return v.Detected })
	})
}
