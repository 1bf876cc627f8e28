package analysis

import (
	"slices"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

func TestASmallVersionDoesNotSpoilTheResult(t *testing.T) {
	version := func(buckets int, epsilon float64) *config.Version {
		return compile(config.Metric{Buckets: &config.Buckets{Max: 70, Count: buckets}, Epsilon: epsilon})
	}
	large := fleet{"15": 100_000}.on(version(7, 4)).report()
	for name, c := range map[string]struct {
		small   *config.Version
		counted bool
	}{
		"other buckets":  {version(10, 4), false},
		"far more noise": {version(7, 0.05), false},
		"finer buckets":  {version(14, 4), true},
		"more noise":     {version(7, 1), true},
	} {
		h := estimate(fleet{"15": 100}.on(c.small).report(), large)
		reports, omitted := int64(100_000), []histogram.VersionCount{{Fingerprint: c.small.Fingerprint, Reports: 100}}
		if c.counted {
			reports, omitted = 100_100, nil
		}
		if len(h.Values) != 9 || h.Reports != reports || !slices.Equal(h.Omitted, omitted) {
			t.Errorf("%s: %d buckets, %d reports, and omitted %v", name, len(h.Values), h.Reports, h.Omitted)
		}
	}
}

func TestVersionsOfLikeSizeAreNotJoinedIntoOneBucket(t *testing.T) {
	inBuckets := func(buckets int) *config.Version {
		return compile(config.Metric{Buckets: &config.Buckets{Max: 70, Count: buckets}, Epsilon: 4})
	}
	if h := estimate(fleet{"15": 900}.on(inBuckets(10)).report(), fleet{"15": 1000}.on(inBuckets(7)).report()); len(h.Values) != 9 || h.OmittedReports() != 900 {
		t.Errorf("got %d buckets, and omitted %v", len(h.Values), h.Omitted)
	}
}

func TestASumSaysWhatAnyWindowLacks(t *testing.T) {
	v := compile(config.Metric{Values: []string{"a"}, Epsilon: 2})
	short := window(0, fleet{"a": 100}.on(v).report())
	short.Incomplete = true
	if h := must(Estimate([]Tally{short, window(1, fleet{"a": 100}.on(v).report())}, histogram.Options{})); !h.Incomplete || h.Reports != 200 {
		t.Errorf("got %+v", h)
	}
}

func TestAnAddedValueStaysWithinItsBase(t *testing.T) {
	byOS := []config.Dimension{{Name: "os", Values: []string{"linux"}}}
	older := fleet{"a;os=linux": 200, "x;os=linux": 9800}.on(compile(config.Metric{Values: []string{"a"}, Dimensions: byOS, Epsilon: 2}))
	newer := fleet{"x;os=linux": 200}.on(compile(config.Metric{Values: []string{"a", "x"}, Dimensions: byOS, Epsilon: 2}))
	for range 20 {
		h := estimate(older.trial(), newer.trial())
		sumsToReports(t, h)
		for r := range rowsOf(h) {
			base := h.Reports
			if r.Value.Value == "x" {
				base = 200
			}
			if r.Estimate > float64(base) || r.High > float64(base) {
				t.Fatalf("%+v passes its base of %d", r.Value, base)
			}
		}
	}
}
