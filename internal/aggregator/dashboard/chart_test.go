package dashboard

import (
	"encoding/xml"
	"slices"
	"testing"
	"time"

	"github.com/hushgram/hushgram/streams/histogram"
)

func TestChartPlacesSharesAndLeavesGaps(t *testing.T) {
	var points []trendPoint
	for day, share := range []float64{0.2, 0.4, -1, 0.6} {
		start := time.Date(2027, 1, 1+day, 0, 0, 0, 0, time.UTC)
		point := trendPoint{windowInfo: windowInfo{Start: start, End: start.AddDate(0, 0, 1)}, Final: day < 3}
		if share >= 0 {
			point.Values = []histogram.Value{{Value: "a", Share: histogram.Share{Estimate: share, Low: share - 0.1, High: share + 0.1}}}
		}
		points = append(points, point)
	}
	var picture struct {
		Labels []string `xml:"text"`
		Runs   []struct {
			Dots []struct {
				Y    float64 `xml:"cy,attr"`
				Fill string  `xml:"fill,attr"`
			} `xml:"circle"`
		} `xml:"g"`
	}
	if err := xml.Unmarshal(drawTrend(points, []string{"a"}, defaultChartWidth), &picture); err != nil {
		t.Fatal(err)
	}
	if want := []string{"0%", "20%", "40%", "60%", "Jan 4", "Jan 3", "Jan 2", "Jan 1"}; !slices.Equal(picture.Labels, want) {
		t.Errorf("the labels are %q", picture.Labels)
	}
	if len(picture.Runs) != 2 || len(picture.Runs[0].Dots) != 2 {
		t.Fatalf("the window without an estimate leaves no gap: %+v", picture.Runs)
	}
	// The plot is 224 pixels high, from 0 at pixel 232 to 1.05 times the highest bound of 0.7.
	if first, last := picture.Runs[0].Dots[0], picture.Runs[1].Dots[0]; first.Y != 171 || last.Y != 49.1 || first.Fill != "" || last.Fill != "none" {
		t.Errorf("the first dot is %+v and the last is %+v", first, last)
	}
}
