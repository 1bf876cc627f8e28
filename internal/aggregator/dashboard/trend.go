package dashboard

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/hushgram/hushgram/internal/packed"

	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	defaultTrendWindows = 30
	maxTrendWindows     = 400
)

// trendPoint is one window. It lacks the values and statistics that the window or its group does not have.
type trendPoint struct {
	windowInfo
	Final      bool  `json:"final"`
	Incomplete bool  `json:"incomplete,omitempty"`
	TooSmall   bool  `json:"too_small,omitempty"`
	Reports    int64 `json:"reports"`
	// Total is the size of the group, if one was asked for.
	Total      *histogram.Value               `json:"total,omitempty"`
	Values     []histogram.Value              `json:"values"`
	Statistics map[string]histogram.Statistic `json:"statistics,omitempty"`

	// offered names the statistics that the window has over all groups.
	offered []string
}

// trend says what to follow.
type trend struct {
	values, statistics, by []string
	group                  string
}

// pointKey is a key of the cache. Points are cached because a year of large histograms would not fit.
type pointKey struct {
	window streams.Window
	trend  string
}

func (d *dashboard) serveTrend(w http.ResponseWriter, r request) error {
	t := trend{values: r.query["value"], statistics: r.query["statistic"], by: r.by(), group: r.query.Get("group")}
	isChart := r.query.Get("format") == "svg"
	if len(t.values)+len(t.statistics) == 0 {
		return badRequestf("a trend follows 1 to %d values, or statistics; name each as value=TEXT or statistic=NAME", len(lineColors))
	}
	if isChart && len(t.statistics) > 0 {
		return badRequestf("format=svg draws only the shares of values; ask for a statistic in JSON")
	}
	last := defaultTrendWindows
	if r.query.Get("from") != "" {
		last = 0
	}
	windows, err := d.chosenWindows(r, "", r.count("windows", last))
	if err != nil {
		return err
	}
	points, err := inParallel(r.Context(), windows, func(ctx context.Context, window streams.Window) (trendPoint, error) {
		point, err := d.trendPoint(ctx, window, t)
		return point, d.unlessGone(r.metric, err)
	})
	if err != nil {
		return err
	}
	points = slices.DeleteFunc(points, func(p trendPoint) bool { return p.ID == "" })
	if err := d.checkTrend(r, t, points); err != nil {
		return err
	}
	if !isChart {
		return writeJSON(w, points)
	}
	w.Header().Set("Content-Type", "image/svg+xml")
	_, _ = w.Write(drawTrend(points, t.values, r.count("width", defaultChartWidth))) // It fails only if the client has gone.
	return nil
}

func (d *dashboard) trendPoint(ctx context.Context, window streams.Window, t trend) (trendPoint, error) {
	key := pointKey{window, fmt.Sprintf("%#v", t)}
	if point, found := d.points.get(key).(trendPoint); found {
		return point, nil
	}
	h, err := d.trendHistogram(ctx, window, t)
	if err != nil {
		return trendPoint{}, err
	}
	point := t.pointOf(h)
	if point.Final {
		d.points.put(key, cacheEntry{value: point, bytes: entryBytes + 2*len(key.trend), final: true})
	}
	return point, nil
}

// trendHistogram reads a whole histogram only if its preview lacks something that the trend follows.
func (d *dashboard) trendHistogram(ctx context.Context, window streams.Window, t trend) (*packed.Histogram, error) {
	if t.by != nil {
		group, err := parseGroup(t.group)
		if err != nil {
			return nil, err
		}
		if group == nil {
			group = map[string]string{} // No group is needed, and nil would ask for all.
		}
		return d.reader.estimateGroup(ctx, []streams.Window{window}, histogram.Options{By: t.by}, group)
	}
	preview, err := d.reader.preview(ctx, window)
	if err != nil || !preview.Frame.Truncated {
		return preview, err
	}
	if point := t.pointOf(preview); len(point.Values) == len(t.values) && (t.group == "" || point.Total != nil) {
		return preview, nil
	}
	return d.reader.histogram(ctx, window)
}

func (t trend) pointOf(whole *packed.Histogram) trendPoint {
	h := &whole.Frame
	point := trendPoint{windowInfo: describeWindow(windowOf(h)), Final: h.Final, Incomplete: h.Incomplete, TooSmall: h.TooSmall, Reports: h.Reports}
	for name := range h.Summary.All() {
		point.offered = append(point.offered, name)
	}
	values, summary := whole.Values, h.Summary
	if t.group != "" {
		// An earlier version may lack the group, which leaves a gap.
		values, summary = packed.List{}, nil
		if i := findGroup(h, t.group); i >= 0 {
			values, summary, point.Total = whole.GroupValues[i], h.Groups[i].Summary, new(h.Groups[i].Total)
		}
	}
	point.Values, point.Statistics = valuesNamed(values, t.values), maps.Collect(summary.All())
	maps.DeleteFunc(point.Statistics, func(name string, _ histogram.Statistic) bool { return !slices.Contains(t.statistics, name) })
	return point
}

// checkTrend refuses a name that is probably a mistake, since no window has it.
func (d *dashboard) checkTrend(r request, t trend, points []trendPoint) error {
	if t.group != "" && !slices.ContainsFunc(points, func(p trendPoint) bool { return p.Total != nil }) {
		if err := d.checkGroup(r, t.group); err != nil {
			return err
		}
	}
	for _, name := range t.values {
		if slices.ContainsFunc(points, func(p trendPoint) bool { return hasValue(p.Values, name) }) {
			continue
		}
		if err := d.checkValue(r, name); err != nil {
			return err
		}
	}
	published := slices.IndexFunc(points, func(p trendPoint) bool { return !p.TooSmall })
	for _, name := range t.statistics {
		if published < 0 || slices.ContainsFunc(points, func(p trendPoint) bool { return slices.Contains(p.offered, name) }) {
			continue
		}
		if offered := points[published].offered; len(offered) > 0 {
			return badRequestf("%s has no statistic %.70q; choose from %q", r.metric, name, offered)
		}
		return badRequestf("%s has no statistic %.70q, because it is not a number; follow a value", r.metric, name)
	}
	return nil
}
