package analysis

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

var publicArm = config.Dimension{Name: "arm", Values: []string{"a", "b", "c"}, Public: true}

func exactByArm(dimensions ...config.Dimension) *config.Version {
	return compile(config.Metric{Type: config.TypeBoolean, Epsilon: 20, Mechanism: "grr", MinBatch: 10, Dimensions: dimensions})
}

func TestAStoredPartHasNoPublicGroupBelowMinBatch(t *testing.T) {
	v := exactByArm(publicArm)
	rapid.Check(t, func(t *rapid.T) {
		sizes, sent := rapid.SliceOfN(rapid.IntRange(0, 25), 4, 4).Draw(t, "sizes"), fleet{}
		for i, size := range sizes {
			sent[fmt.Sprintf("true;arm=%c", 'a'+i)] = size
		}
		p := sent.on(v).report()
		all := p.Reports
		p.SmallestStep = all
		p.FoldSmallGroups()

		var kept int64
		for group, size := range sizes {
			block := v.PublicBlock(p.Counters, group)
			reports := reportsIn(block)
			kept += reports
			if reports > 0 && (reports < 10 || p.SmallestStep > reports) || block[0]+block[1] != reports {
				t.Fatalf("group %d has the counters %v, and the step is %d", group, block, p.SmallestStep)
			}
			if group < 3 && size >= 10 && reports != int64(size) {
				t.Fatalf("group %d had %d reports, and keeps %d", group, size, reports)
			}
		}
		if kept != p.Reports || all-kept >= 10 || p.GroupsWithheld != (kept < all) {
			t.Fatalf("%d of %d reports are kept, and the part says %d and withheld = %v", kept, all, p.Reports, p.GroupsWithheld)
		}
	})
}

func TestAClaimAgainstTheCollectorIsThatOfTheSmallestGroupInOnePool(t *testing.T) {
	for _, c := range []struct {
		smallest   int
		pool, want int64
	}{
		{12, 62, 12},
		{12, 61, 0},
		{3, 53, 0}, // The claim would give away the size of a withheld group.
	} {
		p := fleet{"true;arm=a": 30, "true;arm=b": 20, "true;arm=c": c.smallest}.on(exactByArm(publicArm)).report()
		p.SmallestPool = c.pool
		p.FoldSmallGroups()
		if p.SmallestPool != c.want {
			t.Errorf("%+v gives a claim for %d reports", c, p.SmallestPool)
		}
	}
}

func TestPublicGroupsCombineByNameOverVersionsAndWindows(t *testing.T) {
	os := config.Dimension{Name: "os", Values: []string{"x"}}
	reordered := config.Dimension{Name: "arm", Values: []string{"b", "a"}, Public: true}
	private := fleet{"true;arm=a": 11}.on(exactByArm(config.Dimension{Name: "arm", Values: []string{"a"}})).report()
	h := must(Estimate([]Tally{
		window(0, fleet{"true": 10}.on(exactByArm()).report(), private),
		window(1, fleet{"true;arm=a;os=x": 10, "false;arm=a;os=x": 30, "true;arm=b": 20}.on(exactByArm(publicArm, os)).report()),
		window(2, fleet{"true;arm=a;os=x": 40}.on(exactByArm(os, reordered)).report()),
	}, histogram.Options{}))
	got := fmt.Sprint(h.Reports, h.OmittedReports(), h.PublicDimensions)
	for _, g := range h.Groups {
		if g.Total.Estimate > 0.5 {
			got += fmt.Sprintf(" %s:%.0f:%.3f", h.GroupName(&g), g.Total.Estimate, find(t, g.Values, "true").Share.Estimate)
		}
	}
	if want := "110 11 [arm] os=x;arm=a:80:0.625 os=;arm=b:20:1.000 os=;arm=:10:1.000"; got != want {
		t.Errorf("the result is %q, want %q", got, want)
	}
}

func TestAPublicGroupIsEstimatedAsAMetricOfItsOwn(t *testing.T) {
	metric := config.Metric{Values: numbered(8), Epsilon: 1}
	alone := compile(metric)
	metric.Dimensions = []config.Dimension{publicArm}
	grouped := fleet{"1;arm=a": 300, "2;arm=a": 700, "3;arm=b": 5000}.on(compile(metric)).report()
	block := grouped.Version.PublicBlock(grouped.Counters, 0)
	own := estimate(Part{Version: alone, Reports: 1000, Counters: block[:len(block)-1]})
	group := estimate(grouped).Groups[0]
	for i, want := range own.Values {
		want.Share.Of = histogram.OfGroup
		if group.Values[i] != want {
			t.Errorf("in the group, a value is %+v, and alone %+v", group.Values[i], want)
		}
	}
}

func TestMeansOfAnotherRangeAreLeftOut(t *testing.T) {
	upTo := func(most float64) *config.Version {
		return compile(config.Metric{Type: config.TypeMean, Max: most, Epsilon: 20})
	}
	h := estimate(fleet{"500": 100}.on(upTo(1000)).report(), fleet{"500": 200, "20": 200}.on(upTo(100)).report())
	if mean := h.Summary.Mean; h.OmittedReports() != 100 || mean.Estimate < 59 || mean.Estimate > 61 {
		t.Errorf("the mean is %+v, and %d reports are left out", mean, h.OmittedReports())
	}
}
