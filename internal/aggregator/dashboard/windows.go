package dashboard

import (
	"net/http"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams"
)

// maxRangeWindows allows a year of hourly windows.
const maxRangeWindows = 10_000

type windowInfo struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

type listedWindow struct {
	windowInfo
	// Latest marks the window that a request gets if it names none. It need not be the last in the list.
	Latest bool `json:"latest,omitempty"`
}

func describeWindow(window streams.Window) windowInfo {
	return windowInfo{ID: window.Period(), Start: window.StartTime(), End: window.EndTime()}
}

func (d *dashboard) serveWindows(w http.ResponseWriter, r request) error {
	period, err := r.timeRange("")
	if err != nil {
		return err
	}
	windows, err := d.windows(r)
	if err != nil {
		return err
	}
	var latest streams.Window
	if len(windows) > 0 {
		latest, err = d.index.latest(r.Context(), windows)
		if err != nil {
			return err
		}
	}
	infos := []listedWindow{}
	for _, window := range period.filter(windows) {
		infos = append(infos, listedWindow{describeWindow(window), window == latest})
	}
	return writeJSON(w, infos)
}

// windows lists those of the request's metric, oldest first. A retired metric is known for as
// long as it has results.
func (d *dashboard) windows(r request) ([]streams.Window, error) {
	if err := config.CheckName(r.metric); err != nil {
		return nil, notFoundf("%v", err)
	}
	windows, err := d.index.windows(r.Context(), r.metric)
	if err != nil || len(windows) > 0 {
		return windows, err
	}
	current, err := d.control.Refresh(r.Context())
	if err == nil && !slices.Contains(current.Manifest.Metrics(), r.metric) {
		err = notFoundf("%v", bus.UnknownMetric(current.Manifest, r.metric))
	}
	return nil, err
}

// filter keeps the windows that overlap the range.
func (t timeRange) filter(windows []streams.Window) (kept []streams.Window) {
	for _, window := range windows {
		if window.Overlaps(t.from, t.to) {
			kept = append(kept, window)
		}
	}
	return kept
}

// chosenWindows gives the windows of the range whose parameters have the prefix. Without a range,
// they end at the request's window or the latest. If last is not zero, it keeps only that many.
// There is at least one.
func (d *dashboard) chosenWindows(r request, prefix string, last int) ([]streams.Window, error) {
	period, err := r.timeRange(prefix)
	if err != nil {
		return nil, err
	}
	windows, err := d.windows(r)
	if err != nil {
		return nil, err
	}
	switch id := r.query.Get("window"); {
	case period.isSet() && id != "" && prefix == "":
		return nil, badRequestf("both window and a range are given; use one of them")
	case period.isSet():
		windows = period.filter(windows)
		if len(windows) == 0 {
			return nil, notFoundf("%s has no result between %sfrom and %[2]sto; choose a range from its list of windows", r.metric, prefix)
		}
	case id != "":
		window, _ := bus.ParseMetricWindow(r.metric + "." + id)
		at, listed := slices.BinarySearchFunc(windows, window, bus.CompareWindows)
		if !listed || window.Period() != id {
			return nil, notFoundf("%s has no window %.70q; use an id from its list of windows", r.metric, id)
		}
		windows = windows[:at+1]
	case len(windows) == 0:
		return nil, notFoundf("%s has no result yet; wait for enough reports, or for its window to end", r.metric)
	default:
		latest, err := d.index.latest(r.Context(), windows)
		if err != nil {
			return nil, err
		}
		windows = windows[:slices.Index(windows, latest)+1]
	}
	if last == 0 && !period.isSet() {
		last = 1
	}
	if last > 0 {
		windows = windows[max(len(windows)-last, 0):]
	}
	if len(windows) > maxRangeWindows {
		return nil, badRequestf("the range has %d windows; choose one with at most %d", len(windows), maxRangeWindows)
	}
	return windows, nil
}
