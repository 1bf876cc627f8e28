package config

import (
	"math"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
)

var publicArm = Dimension{Name: "arm", Values: []string{"a", "b"}, Public: true}

func TestPublicDimensionsShareMemoizedAnswersButNotCounters(t *testing.T) {
	plain := testbed.Must(Compile(Metric{Name: "m", Type: TypeBoolean, Epsilon: 2}))
	public := testbed.Must(Compile(Metric{Name: "m", Type: TypeBoolean, Epsilon: 2, Dimensions: []Dimension{publicArm}}))
	if plain.MemoKey() != public.MemoKey() || plain.CounterKey() == public.CounterKey() {
		t.Error("a public dimension must change the counters' key, and only that")
	}
	if public.Format() != 2 {
		t.Errorf("the format is %d", public.Format())
	}
	if x, err := public.Parse("maybe;arm=b"); err == nil || public.PublicGroup(x) != 1 {
		t.Errorf("a value that does not fit gives %+v: %v", x, err)
	}
}

func TestBadMeansAndPublicDimensionsAreRefused(t *testing.T) {
	for field, metrics := range map[string][]Metric{
		"max":       {{Type: TypeMean}, {Type: TypeMean, Min: 2, Max: 1}, {Type: TypeMean, Max: math.Inf(1)}, {Type: TypeBoolean, Max: 1}},
		"min":       {{Type: TypeMean, Min: math.NaN(), Max: 1}},
		"default":   {{Type: TypeMean, Max: 1, Default: "2"}, {Type: TypeMean, Max: 1, Default: "NaN"}, {Type: TypeMean, Max: 1, Default: "x"}},
		"mechanism": {{Type: TypeMean, Max: 1, Mechanism: "grr"}, {Type: TypeBoolean, Mechanism: "piecewise"}},
		"dimensions": {
			{Type: TypeBoolean, Dimensions: []Dimension{{Name: "x", Values: numbered(MaxPublicGroups), Public: true}}},
			{Type: TypeMean, Max: 1, Dimensions: []Dimension{{Name: "x", Values: numbered(maxMeanGroups)}}},
			{Values: numbered(2000), Mechanism: "hcms", Dimensions: []Dimension{{Name: "x", Values: numbered(400), Public: true}}},
		},
	} {
		for _, m := range metrics {
			m.Name, m.Epsilon = "m", 2
			_, err := Compile(m)
			testbed.WantError(t, err, field+":")
		}
	}
}

func FuzzIncrementsStayInThePayloadsGroup(f *testing.F) {
	v := testbed.Must(Compile(Metric{Name: "m", Type: TypeBoolean, Epsilon: 2, Dimensions: []Dimension{publicArm}}))
	for _, payload := range [][]byte{nil, {0, 1, 1}, {0, 3, 0}, {0, 2, 2}, {0, 0}, {1, 0, 0}} {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		got, err := v.Increments([]uint32{99}, payload)
		want := []uint32{99}
		if len(payload) == 3 && payload[0] == 0 && payload[1] < 3 && payload[2] < 2 {
			want = append(want, uint32(3*payload[1]+payload[2]), uint32(3*payload[1]+2))
		}
		if !slices.Equal(got, want) || (err == nil) != (len(want) > 1) {
			t.Errorf("%x adds to %v: %v", payload, got, err)
		}
	})
}
