package dashboard

import (
	"errors"
	"net/http"
	"slices"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	defaultTrendWindows = 30
	maxTrendWindows     = 400
)

// trendPoint is one window. Values lacks those that the window does not list.
type trendPoint struct {
	windowInfo
	Final      bool              `json:"final"`
	Incomplete bool              `json:"incomplete,omitempty"`
	TooSmall   bool              `json:"too_small,omitempty"`
	Reports    int64             `json:"reports"`
	Values     []histogram.Value `json:"values"`
}

func (d *dashboard) serveTrend(w http.ResponseWriter, r *http.Request) error {
	names := r.URL.Query()["value"]
	if len(names) == 0 || len(names) > len(lineColors) {
		return statusErrorf(http.StatusBadRequest, "a trend follows 1 to %d values; name each as value=TEXT", len(lineColors))
	}
	count, countErr := countParameter(r, "windows", defaultTrendWindows, maxTrendWindows)
	width, widthErr := countParameter(r, "width", defaultChartWidth, maxChartWidth)
	format, formatErr := formatParameter(r, "svg")
	if err := errors.Join(countErr, widthErr, formatErr); err != nil {
		return err
	}
	windows, err := d.windowsThrough(r)
	if err != nil {
		return err
	}
	points := []trendPoint{}
	for _, window := range windows[max(len(windows)-count, 0):] {
		h, err := d.cache.get(r.Context(), window)
		if errors.Is(err, bus.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		point := trendPoint{windowInfo: describeWindow(window), Final: h.Final, Incomplete: h.Incomplete, TooSmall: h.TooSmall, Reports: h.Reports, Values: []histogram.Value{}}
		// An earlier version may lack the group, which leaves a gap.
		if part, err := selectGroup(h, r.URL.Query().Get("group")); err == nil {
			for _, v := range part.Values {
				if slices.Contains(names, v.Value) {
					point.Values = append(point.Values, v)
				}
			}
		}
		points = append(points, point)
	}
	if format != "svg" {
		return writeJSON(w, points)
	}
	w.Header().Set("Content-Type", "image/svg+xml")
	_, _ = w.Write(drawTrend(points, names, width)) // It fails only if the client has gone.
	return nil
}
