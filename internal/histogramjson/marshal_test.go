package histogramjson

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/hushgram/hushgram/streams/histogram"
)

func TestMarshalAgreesWithPlainEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"", "plain", "é", `"values":null`, `back\`, "<\n>", "\xff"}
	for size := range 50 {
		h := &histogram.Histogram{Metric: names[size%len(names)], Groups: make([]histogram.Group, size%2)}
		for range size {
			value := histogram.Value{Value: names[random.IntN(len(names))], Estimate: float64(random.IntN(3)) / 7, Detected: random.IntN(2) == 0}
			if random.IntN(5) == 0 {
				value.True = new(random.Int64N(3))
			}
			h.Values = append(h.Values, value)
		}
		want, _ := json.Marshal(h)
		if got, err := Marshal(h); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
	}
}
