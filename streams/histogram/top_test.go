package histogram

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func smallHistogram() *Histogram {
	values := []Value{{Value: "walking", Estimate: 900}, {Value: "running", Estimate: 100}}
	return &Histogram{Metric: "activity", Values: values, Other: &Value{}, Groups: []Group{{Values: values}}, Omitted: []VersionCount{{Reports: 150}}}
}

func TestTopKeepsTheLargest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h, n := new(Histogram), rapid.IntRange(0, 12).Draw(t, "n")
		for _, estimate := range rapid.SliceOfDistinct(rapid.Float64Range(1, 99), rapid.ID).Draw(t, "estimates") {
			h.Values = append(h.Values, Value{Estimate: estimate})
		}
		want := slices.DeleteFunc(slices.Clone(h.Values), func(v Value) bool {
			return len(slices.DeleteFunc(slices.Clone(h.Values), func(w Value) bool { return w.Estimate <= v.Estimate })) >= n
		})
		if top := h.Top(n); !slices.Equal(top.Values, want) || top.Values == nil || top.Truncated != (len(h.Values) > n) || h.Truncated {
			t.Fatalf("got %+v", top)
		}
	})
}

func TestTopFitsInAMessage(t *testing.T) {
	h := smallHistogram()
	// JSON writes each of these bytes as six.
	h.Values = slices.Repeat([]Value{{Value: strings.Repeat("<", 1024), Estimate: 1}}, 2000)
	h.Groups = slices.Repeat([]Group{{Values: h.Values[:3]}}, 2000)
	h.Omitted = make([]VersionCount, 20_000)
	if top := h.Top(1000); jsonSize(top) > MaxTopBytes || len(top.Values) < 50 || !top.Truncated {
		t.Errorf("%d values take %d bytes", len(top.Values), jsonSize(top))
	}
	if top := smallHistogram().Top(1000); !reflect.DeepEqual(top, smallHistogram()) {
		t.Errorf("a small histogram became %+v", top)
	}
}
