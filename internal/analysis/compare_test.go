package analysis

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

var privateOS = config.Dimension{Name: "os", Values: []string{"x", "y"}}

func TestAComparisonGivesTheDifferenceAndTheRatio(t *testing.T) {
	sent := fleet{"true;arm=a;os=x": 40, "true;arm=a;os=y": 60, "false;arm=a": 900, "true;arm=b;os=y": 130, "false;arm=b;os=x": 870}
	tallies := []Tally{window(0, sent.on(exactByArm(publicArm, privateOS)).report())}
	q := histogram.Question{A: arm("a"), B: arm("b")}
	c := must(Compare(tallies, tallies, q))
	// Newcombe's interval for 130/1000 − 100/1000 with continuity correction is 0.0012 to 0.0589.
	got := fmt.Sprintf("%d %.2f %.3f %.3f %.2f %s %s", c.B.Reports, c.Difference.Estimate, c.Difference.Low, c.Difference.High, c.Ratio.Estimate, c.Verdict, c.About)
	if want := "1000 0.03 0.001 0.059 1.30 higher population"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	q.Ongoing = true
	if c := must(Compare(tallies, tallies, q)); c.Verdict != histogram.Unclear || !c.AnyTime {
		t.Errorf("allowing for repeated looks gives %+v", c)
	}
	q.A, q.B, q.NoiseOnly = q.B, q.A, true
	if c := must(Compare(tallies, tallies, q)); c.Verdict != histogram.Lower || c.Difference.High > -0.028 {
		t.Errorf("without noise or sampling, got %+v", c)
	}
}

func TestABadQuestionNamesItsCause(t *testing.T) {
	d := fleet{"true;arm=a": 10}.on(exactByArm(publicArm, privateOS))
	days := d.days(0, 3)
	for want, c := range map[string]struct {
		a, b []Tally
		q    histogram.Question
	}{
		`no dimension "arch"`:  {days, days, histogram.Question{A: map[string]string{"arch": "1"}, B: map[string]string{"arch": "2"}}},
		`no value "z"`:         {days, days, histogram.Question{A: arm("a"), B: arm("z")}},
		`no value "maybe"`:     {days, days, histogram.Question{A: arm("b"), B: arm("c"), Values: []string{"maybe"}}},
		`no statistic "p50"`:   {days, days, histogram.Question{A: arm("a"), B: arm("b"), Statistic: "p50"}},
		"different dimensions": {days, days, histogram.Question{A: arm("a")}},
		"are the same":         {days, days, histogram.Question{}},
		"share 1 of":           {days[:2], days[1:], histogram.Question{}},
		"no window":            {nil, days, histogram.Question{}},
	} {
		if _, err := Compare(c.a, c.b, c.q); !errors.Is(err, histogram.ErrBadQuestion) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTwoRangesLeaveOutALongerWindowThatOverlapsTheOtherSide(t *testing.T) {
	days := fleet{"true;arm=a": 10}.on(exactByArm(publicArm)).days(0, 3)
	week := window(0, fleet{"false;arm=a": 500}.on(exactByArm(publicArm, privateOS)).report())
	week.End = week.Start.AddDate(0, 0, 7)
	c := must(Compare([]Tally{week, days[1]}, []Tally{week, days[2]}, histogram.Question{}))
	for i, s := range []histogram.Side{c.A, c.B} {
		if day := days[i+1]; s.Reports != 10 || s.OmittedReports != 500 || !s.WindowStart.Equal(day.Start) || !s.WindowEnd.Equal(day.End) {
			t.Errorf("got %+v, want just the day from %v", s, day.Start)
		}
	}
	if _, err := Compare([]Tally{week}, days[2:], histogram.Question{}); !errors.Is(err, histogram.ErrBadQuestion) || !strings.Contains(err.Error(), "further apart") {
		t.Errorf("comparing a week with one of its days gives %v", err)
	}
	all := append(days, week)
	if c := must(Compare(all, all, histogram.Question{A: arm("b"), B: arm("a")})); c.B.Reports != 530 {
		t.Errorf("a group in all windows has %d reports, want 530", c.B.Reports)
	}
}

func TestEveryTypeRollsUpOverPublicAndPrivateDimensions(t *testing.T) {
	arch := config.Dimension{Name: "arch", Values: []string{"p"}}
	for name, c := range map[string]struct {
		metric    config.Metric
		low, high string
	}{
		"enum":   {config.Metric{Values: []string{"v", "w"}}, "w", "v"},
		"set":    {config.Metric{Type: config.TypeSet, Values: []string{"v", "w"}, MaxFlags: 1}, "w", "v"},
		"mean":   {config.Metric{Type: config.TypeMean, Max: 1}, "0", "1"},
		"number": {config.Metric{Buckets: &config.Buckets{Edges: []float64{0, 1, 2}}}, "1", "-1"},
	} {
		c.metric.Epsilon, c.metric.MinBatch, c.metric.Dimensions = 16, 1, []config.Dimension{privateOS, publicArm, arch}
		sent := fleet{c.high + ";os=x;arm=a;arch=p": 100, c.low + ";os=x;arm=b": 300, c.high + ";os=y;arm=a": 200, c.low + ";os=y;arm=a;arch=p": 200}
		tallies := sent.on(compile(c.metric)).days(0, 2)
		type group struct{ size, figure float64 }
		for by, want := range map[string]map[string]group{
			"os":  {"os=x": {800, 0.25}, "os=y": {800, 0.5}, "os=": {}},
			"arm": {"arm=a": {1000, 0.6}, "arm=b": {600, 0}},
			"":    {},
		} {
			h := must(Estimate(tallies, histogram.Options{By: strings.Fields(by)}))
			if len(h.Groups) != len(want) {
				t.Fatalf("%s by %q has %d groups", name, by, len(h.Groups))
			}
			for _, g := range h.Groups {
				truth := want[h.GroupName(&g)]
				near(t, g.Total, truth.size)
				var got histogram.Share
				if name == "mean" {
					got.Estimate, got.Low, got.High = g.Summary.Mean.Estimate, g.Summary.Mean.Low, g.Summary.Mean.High
				} else {
					got = g.Values[0].Share
				}
				if width := got.High - got.Low; truth.size > 0 && (width > 0.4 || math.Abs(got.Estimate-truth.figure) > 2*width) {
					t.Errorf("%s in %s is %+v, want %v", name, h.GroupName(&g), got, truth.figure)
				}
			}
		}
	}
}

func TestNamedValuesAddUpWithTheirCovariance(t *testing.T) {
	v := compile(config.Metric{Values: []string{"a", "b", "c"}, Closed: true, Epsilon: 2, Dimensions: []config.Dimension{publicArm}})
	tallies := inArms(fleet{"a": 300, "b": 200, "c": 500}, fleet{"c": 1000}).on(v).days(0, 2)
	h := must(Estimate(tallies, histogram.Options{Add: []string{"a", "b"}}))
	near(t, *h.Sum, 1000)
	near(t, *h.Groups[1].Sum, 0)
	// The two values are all that the third is not, so their sum has its noise.
	g := h.Groups[0]
	if math.Abs(g.Sum.Unbiased+g.Values[2].Unbiased-2000) > 0.01 || math.Abs(deviation(*g.Sum)/deviation(g.Values[2])-1) > 0.1 || g.Sum.Share.Of != histogram.OfGroup {
		t.Errorf("a + b is %+v, and c is %+v", g.Sum, g.Values[2])
	}
}

func TestMemoizedRangesAreNoWiderThanSingleWindows(t *testing.T) {
	days := fleet{"true": 300, "false": 700}.on(compile(config.Metric{Type: config.TypeBoolean, Epsilon: 1})).days(0, 14)
	width := func(a, b []Tally) float64 {
		d := must(Compare(a, b, histogram.Question{})).Difference
		return d.High - d.Low
	}
	if weeks, single := width(days[:7], days[7:]), width(days[:1], days[7:8]); weeks > 0.8*single {
		t.Errorf("the difference of two weeks has width %v, and that of two days %v", weeks, single)
	}
}
