package analysis

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

var systems = []config.Dimension{{Name: "os", Values: []string{"linux", "windows", "plan9"}}}

func crashes(epsilon float64) config.Metric {
	return config.Metric{Type: config.TypeBoolean, Dimensions: systems, Epsilon: epsilon}
}

func TestAShareIsOfItsOwnGroup(t *testing.T) {
	all := fleet{"true;os=linux": 4000, "false;os=linux": 6000, "true;os=windows": 6800, "false;os=windows": 61_200, "false;os=other": 22_000}
	h := estimate(all.on(compile(crashes(4))).report())
	for name, c := range map[string]struct {
		share histogram.Share
		want  float64
		of    histogram.Base
	}{
		"crashes on Linux":   {h.Groups[0].Values[1].Share, 0.4, histogram.OfGroup},
		"crashes on Windows": {h.Groups[1].Values[1].Share, 0.1, histogram.OfGroup},
		"Linux":              {h.Groups[0].Total.Share, 0.1, histogram.OfReports},
		"crashes":            {h.Values[1].Share, 0.108, histogram.OfReports},
	} {
		// No deviation here is above 0.004.
		if math.Abs(c.share.Estimate-c.want) > sigmas*0.004 || c.share.High-c.share.Low > 0.02 || c.share.Of != c.of {
			t.Errorf("the share of %s is %+v, want %v of %s", name, c.share, c.want, c.of)
		}
	}
}

func TestSharesInGroupsCoverAndAreNotShrunk(t *testing.T) {
	enum := config.Metric{Values: []string{"a", "b", "c", "d", "e"}, Dimensions: systems, Epsilon: 3}
	unary, memoized := crashes(8), crashes(2)
	unary.Mechanism = "oue"
	memoized.EpsilonInf, memoized.Mechanism, memoized.Devices = 2.2, "l-grr", 1e5
	rate := func(crashed, fine int) fleet {
		return fleet{"true;os=linux": crashed, "false;os=linux": fine, "true;os=windows": 300, "false;os=windows": 300}
	}
	for name, c := range map[string]struct {
		metric  config.Metric
		fleet   fleet
		windows int
		truth   float64
		// interior says that the group's shares are far enough from 0 and 1 for their error to be normal.
		interior bool
	}{
		"common":         {crashes(2), rate(400, 600), 1, 0.4, true},
		"1%":             {crashes(6), rate(20, 1980), 1, 0.01, true},
		"1% of a range":  {crashes(5), rate(10, 990), 4, 0.01, true},
		"enum":           {enum, fleet{"b;os=linux": 300, "a;os=linux": 700, "c;os=windows": 500}, 1, 0.3, false},
		"memoized range": {memoized, rate(400, 600), 5, 0.4, true},
		"nobody":         {crashes(2), rate(0, 1000), 1, 0, false},
		"two devices":    {unary, rate(2, 998), 1, 0.002, false},
		"all but two":    {unary, rate(998, 2), 1, 0.998, false},
		"tiny group":     {crashes(1), rate(10, 10), 1, 0.5, false},
	} {
		t.Run(name, func(t *testing.T) {
			v := compile(c.metric)
			var shares []float64
			var misses, width float64
			for range trials {
				d := c.fleet.on(v)
				var tallies []Tally
				for day := range c.windows {
					tallies = append(tallies, window(day, d.report()))
				}
				s := must(Estimate(tallies, histogram.Options{})).Groups[0].Values[1].Share
				shares, width = append(shares, s.Estimate), width+(s.High-s.Low)/trials
				misses += float64(one(c.truth < s.Low || c.truth > s.High))
			}
			mean, standardError := meanAndError(shares)
			// The real width over the stated one has a deviation of 0.05, as for counts.
			ratio := 2 * 1.96 * standardError * math.Sqrt(trials) / width
			t.Logf("%v misses, a mean of %.4f, and %.2f of the stated error", misses, mean, ratio)
			if misses > mostMisses || c.interior && (math.Abs(mean-c.truth) > sigmas*standardError || ratio < 0.5 || ratio > 1.3) {
				t.Fail()
			}
		})
	}
}

// The interval of a range allows for memoized noise that repeats in every window. That must not
// pull a rate toward the values that nobody holds, when the reports show it clearly.
func TestARareValueKeepsItsShareOverARange(t *testing.T) {
	const windows, epsilon = 30, 2
	v := compile(config.Metric{Values: strings.Split("abcdefgh", ""), Epsilon: epsilon, EpsilonInf: epsilon + 1, Mechanism: "l-grr"})
	// Each counter is what is expected of 1,980 devices with a and 20 with b, so there is no chance in the test.
	part, odds := Part{Version: v}, math.Exp(epsilon)
	for _, holders := range []float64{1980, 20, 0, 0, 0, 0, 0, 0, 0} {
		counter := int64(math.Round((2000 + holders*(odds-1)) / (odds + 8)))
		part.Counters, part.Reports = append(part.Counters, counter), part.Reports+counter
	}
	var tallies []Tally
	for day := range windows {
		tallies = append(tallies, window(day, part))
	}
	if b := must(Estimate(tallies, histogram.Options{})).Values[1]; math.Abs(b.Estimate/b.Unbiased-1) > 0.15 || math.Abs(b.Share.Estimate-0.01) > 0.002 {
		t.Errorf("a rate of 1%% reads %+v", b)
	}
}

func TestEveryFigureStaysWithinItsBase(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var parts []Part
		for i := range rapid.IntRange(1, 3).Draw(t, "versions") {
			m := config.Metric{
				Values:  rapid.Permutation([]string{"a", "b", "c", "d"}).Draw(t, "values")[:rapid.IntRange(1, 4).Draw(t, "listed")],
				Epsilon: rapid.Float64Range(0.5, 8).Draw(t, "epsilon"), MinBatch: 1 + i,
			}
			suffix := ""
			if rapid.Bool().Draw(t, "breakdown") {
				m.Dimensions, suffix = systems, ";os=linux"
			}
			parts = append(parts, fleet{"a" + suffix: rapid.IntRange(3, 300).Draw(t, "a"), "b" + suffix: rapid.IntRange(0, 300).Draw(t, "b")}.on(compile(m)).report())
		}
		h := estimate(parts...)
		unmarked := map[*histogram.Group]float64{}
		for r := range rowsOf(h) {
			base, s := float64(h.Reports), r.Share
			if r.OutOf > 0 {
				base = float64(r.OutOf)
			} else if !r.total {
				unmarked[r.group] += s.Estimate
			}
			if r.group != nil {
				base = min(base, r.group.Total.High)
			}
			if !(r.High <= base && r.Estimate <= r.High && 0 <= s.Low && s.Low <= s.Estimate && s.Estimate <= s.High && s.High <= 1) || unmarked[r.group] > 1.001 {
				t.Fatalf("%+v has a base of %v, and shares sum to %v", r.Value, base, unmarked[r.group])
			}
		}
	})
}

func TestResultsWithoutSharesGainThem(t *testing.T) {
	line, _, _ := bytes.Cut(must(os.ReadFile("testdata/first_release.jsonl")), []byte("\n"))
	h := must(histogram.Parse(line))
	if v := h.Values[2]; v.Estimate != 5000 || v.Share != (histogram.Share{Estimate: 0.25, Low: 0.235, High: 0.265, Of: histogram.OfReports}) || h.Summary.Mean.Estimate != 1.5 {
		t.Errorf("read %+v", h)
	}

	h = estimate(fleet{"true;os=linux": 4000, "false;os=linux": 6000, "false;os=windows": 20_000}.on(compile(crashes(2))).report())
	want := h.Groups[0].Values[1].Share
	got := must(histogram.Parse([]byte(strings.ReplaceAll(string(must(json.Marshal(h))), `"share"`, `"unread"`)))).Groups[0].Values[1].Share
	if math.Abs(got.Estimate-want.Estimate) > 1e-6 || math.Abs(got.Low-want.Low) > 0.003 || math.Abs(got.High-want.High) > 0.003 || got.Of != histogram.OfGroup {
		t.Errorf("the share is %+v, and %+v from the counters", got, want)
	}
}
