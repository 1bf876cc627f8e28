package bus

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hushgram/hushgram/config"
)

// MetricWindow is one window of one metric, across its versions: the unit that is published and
// that becomes final.
type MetricWindow struct {
	Metric string `json:"metric"`
	// Start and End are Unix seconds.
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// MetricWindowOf returns the span that a version's window belongs to.
func MetricWindowOf(version *config.Version, window config.Window) MetricWindow {
	return MetricWindow{Metric: version.Name, Start: version.Start(window).Unix(), End: version.End(window).Unix()}
}

// Period is the span's time as one subject token.
func (s MetricWindow) Period() string { return fmt.Sprintf("%d-%d", s.Start, s.End) }

// Key is the span as two subject tokens.
func (s MetricWindow) Key() string { return s.Metric + "." + s.Period() }

// StartTime is Start in UTC.
func (s MetricWindow) StartTime() time.Time { return time.Unix(s.Start, 0).UTC() }

// EndTime is End in UTC.
func (s MetricWindow) EndTime() time.Time { return time.Unix(s.End, 0).UTC() }

// ParseMetricWindow reads the span that a shelf key ends with.
func ParseMetricWindow(key string) (MetricWindow, bool) {
	tokens := strings.Split(key, ".")
	if len(tokens) < 2 {
		return MetricWindow{}, false
	}
	span, period := MetricWindow{Metric: tokens[len(tokens)-2]}, tokens[len(tokens)-1]
	start, end, _ := strings.Cut(period, "-")
	// A number that fails to parse cannot survive the comparison below.
	span.Start, _ = strconv.ParseInt(start, 10, 64)
	span.End, _ = strconv.ParseInt(end, 10, 64)
	return span, span.Period() == period
}

// Versions lists those that have the span as one of their windows, oldest first.
func (s MetricWindow) Versions(manifest *config.Manifest) []*config.Version {
	var versions []*config.Version
	for _, listed := range manifest.Versions {
		if listed.Name == s.Metric && MetricWindowOf(listed.Version, listed.WindowAt(s.StartTime())) == s {
			versions = append(versions, listed.Version)
		}
	}
	return versions
}

// Deadline is the last arrival that any listed version counts in the span.
func (s MetricWindow) Deadline(manifest *config.Manifest) time.Time {
	var late time.Duration
	for _, version := range s.Versions(manifest) {
		late = max(late, version.Late)
	}
	return s.EndTime().Add(late)
}

// HistogramSubject is where a metric's histograms are announced.
func HistogramSubject(metric string) string { return "histograms." + metric }

// HistogramKey holds a span's latest histogram on the results shelf.
func HistogramKey(metric, period string) string { return "histogram." + metric + "." + period }

// LiveKey holds the tally behind a span's latest live histogram.
func LiveKey(metric, period string) string { return "live." + metric + "." + period }

// FinalKey holds a span's final tally. It is written once.
func FinalKey(metric, period string) string { return "final." + metric + "." + period }
