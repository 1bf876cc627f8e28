package crowd_test

import (
	"bytes"
	"maps"
	"math"
	"regexp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/privacy"
)

var scheme = crowd.Scheme{Context: "a window", MaxBytes: 32, Shares: 5}

// newAnalyzer follows a rule that drops 0 to 18 reports, and none less than once in 10^8 crowds.
func newAnalyzer(scheme crowd.Scheme, floor int) *crowd.Analyzer {
	return crowd.NewAnalyzer(scheme, testbed.Must(crowd.NewRule(2.25, 1e-8, floor)))
}

func TestAValueOpensOnlyWithEnoughShares(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scheme := crowd.Scheme{Context: "a window", MaxBytes: 32, Shares: rapid.IntRange(1, crowd.MaxShares).Draw(t, "shares")}
		value := rapid.StringN(1, 32, 32).Draw(t, "value")
		analyzer := newAnalyzer(scheme, 1)
		for range scheme.Shares {
			if found := analyzer.Found(scheme.PlainID); len(found) > 0 {
				t.Fatalf("opened too early: %v", found)
			}
			analyzer.Add(scheme.PlainID(value), testbed.Must(scheme.Encode(value)))
		}
		if found := analyzer.Found(scheme.PlainID); !maps.Equal(found, map[string]int64{value: int64(scheme.Shares)}) {
			t.Fatalf("found %v", found)
		}
	})
}

func TestCopiesOfOneShareOpenNothing(t *testing.T) {
	analyzer, payload := newAnalyzer(scheme, 1), testbed.Must(scheme.Encode("rare"))
	for range 1000 {
		analyzer.Add(scheme.PlainID("rare"), payload)
	}
	if found := analyzer.Found(scheme.PlainID); len(found) > 0 || bytes.Contains(payload, []byte("rare")) {
		t.Errorf("found %v", found)
	}
}

func TestAValueInAnotherCrowdIsDiscarded(t *testing.T) {
	analyzer := newAnalyzer(scheme, 1)
	for value, reports := range map[string]int{"common": 25, "stowaway": 30, crowd.Blank: 30} {
		for range reports {
			analyzer.Add(scheme.PlainID("common"), testbed.Must(scheme.Encode(value)))
		}
	}
	if found := analyzer.Found(scheme.PlainID); !maps.Equal(found, map[string]int64{"common": 85}) {
		t.Errorf("found %v", found)
	}
}

// A try succeeds with chance above 0.1, so all 900 fail less than once in 10^40 runs.
func TestFalseSharesDoNotHideAValue(t *testing.T) {
	analyzer := newAnalyzer(scheme, 1)
	for i := range 63 {
		payload := testbed.Must(scheme.Encode("common"))
		if i%3 == 0 {
			payload[len(payload)-20]++
		}
		analyzer.Add(scheme.PlainID("common"), payload)
	}
	if found := analyzer.Found(scheme.PlainID); found["common"] == 0 {
		t.Errorf("found %v", found)
	}
}

// Padding takes the shuffler's drop upon itself. Whoever sent it, with four true reports, must not
// learn from the result whether a fifth device has the value.
func TestPaddingDoesNotShowTheTrueReportsOfACrowd(t *testing.T) {
	copied := testbed.Must(scheme.Encode("guess"))
	for name, padding := range map[string]func() []byte{
		"unopened":      func() []byte { return nil },
		"another value": func() []byte { return testbed.Must(scheme.Encode("other")) },
		"one share":     func() []byte { return copied },
		"false shares": func() []byte {
			payload := testbed.Must(scheme.Encode("guess"))
			payload[len(payload)-20]++
			return payload
		},
	} {
		for genuine, want := range map[int]map[string]int64{5: {}, 40: {"guess": 43}} {
			analyzer := newAnalyzer(scheme, 5)
			analyzer.Add(scheme.PlainID("guess"), copied)
			for range genuine - 1 {
				analyzer.Add(scheme.PlainID("guess"), testbed.Must(scheme.Encode("guess")))
			}
			for range 3 {
				analyzer.Add(scheme.PlainID("guess"), padding())
			}
			if found := analyzer.Found(scheme.PlainID); !maps.Equal(found, want) {
				t.Errorf("%d true reports, padded with %s: found %v", genuine, name, found)
			}
		}
	}
}

// The sample of 64 holds over 32 false shares less than once in 10^12 runs.
func TestFalseSharesThatComeFirstDoNotHideAValue(t *testing.T) {
	analyzer := newAnalyzer(scheme, 5)
	for i := range 1000 {
		payload := testbed.Must(scheme.Encode("common"))
		if i < 100 {
			payload[len(payload)-20]++
		}
		analyzer.Add(scheme.PlainID("common"), payload)
	}
	if found := analyzer.Found(scheme.PlainID); found["common"] != 1000 {
		t.Errorf("found %v", found)
	}
}

func TestBlindedIDsMatchOnlyWithinAValueAndARelease(t *testing.T) {
	unmasker, blinder := crowd.NewUnmasker([32]byte{1}), crowd.NewBlinder([32]byte{2})
	read := func(blinder crowd.Blinder, value string) crowd.ID {
		return testbed.Must(unmasker.Unmask(testbed.Must(blinder.Blind(unmasker.Masker().Mask(scheme, value)))))
	}
	id := read(blinder, "a")
	if id != read(blinder, "a") || id != blinder.ID(scheme, "a") {
		t.Error("one value has two ids")
	}
	if id == read(blinder, "b") || id == read(crowd.NewBlinder([32]byte{3}), "a") || id == scheme.PlainID("a") {
		t.Error("an id matches another value's, another release's or the plain one")
	}
	if first, second := read(blinder, crowd.Blank), read(blinder, crowd.Blank); first == second {
		t.Error("blanks form a crowd")
	}
	if first, second := unmasker.Masker().Mask(scheme, "a"), unmasker.Masker().Mask(scheme, "a"); bytes.Equal(first, second) {
		t.Error("the first stage can match two reports")
	}
	if _, err := blinder.Blind(make([]byte, crowd.MaskedSize)); err == nil {
		t.Error("the identity was accepted")
	}
}

func TestADeviceSendsTheSameNumberOfReportsWhateverItHolds(t *testing.T) {
	encoder := crowd.Encoder{Reports: 3, Separator: ",", Filter: regexp.MustCompile(`^[a-z]+$`), Rate: 1, Cut: func(s string) string { return s }}
	for text, want := range map[string][]string{"": {"", "", ""}, "a, 1,a": {"", "", "a"}, "c,b,a": {"a", "b", "c"}} {
		if got := slices.Sorted(slices.Values(encoder.Values(privacy.NewRand(), text))); !slices.Equal(got, want) {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestSamplingAndTheChoiceOfFragmentsAreFair(t *testing.T) {
	const devices = 50_000
	encoder, random := crowd.Encoder{Reports: 2, Separator: " ", Rate: 0.4, Cut: func(s string) string { return s }}, privacy.NewRand()
	sent := map[string]float64{}
	for range devices {
		for _, value := range encoder.Values(random, "a b c d") {
			sent[value]++
		}
	}
	tolerance := math.Sqrt(math.Log(2*4/1e-7) / (2 * devices)) // Hoeffding's bound
	for _, value := range []string{"a", "b", "c", "d"} {
		if share := sent[value] / devices; math.Abs(share-0.4*2/4) > tolerance {
			t.Errorf("%s is sent by %.3f of devices", value, share)
		}
	}
}

func FuzzAnalyzer(f *testing.F) {
	single := crowd.Scheme{Context: "a window", MaxBytes: 8, Shares: 1}
	f.Add(testbed.Must(single.Encode("value")))
	f.Add(testbed.Must(single.Encode(crowd.Blank)))
	f.Fuzz(func(t *testing.T, payload []byte) {
		analyzer := newAnalyzer(single, 1)
		analyzer.Add(single.PlainID("value"), payload)
		for value := range analyzer.Found(single.PlainID) {
			if value != "value" {
				t.Errorf("found %q in another value's crowd", value)
			}
		}
	})
}
