package aggregator

import (
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/packed"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

func TestTheStoredFormsOfAHistogramFollowItsSize(t *testing.T) {
	for _, size := range []int{3, 5000, maxPlainValues + 1} {
		h := &histogram.Histogram{Format: histogram.FormatVersion, Metric: "m", Reports: 100, Final: true}
		for i := range size {
			h.Values = append(h.Values, histogram.Value{Value: strconv.Itoa(i), Estimate: float64(i % 7)})
		}
		h.CompleteShares()
		forms := testbed.Must(encodeHistogram(h))

		// A reader of the first release gets the plain form.
		plain, err := histogram.Parse(forms.plain)
		if size > maxPlainValues {
			if err == nil || !strings.Contains(err.Error(), "upgrade") {
				t.Errorf("the stand-in for %d values gives %v", size, err)
			}
		} else if !reflect.DeepEqual(plain, h) {
			t.Errorf("the JSON of %d values differs: %v", size, err)
		}
		if size == 3 {
			if forms.packed != nil || forms.preview != nil {
				t.Error("a small histogram has more than one form")
			}
			continue
		}
		if !reflect.DeepEqual(testbed.Must(packed.Decode(forms.packed)).Unpack(), h) || len(forms.packed) > 10*size {
			t.Errorf("the packed form of %d values differs, or is too large at %d bytes", size, len(forms.packed))
		}
		if preview := testbed.Must(histogram.Parse(forms.preview)); len(preview.Values) != previewValues || !preview.Truncated || !preview.Final {
			t.Errorf("the preview of %d values has %d", size, len(preview.Values))
		}
	}
}
