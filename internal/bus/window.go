package bus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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

// MetricWindowOf returns the metric window that a version's window belongs to.
func MetricWindowOf(version *config.Version, window config.Window) MetricWindow {
	return MetricWindow{Metric: version.Name, Start: version.Start(window).Unix(), End: version.End(window).Unix()}
}

// Period is the window's time as one subject token.
func (w MetricWindow) Period() string { return fmt.Sprintf("%d-%d", w.Start, w.End) }

// Key is the window as two subject tokens.
func (w MetricWindow) Key() string { return w.Metric + "." + w.Period() }

// StartTime is Start in UTC.
func (w MetricWindow) StartTime() time.Time { return time.Unix(w.Start, 0).UTC() }

// EndTime is End in UTC.
func (w MetricWindow) EndTime() time.Time { return time.Unix(w.End, 0).UTC() }

// Overlaps reports whether the window overlaps [from, to). A zero time leaves that side open.
func (w MetricWindow) Overlaps(from, to time.Time) bool {
	return w.EndTime().After(from) && (to.IsZero() || w.StartTime().Before(to))
}

// LostBetween reports whether windows of the results have a gap in which damage may have taken a whole result.
func (s DocumentStore) LostBetween(ctx context.Context, windows []MetricWindow) (bool, error) {
	if len(windows) == 0 {
		return false, nil
	}
	windows = slices.SortedFunc(slices.Values(windows), func(a, b MetricWindow) int { return cmp.Compare(a.Start, b.Start) })
	covered := windows[0].End
	for _, window := range windows {
		if window.Start > covered {
			state, err := s.State(ctx, "")
			return slices.ContainsFunc(state.Losses, func(loss Loss) bool { return loss.To.Unix() >= covered }), err
		}
		covered = max(covered, window.End)
	}
	return false, nil
}

// ParseMetricWindow reads the metric window that a document's key ends with.
func ParseMetricWindow(key string) (MetricWindow, bool) {
	tokens := strings.Split(key, ".")
	if len(tokens) < 2 {
		return MetricWindow{}, false
	}
	window, period := MetricWindow{Metric: tokens[len(tokens)-2]}, tokens[len(tokens)-1]
	start, end, _ := strings.Cut(period, "-")
	// Parse errors can be ignored, because the comparison below then fails.
	window.Start, _ = strconv.ParseInt(start, 10, 64)
	window.End, _ = strconv.ParseInt(end, 10, 64)
	return window, window.Period() == period
}

// Versions lists the metric's versions that have this window, oldest first.
func (w MetricWindow) Versions(manifest *config.Manifest) []*config.Version {
	var versions []*config.Version
	for _, listed := range manifest.Versions {
		if listed.Name == w.Metric && MetricWindowOf(listed.Version, listed.WindowAt(w.StartTime())) == w {
			versions = append(versions, listed.Version)
		}
	}
	return versions
}

// Deadline is the latest time at which a report of any listed version may arrive and still count.
func (w MetricWindow) Deadline(manifest *config.Manifest) time.Time {
	var late time.Duration
	for _, version := range w.Versions(manifest) {
		late = max(late, version.Late)
	}
	return w.EndTime().Add(late)
}

// HistogramSubject is where a metric's histograms are announced.
func HistogramSubject(metric string) string { return "histograms." + metric }

// HistogramKey holds a window's latest histogram in the results stream.
func HistogramKey(metric, period string) string { return "histogram." + metric + "." + period }

// LiveKey holds the tally behind a window's latest live histogram.
func LiveKey(metric, period string) string { return "live." + metric + "." + period }

// FinalKey holds a window's final tally. It is written once.
func FinalKey(metric, period string) string { return "final." + metric + "." + period }
