package analysis

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

func TestVersionsCombineByName(t *testing.T) {
	old := compile(config.Metric{Values: []string{"a", "b", "c"}, Epsilon: 4})
	edited := compile(config.Metric{Values: []string{"a", "x", "b", "c"}, Epsilon: 5, Mechanism: "oue"})
	h := estimate(fleet{"b": 3000, "x": 1000}.on(old).report(), fleet{"b": 500, "x": 200, "c": 300}.on(edited).report())
	sumsToReports(t, h)
	near(t, find(t, h.Values, "b"), 3500)
	near(t, find(t, h.Values, "a"), 0)
	near(t, *h.Other, 1000)
	// x has 200 reports that name it, with a deviation under 20, and 1,000 in the old catch-all, which its interval leaves out.
	if x := find(t, h.Values, "x"); math.Abs(x.Unbiased-200) > sigmas*20 || x.OutOf != 1000 || x.High > 1000 {
		t.Errorf("x is %+v", x)
	}
	if h.Values[1].Value != "x" || h.Values[2].OutOf != 0 || h.Reports != 5000 || h.Epsilon != 5 || h.Mechanism != "oue" || len(h.Versions) != 2 {
		t.Errorf("got %+v", h)
	}
}

func TestSmallPartsEnterNoSum(t *testing.T) {
	v, other := compile(config.Metric{Values: []string{"a"}, Epsilon: 2}), compile(config.Metric{Values: []string{"z"}, Epsilon: 9})
	large, small := fleet{"a": 100}.on(v).report(), fleet{"a": 99}.on(v).report()
	small.Rejected = map[string]int64{"garbage": 99}

	alone := estimate(large)
	h := must(Estimate([]Tally{window(1, small), window(0, large, fleet{"z": 99}.on(other).report()), window(2, Part{Version: v, Reports: 500})}, histogram.Options{}))
	if !reflect.DeepEqual(h.Values, alone.Values) || h.Reports != 100 || h.Withheld != 3 || h.Epsilon != 2 || !h.WindowStart.Equal(newYear) || h.WindowEnd.Day() != 4 {
		t.Errorf("got %+v, want the counts of %+v", h, alone)
	}
	h = must(Estimate([]Tally{window(0, small), window(1, small)}, histogram.Options{}))
	if data := string(must(json.Marshal(h))); !h.TooSmall || h.Reports != 0 || !strings.Contains(data, `"values":[]`) || strings.Contains(data, "99") {
		t.Errorf("two small windows give %s", data)
	}
}

func TestInconsistentTalliesAreRefused(t *testing.T) {
	v := compile(config.Metric{Values: []string{"a"}, Epsilon: 2})
	part, foreign := fleet{"a": 100}.on(v).report(), window(1)
	foreign.Metric = "n"
	for want, tallies := range map[string][]Tally{
		"no window":       nil,
		"given twice":     {window(0, part), window(0, part)},
		"one metric":      {window(0, part), foreign},
		"no version":      {window(0, Part{})},
		"have 3 counters": {window(0, Part{Version: v, Reports: 100, Counters: make([]int64, 3)})},
		"cannot add up":   {window(0, Part{Version: v, Reports: 100, Counters: []int64{101, 0}})},
	} {
		if _, err := Estimate(tallies, histogram.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestIncompatibleVersionsNeverBlockPublishing(t *testing.T) {
	buckets := func(edges ...float64) *config.Version {
		return compile(config.Metric{Buckets: &config.Buckets{Edges: edges}, Epsilon: 5})
	}
	apart, boolean := buckets(3, 7), compile(config.Metric{Type: config.TypeBoolean, Epsilon: 1})
	tally := window(0,
		fleet{"2": 500, "7": 500, "25": 400, "NaN": 100}.on(buckets(0, 5, 10, 20, 30)).report(),
		fleet{"-5": 300, "12": 300, "17": 400}.on(buckets(-10, 0, 10, 15, 20)).report(),
		fleet{"4": 200}.on(apart).report(), fleet{"true": 100}.on(boolean).report())
	h := must(Estimate([]Tally{tally}, histogram.Options{}))
	sumsToReports(t, h)
	for bucket, truth := range map[string]float64{"<0": 300, "[0, 10)": 1000, "[10, 20)": 700, ">=20": 400} {
		near(t, find(t, h.Values, bucket), truth)
	}
	if h.Reports != 2500 || len(h.Values) != 4 || !slices.Equal(h.Omitted, []histogram.VersionCount{{Fingerprint: apart.Fingerprint, Reports: 200}, {Fingerprint: boolean.Fingerprint, Reports: 100}}) {
		t.Errorf("got %+v", h)
	}
	if h := must(Estimate([]Tally{tally}, histogram.Options{Version: boolean.Fingerprint})); h.Type != config.TypeBoolean || h.Reports != 100 || h.Other != nil {
		t.Errorf("one version alone gives %+v", h)
	}
}

// At the largest ε there is next to no noise, so any cell that is misplaced shows.
func TestBreakdownsOfAnyVersionsLineUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		some := func(from string, least int) []string {
			all := rapid.Permutation(strings.Fields(from)).Draw(t, "order")
			return all[:rapid.IntRange(least, len(all)).Draw(t, "length")]
		}
		var parts []Part
		truth := map[string]float64{}
		for i := range rapid.IntRange(1, 3).Draw(t, "versions") {
			m := config.Metric{Description: strconv.Itoa(i), Values: some("a b c", 1), Epsilon: 20, Mechanism: "grr", MinBatch: 1}
			value, text, group := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "value"), "", map[string]string{}
			for _, name := range some("os arch", 1-min(i, 1)) {
				d, held := config.Dimension{Name: name, Values: some("p q r", 1)}, rapid.SampledFrom([]string{"p", "q", "r"}).Draw(t, "held")
				if m.Dimensions, text = append(m.Dimensions, d), text+";"+name+"="+held; slices.Contains(d.Values, held) {
					group[name] = held
				}
			}
			parts = append(parts, fleet{value + text: 10 << i}.on(compile(m)).report())
			if !slices.Contains(m.Values, value) {
				value = ""
			}
			truth[fmt.Sprint(group, "total")] += float64(int(10) << i)
			truth[fmt.Sprint(group, value)] += float64(int(10) << i)
			truth[value] += float64(int(10) << i)
		}
		for r := range rowsOf(estimate(parts...)) {
			key := r.Value.Value
			if r.total {
				key = "total"
			}
			if r.group != nil {
				key = fmt.Sprint(r.group.Dimensions, key)
			}
			if math.Abs(r.Estimate-truth[key]) > 3 {
				t.Fatalf("%q is %v, want %v", key, r.Estimate, truth[key])
			}
			delete(truth, key)
		}
		if len(truth) > 0 {
			t.Fatalf("missing %v", truth)
		}
	})
}

func TestARareGroupCannotBeSingledOut(t *testing.T) {
	const trials = 40
	v := compile(config.Metric{Type: config.TypeBoolean, Epsilon: 2, Dimensions: []config.Dimension{{Name: "os", Values: []string{"linux", "plan9"}}}})
	all := fleet{"false;os=linux": 10_000, "true;os=plan9": 3}.on(v)
	squares := map[string]float64{}
	for range trials {
		h := estimate(all.trial())
		linux, plan9, rest := h.Groups[0], h.Groups[1], h.Groups[2]
		if !maps.Equal(plan9.Dimensions, map[string]string{"os": "plan9"}) || len(rest.Dimensions) != 0 || plan9.Total.High-plan9.Total.Low < 100 {
			t.Fatalf("groups are %+v", h.Groups)
		}
		for attack, guess := range map[string]float64{
			"its group":             plan9.Total.Unbiased,
			"its cell":              plan9.Values[1].Unbiased,
			"reports minus linux":   float64(h.Reports) - linux.Total.Unbiased,
			"reports minus others":  float64(h.Reports) - linux.Total.Unbiased - rest.Total.Unbiased,
			"overall minus linux's": h.Values[1].Unbiased - linux.Values[1].Unbiased,
		} {
			squares[attack] += (guess - 3) * (guess - 3)
		}
	}
	// The least deviation of these is 53. Forty errors average under 0.4 of it with chance 1e-9.
	for attack, sum := range squares {
		if miss := math.Sqrt(sum / trials); miss < 21 {
			t.Errorf("%s finds the three devices to within %.1f", attack, miss)
		}
	}
}

func TestUnusedFeatureCountsAsFalse(t *testing.T) {
	v := compile(config.Metric{Type: config.TypeBoolean, Epsilon: 3})
	d := fleet{"true": 100}.on(v)
	d.values = append(d.values, slices.Repeat([]config.Value{{None: true}}, 900)...)
	d.memos = slices.Grow(d.memos, 900)[:1000]
	near(t, find(t, estimate(d.report()).Values, "true"), 100)
}

func TestCandidatesCanBeNamedAfterwards(t *testing.T) {
	v := compile(config.Metric{Type: config.TypeString, MaxBytes: 8, Epsilon: 4, Candidates: []string{"café"}})
	tally := window(0, fleet{"café": 1000, "cafe\u0301": 1000, "走る": 1500, "abcde😀": 1000, "unnamed": 500}.on(v).report())
	candidates := []string{"cafe\u0301", "走る", "abcde😀", "abcde😁"}
	for i := range 2000 {
		candidates = append(candidates, strconv.Itoa(i))
	}
	h := must(Estimate([]Tally{tally}, histogram.Options{Candidates: candidates}))
	sumsToReports(t, h)
	for i, truth := range []float64{2000, 1500, 1000} {
		if near(t, h.Values[i], truth); h.Values[i].Value != []string{"café", "走る", "abcde"}[i] || !h.Values[i].Detected {
			t.Errorf("value %d is %+v", i, h.Values[i])
		}
	}
	// Uncorrected, about 50 would be detected. The step-up rule reaches 12 with a chance under 1e-6.
	if detected := slices.DeleteFunc(slices.Clone(h.Values[3:]), func(v histogram.Value) bool { return !v.Detected }); len(detected) >= 12 || len(h.Values) != 2003 {
		t.Errorf("%d of %d absent strings are detected", len(detected), len(h.Values)-3)
	}
	near(t, *must(Estimate([]Tally{tally}, histogram.Options{Candidates: candidates[:4]})).Other, 500)
	bare := compile(config.Metric{Type: config.TypeString, Epsilon: 1})
	if h := estimate(fleet{"a": 100}.on(bare).report()); len(h.Values) != 0 || h.Other.Estimate != 100 {
		t.Errorf("without candidates: %+v", h)
	}
}

func TestGuaranteeComesFromTheSmallestSet(t *testing.T) {
	v := compile(config.Metric{Values: []string{"a"}, Epsilon: 2})
	part := func(step, pool int64) Part {
		return Part{Version: v, Reports: 1e6, Counters: []int64{8e5, 2e5}, SmallestStep: step, SmallestPool: pool}
	}
	g := must(Estimate([]Tally{window(0, part(1e6, 1000)), window(1, part(10_000, 0))}, histogram.Options{})).Guarantee
	if g.Collector != nil || g.Analyst.Reports != 10_000 || math.Abs(g.Analyst.Epsilon-0.161) > 0.016 {
		t.Errorf("got %+v and %+v", g, g.Analyst)
	}
	for _, phrase := range []string{"7.39 to 1", "10,000 reports", "honest, distinct senders", "do not collude"} {
		if !strings.Contains(g.String(), phrase) {
			t.Errorf("%q lacks %q", g, phrase)
		}
	}
	if text := estimate(part(1, 1)).Guarantee.String(); strings.Contains(text, "central") {
		t.Errorf("one isolated report earns %q", text)
	}
	memoized := compile(config.Metric{Values: []string{"a", "b", "c"}, Epsilon: 1, EpsilonInf: 2, Mechanism: "loloha", HashRange: 2, Devices: 1e5})
	if g := estimate(fleet{"a": 100}.on(memoized).report()).Guarantee; g.EpsilonInf != 2 || !strings.Contains(g.String(), "unchanging value stay within ε = 2") || strings.Contains(g.String(), "any values") {
		t.Errorf("got %q", g)
	}
}

func numbered(n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	return values
}

func zipf(values []string, top int) fleet {
	f := fleet{}
	for i, value := range values {
		f[value] = top / (i + 1)
	}
	return f
}

func TestRoundingKeepsTheSum(t *testing.T) {
	values := numbered(5000)
	sumsToReports(t, estimate(zipf(values, 500).on(compile(config.Metric{Values: values, Epsilon: 2})).report()))
}

func BenchmarkHundredThousandValues(b *testing.B) {
	values := numbered(100_000)
	tally := window(0, zipf(values, 100_000).on(compile(config.Metric{Values: values, Epsilon: 4})).report())
	h, stored := estimate(tally.Parts...), must(tally.MarshalBinary())
	b.Logf("%d counters in %d bytes; JSON has %d", len(tally.Parts[0].Counters), len(stored), len(must(json.Marshal(h))))
	for name, run := range map[string]func(){
		"estimate":  func() { estimate(tally.Parts...) },
		"json":      func() { must(json.Marshal(h)) },
		"top":       func() { h.Top(1000) },
		"marshal":   func() { must(tally.MarshalBinary()) },
		"unmarshal": func() { must(0, new(Tally).UnmarshalBinary(stored)) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}
