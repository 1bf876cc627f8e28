package dashboard

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

const seriesPerComparison = 3

// versionDimension gives the first dimension of a boolean that has "version" in its name, or else the empty string.
func versionDimension(v *config.Version) string {
	for _, dimension := range v.Dimensions {
		if v.Type == config.TypeBoolean && strings.Contains(dimension.Name, "version") {
			return dimension.Name
		}
	}
	return ""
}

// compareAppVersions compares the share of "true" in the two newest versions of the app that a
// window has reports from. It returns nil if there are not two. PromQL could not work this out from
// the groups' shares, whose intervals leave out sampling and hold for only one look.
func (d *dashboard) compareAppVersions(ctx context.Context, h *histogram.Histogram, dimension string) (*histogram.Comparison, error) {
	if h.Type != config.TypeBoolean || !slices.Contains(h.Dimensions, dimension) {
		return nil, nil
	}
	windows := []streams.Window{windowOf(h)}
	byVersion, err := d.reader.estimate(ctx, windows, histogram.Options{By: []string{dimension}})
	if err != nil {
		return nil, err
	}
	var inUse []string
	for _, group := range byVersion.Frame.Groups {
		if name := group.Dimensions[dimension]; name != "" && group.Total.Detected {
			inUse = append(inUse, name)
		}
	}
	if len(inUse) < 2 {
		return nil, nil
	}
	slices.SortFunc(inUse, appVersionOrder)
	older, newer := inUse[len(inUse)-2], inUse[len(inUse)-1]
	c, err := d.reader.compare(ctx, windows, windows, histogram.Question{
		A: map[string]string{dimension: older}, B: map[string]string{dimension: newer}, Ongoing: true,
	})
	if errors.Is(err, histogram.ErrBadQuestion) {
		return nil, nil // A live window has changed between the two questions.
	}
	return c, err
}

var digits = regexp.MustCompile(`[0-9]+`)

// appVersionOrder puts 1.9 before 1.10, and 2.0-beta before 2.0.
func appVersionOrder(a, b string) int {
	sortable := func(version string) string {
		// The added full stop sorts after the hyphen of a pre-release, and no later than another part.
		return digits.ReplaceAllStringFunc(version, func(number string) string { return fmt.Sprintf("%020s", number) }) + "."
	}
	return strings.Compare(sortable(a), sortable(b))
}

// nextResultDue is when the window after h should have a result, or zero for a metric that devices no longer report.
func nextResultDue(manifest *config.Manifest, h *histogram.Histogram) time.Time {
	offered := manifest.Offered(h.Metric)
	if len(offered) == 0 || manifest.Reviews[h.Metric].Expired(time.Now()) {
		return time.Time{}
	}
	version := offered[0]
	next := version.WindowAt(h.WindowEnd)
	if h.Final {
		return version.Deadline(next)
	}
	// The metric has enough reports for live results. Devices may still send a window's report only once it has ended.
	return version.End(next).Add(min(version.Late, version.Window))
}

// addAlertSeries adds the series that deploy/grafana/alerts.yml reads.
func (s *series) addAlertSeries(r result) {
	if !r.nextDue.IsZero() {
		s.setter(r, "", nil)("next_due_timestamp_seconds", float64(r.nextDue.Unix()), "When the next window should have a result.")
	}
	if r.appVersions == nil {
		return
	}
	labels := prometheus.Labels{"old": r.appVersions.A.Group[r.dimension], "new": r.appVersions.B.Group[r.dimension]}
	set, difference := s.setter(r, "version_", labels), r.appVersions.Difference
	set("difference", difference.Estimate, "The share of true in the app's newest version, minus that in the version before.")
	set("difference_low", difference.Low, "Lower end of a 95% interval about the population, which holds however often it is read.")
	set("difference_high", difference.High, "Upper end of a 95% interval about the population, which holds however often it is read.")
}
