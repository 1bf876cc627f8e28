package histogram_test

import (
	"fmt"
	"log"

	"github.com/hushgram/hushgram/streams/histogram"
)

func ExampleParse() {
	h, err := histogram.Parse([]byte(`{"format": 1, "metric": "activity", "reports": 1000, "values": [
		{"value": "walking", "estimate": 700, "unbiased": 700, "low": 660, "high": 740},
		{"value": "running", "estimate": 300, "unbiased": 300, "low": 260, "high": 340}]}`))
	if err != nil {
		log.Fatal(err)
	}
	for _, value := range h.Top(1).Values {
		fmt.Printf("%s: %.0f%% to %.0f%%\n", value.Value, 100*value.Share.Low, 100*value.Share.High)
	}
	// Output: walking: 66% to 74%
}
