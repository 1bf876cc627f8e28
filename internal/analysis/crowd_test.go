package analysis_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/streams/histogram"
)

// crowdMetric has a mean drop of 7.
func crowdMetric(t *testing.T, sample float64) *config.Version {
	v, err := config.Compile(config.Metric{Name: "words", Mechanism: "crowd", Epsilon: 2.25, Delta: 1e-6, CrowdOptions: config.CrowdOptions{Sample: sample}})
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func crowdDay(day int, part analysis.Part) analysis.Tally {
	start := part.Version.Start(config.Window(day))
	return analysis.Tally{Metric: "words", Start: start, End: start.Add(24 * time.Hour), Final: true, Parts: []analysis.Part{part}}
}

// crowdDays estimates one window for each map that is not nil.
func crowdDays(t *testing.T, sample float64, days ...map[string]int64) *histogram.Histogram {
	var tallies []analysis.Tally
	for day, found := range days {
		if found == nil {
			continue
		}
		part := analysis.Part{Version: crowdMetric(t, sample)}
		part.AddFound(found)
		tallies = append(tallies, crowdDay(day, part))
	}
	h, err := analysis.Estimate(tallies, histogram.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestAWindowThatMissedAValueWidensItsInterval(t *testing.T) {
	h := crowdDays(t, 0, map[string]int64{"both": 50, "one": 5}, map[string]int64{"both": 30})
	both, one := h.Values[0], h.Values[1]
	if h.Reports != 106 || both.Value != "both" || both.Estimate != 94 || both.High > 96 || both.Low < 92 {
		t.Errorf("got %+v of %d reports", both, h.Reports)
	}
	// The second day may have had up to 12 that did not survive.
	if one.Estimate != 12 || one.Low > 11 || one.High < 25 || one.High > 26 {
		t.Errorf("got %+v", one)
	}
}

func TestAWindowWithoutAResultWidensEveryInterval(t *testing.T) {
	day := map[string]int64{"a": 5}
	if v := crowdDays(t, 0, day, nil, nil, day).Values[0]; v.Estimate != 24 || v.High < 49 || v.High > 50 {
		t.Errorf("got %+v", v)
	}
}

func TestAValueFoundUnderOneOfTwoKeysHasAWiderInterval(t *testing.T) {
	part := analysis.Part{Version: crowdMetric(t, 0)}
	part.AddFound(map[string]int64{"both": 50, "one": 5})
	part.AddFound(map[string]int64{"both": 30})
	h, err := analysis.Estimate([]analysis.Tally{crowdDay(0, part)}, histogram.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if both, one := h.Values[0], h.Values[1]; both.High > 96 || one.High < 25 || one.High > 26 {
		t.Errorf("got %+v and %+v", both, one)
	}
}

func TestSamplingScalesACrowdAndItsInterval(t *testing.T) {
	// 100 of 1,000 were sampled, with a deviation of 10.4 at the upper end.
	if v := crowdDays(t, 0.1, map[string]int64{"a": 93}).Values[0]; v.Estimate != 1000 || v.High < 1209 || v.High > 1210 {
		t.Errorf("got %+v", v)
	}
}

func TestFoundValuesReadBackAsAList(t *testing.T) {
	h := crowdDays(t, 0, map[string]int64{`a,"b"`: 9, "value": 10, "=1+1": 8, "two\nlines": 7, " spaced": 6, "\x1b[2J": 5})
	var list strings.Builder
	leftOut, err := render.WriteList(&list, h)
	path := filepath.Join(t.TempDir(), "found.txt")
	if err != nil || os.WriteFile(path, []byte(list.String()), 0o600) != nil {
		t.Fatal(err)
	}
	if values, err := table.ReadList(path); err != nil || leftOut != 3 || !slices.Equal(values, []string{"value", `a,"b"`, "=1+1"}) {
		t.Errorf("read %q, with %d left out: %v", values, leftOut, err)
	}
}

func TestOnlyAValueThatNoDropCouldHideHasAnUnbiasedCount(t *testing.T) {
	// The floor is 5 and the largest drop 14, so a crowd of 19 always survives.
	large := map[string]int64{"large": 500, "near": 18, "missed": 500}
	h := crowdDays(t, 0, large, map[string]int64{"large": 19, "near": 500})
	var printed strings.Builder
	if err := errors.Join(render.Write(&printed, render.JSON, h), render.Write(&printed, render.CSV, h)); err != nil {
		t.Fatal(err)
	}
	text := printed.String()
	if strings.Count(text, `"unbiased":`) != 1 || strings.Count(text, `"censored":true`) != 2 {
		t.Errorf("got %s", text)
	}
	for _, want := range []string{`"unbiased":533`, ",large,533,533,", ",near,532,,", ",missed,507,,", ",4.5\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("%s lacks %s", text, want)
		}
	}
	if v := crowdDays(t, 0, large, nil, large).Values[0]; !v.Censored {
		t.Errorf("a window without a result may have had the value, yet it is %+v", v)
	}
	if v := crowdDays(t, 0.1, map[string]int64{"sampled": 25}).Values[0]; !v.Censored {
		t.Errorf("another sample may have missed the value, yet it is %+v", v)
	}
}
