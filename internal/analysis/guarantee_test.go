package analysis

import (
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

func TestOnlyACollectorThatRanApartIsClaimedAgainst(t *testing.T) {
	v := compile(config.Metric{Values: []string{"a"}, Epsilon: 2})
	part := func(apart bool) Part {
		return Part{Version: v, Reports: 1e6, Counters: []int64{8e5, 2e5}, SmallestStep: 1e6, SmallestPool: 5000, Apart: apart}
	}
	if g := estimate(part(true)).Guarantee; g.Collector == nil || g.Collector.Reports != 5000 || !strings.Contains(g.String(), "do not collude") {
		t.Errorf("a collector that ran apart gives %q", g)
	}
	g := must(Estimate([]Tally{window(0, part(true)), window(1, part(false))}, histogram.Options{})).Guarantee
	if g.Collector != nil || g.Analyst == nil || strings.Contains(g.String(), "The collector can isolate") {
		t.Errorf("a range with one window from a single process gives %q", g)
	}
}

func TestAStoredHistogramLosesAClaimThatNobodyChecked(t *testing.T) {
	const claim = `"epsilon": 2, "collector": {"epsilon": 0.2, "delta": 1e-6, "reports": 5000}`
	if g := must(histogram.Parse([]byte(`{"format": 1, "guarantee": {` + claim + `}}`))).Guarantee; g.Collector != nil {
		t.Errorf("got %q", g)
	}
	if g := must(histogram.Parse([]byte(`{"format": 1, "guarantee": {"apart": true, ` + claim + `}}`))).Guarantee; g.Collector == nil {
		t.Errorf("got %q", g)
	}
}

func TestACrowdStatesWhatChangingAValueCosts(t *testing.T) {
	part := Part{Version: compile(config.Metric{Mechanism: config.MechanismCrowd, Epsilon: 2.25, Delta: 1e-6})}
	part.AddFound(map[string]int64{"a": 50})
	stored := must(histogram.Parse([]byte(`{"format": 1, "guarantee": {"epsilon": 2.25, "delta": 1e-6, "min_crowd": 5}}`)))
	for _, g := range []*histogram.Guarantee{estimate(part).Guarantee, stored.Guarantee} {
		for _, phrase := range []string{"ε = 4.5 at δ = 2e-06 for changing", "Nothing is claimed against whoever runs the servers"} {
			if !strings.Contains(g.String(), phrase) {
				t.Errorf("%q lacks %q", g, phrase)
			}
		}
	}
}

func TestWhatSeveralVersionsRevealIsSaidOnce(t *testing.T) {
	version := func(values ...string) Part {
		return fleet{"a": 200}.on(compile(config.Metric{Values: values, Epsilon: 2})).report()
	}
	reveals := estimate(version("a", "b"), version("a", "b", "c")).Guarantee.Reveals
	for _, phrase := range []string{"Whoever can link", "one of 3", "one of 4"} {
		if strings.Count(reveals, phrase) != 1 {
			t.Errorf("want %q once in %q", phrase, reveals)
		}
	}
}
