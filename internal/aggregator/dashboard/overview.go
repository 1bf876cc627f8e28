package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/audit"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/usage"
	"github.com/hushgram/hushgram/streams/histogram"
)

// metricInfo describes the newest version of a metric.
type metricInfo struct {
	Name          string `json:"name"`
	Description   string `json:"description,omitempty"`
	Type          string `json:"type"`
	WindowSeconds int64  `json:"window_seconds"`
	Calendar      string `json:"calendar,omitempty"`
	MinBatch      int    `json:"min_batch"`
	// Live is false if a window's result appears only once it is final.
	Live       bool            `json:"live"`
	Crowd      bool            `json:"crowd"`
	Memoized   bool            `json:"memoized"`
	Dimensions []dimensionInfo `json:"dimensions"`
	// Latest is nil until the metric has a result.
	Latest *latestWindow `json:"latest"`
}

type dimensionInfo struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
	Public bool     `json:"public"`
}

type latestWindow struct {
	Window     string    `json:"window"`
	Start      time.Time `json:"start"`
	End        time.Time `json:"end"`
	Reports    int64     `json:"reports"`
	Final      bool      `json:"final"`
	TooSmall   bool      `json:"too_small"`
	Incomplete bool      `json:"incomplete"`
}

// newestVersions gives the newest version of each metric, by name.
func newestVersions(manifest *config.Manifest) (versions []*config.Version) {
	newest := map[string]*config.Version{}
	for _, listed := range manifest.Versions {
		newest[listed.Name] = listed.Version
	}
	for _, name := range manifest.Metrics() {
		versions = append(versions, newest[name])
	}
	return versions
}

func (d *dashboard) serveMetrics(w http.ResponseWriter, r request) error {
	current, err := d.control.Refresh(r.Context())
	if err != nil {
		return err
	}
	infos, err := inParallel(r.Context(), newestVersions(current.Manifest), d.describeMetric)
	if err != nil {
		return err
	}
	return writeJSON(w, infos)
}

func (d *dashboard) describeMetric(ctx context.Context, v *config.Version) (metricInfo, error) {
	info := metricInfo{
		Name: v.Name, Description: v.Description, Type: v.Type, WindowSeconds: int64(v.Window / time.Second), Calendar: v.Calendar,
		MinBatch: v.MinBatch, Live: v.Release == config.ReleaseLive && !v.IsCrowd(), Crowd: v.IsCrowd(), Memoized: v.Longitudinal(),
		Dimensions: []dimensionInfo{},
	}
	for _, dimension := range v.Dimensions {
		info.Dimensions = append(info.Dimensions, dimensionInfo{dimension.Name, dimension.Values, dimension.Public})
	}
	windows, err := d.index.windows(ctx, v.Name)
	if err != nil || len(windows) == 0 {
		return info, err
	}
	window, err := d.index.latest(ctx, windows)
	if err != nil {
		return info, err
	}
	preview, err := d.reader.preview(ctx, window)
	if err == nil {
		h := &preview.Frame
		info.Latest = &latestWindow{window.Period(), h.WindowStart, h.WindowEnd, h.Reports, h.Final, h.TooSmall, h.Incomplete}
	}
	return info, d.unlessGone(v.Name, err)
}

// unlessGone drops the error about a window that has been removed since it was listed.
func (d *dashboard) unlessGone(metric string, err error) error {
	if errors.Is(err, bus.ErrNotFound) {
		d.index.forget(metric)
		return nil
	}
	return err
}

func (d *dashboard) serveUsage(w http.ResponseWriter, r request) error {
	period, err := r.timeRange("")
	if err != nil {
		return err
	}
	summary, err := analysis.UsageOf(func(metric string) ([]*histogram.Histogram, error) {
		windows, err := d.index.windows(r.Context(), metric)
		if err != nil {
			return nil, err
		}
		shown := timeRange{usage.ShownFrom(metric, period.from, period.to), period.to}
		histograms, err := inParallel(r.Context(), shown.filter(windows), func(ctx context.Context, window bus.MetricWindow) (*histogram.Histogram, error) {
			h, err := d.reader.histogram(ctx, window)
			if err != nil {
				return nil, err
			}
			return h.Unpack(), nil
		})
		if errors.Is(err, bus.ErrNotFound) {
			d.index.forget(metric)
		}
		return histograms, err
	})
	if err != nil {
		return err
	}
	return writeJSON(w, summary)
}

func (d *dashboard) serveAudit(w http.ResponseWriter, r request) error {
	current, err := d.control.Refresh(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, audit.OfManifest(current.Manifest, d.deployment, time.Now()))
}

// declared reports whether any listed version of the request's metric passes a test.
func (d *dashboard) declared(r request, test func(*config.Version) bool) (bool, error) {
	current, err := d.control.Refresh(r.Context())
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(current.Manifest.Versions, func(v config.ListedVersion) bool { return v.Name == r.metric && test(v.Version) }), nil
}
