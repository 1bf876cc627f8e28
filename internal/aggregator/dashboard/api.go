package dashboard

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/streams"
)

// metricInfo describes the newest version of a metric.
type metricInfo struct {
	Name          string `json:"name"`
	Description   string `json:"description,omitempty"`
	Type          string `json:"type"`
	WindowSeconds int64  `json:"window_seconds"`
	MinBatch      int    `json:"min_batch"`
	// Live is false if a window's result appears only once it is final.
	Live bool `json:"live"`
}

func (d *dashboard) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	current, err := d.control.Refresh(r.Context())
	if err != nil {
		return err
	}
	newest := map[string]*config.Version{}
	for _, listed := range current.Manifest.Versions {
		newest[listed.Name] = listed.Version
	}
	infos := []metricInfo{}
	for _, name := range current.Manifest.Metrics() {
		version := newest[name]
		infos = append(infos, metricInfo{
			Name: name, Description: version.Description, Type: version.Type, WindowSeconds: int64(version.Window / time.Second),
			MinBatch: version.MinBatch, Live: version.Release == config.ReleaseLive && version.Crowd == nil,
		})
	}
	return writeJSON(w, infos)
}

// windows lists those of the request's metric, oldest first. A retired metric is known for as
// long as it has results.
func (d *dashboard) windows(r *http.Request) ([]streams.Window, error) {
	metric := r.PathValue("metric")
	if err := config.CheckName(metric); err != nil {
		return nil, statusErrorf(http.StatusNotFound, "%v", err)
	}
	windows, err := d.client.Windows(r.Context(), metric, time.Time{}, time.Time{})
	if err != nil || len(windows) > 0 {
		return windows, err
	}
	current, err := d.control.Refresh(r.Context())
	if err == nil && !slices.Contains(current.Manifest.Metrics(), metric) {
		err = statusErrorf(http.StatusNotFound, "%v", bus.UnknownMetric(current.Manifest, metric))
	}
	return nil, err
}

type windowInfo struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

func describeWindow(window streams.Window) windowInfo {
	return windowInfo{ID: window.Period(), Start: window.StartTime(), End: window.EndTime()}
}

func (d *dashboard) serveWindows(w http.ResponseWriter, r *http.Request) error {
	windows, err := d.windows(r)
	if err != nil {
		return err
	}
	infos := make([]windowInfo, len(windows))
	for i, window := range windows {
		infos[i] = describeWindow(window)
	}
	return writeJSON(w, infos)
}

// windowsThrough lists the windows up to the one that the request names, or all. There is at least one.
func (d *dashboard) windowsThrough(r *http.Request) ([]streams.Window, error) {
	windows, err := d.windows(r)
	if err != nil {
		return nil, err
	}
	if id := r.URL.Query().Get("window"); id != "" {
		windows = windows[:slices.IndexFunc(windows, func(window streams.Window) bool { return window.Period() == id })+1]
		if len(windows) == 0 {
			return nil, statusErrorf(http.StatusNotFound, "the metric has no window %.70q; use an id from its list of windows", id)
		}
	}
	if len(windows) == 0 {
		return nil, statusErrorf(http.StatusNotFound, "the metric has no result yet; wait for enough reports, or for its window to end")
	}
	return windows, nil
}

func (d *dashboard) serveHistogram(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	top, err := countParameter(r, "top", math.MaxInt, config.MaxValues)
	if err != nil {
		return err
	}
	format, err := formatParameter(r, "csv")
	if err != nil {
		return err
	}
	windows, err := d.windowsThrough(r)
	if err != nil {
		return err
	}
	whole, err := d.cache.get(r.Context(), windows[len(windows)-1])
	if errors.Is(err, bus.ErrNotFound) {
		return statusErrorf(http.StatusNotFound, "that window has just passed its retention; choose a later one")
	}
	if err != nil {
		return err
	}
	if format == "csv" {
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s-%s.csv"`, whole.Metric, whole.WindowStart.Format("20060102T150405Z")))
		// Without a byte-order mark, Excel reads UTF-8 as its local code page.
		_, _ = fmt.Fprint(w, "\ufeff")
		_ = render.Write(w, render.CSV, whole) // fails only if the client has gone
		return nil
	}
	part, err := selectGroup(whole, query.Get("group"))
	if err != nil {
		return err
	}
	return writeJSON(w, newExcerpt(part, query.Get("q"), top))
}

func countParameter(r *http.Request, name string, absent, most int) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return absent, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 || count > most {
		return 0, statusErrorf(http.StatusBadRequest, "%s is %.70q; give a whole number from 1 to %d", name, text, most)
	}
	return count, nil
}

func formatParameter(r *http.Request, alternative string) (string, error) {
	format := r.URL.Query().Get("format")
	if format != "" && format != "json" && format != alternative {
		return "", statusErrorf(http.StatusBadRequest, "unknown format %.70q; use json or %s", format, alternative)
	}
	return format, nil
}
