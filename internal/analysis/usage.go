package analysis

import (
	"cmp"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/internal/calendar"
	"github.com/hushgram/hushgram/internal/usage"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Usage is what the ready-made metrics say. Each list is oldest first, and leaves out the windows that were too small to publish.
type Usage struct {
	Daily     []ActiveDevices `json:"daily"`
	Weekly    []ActiveDevices `json:"weekly"`
	Monthly   []ActiveDevices `json:"monthly"`
	CrashFree []CrashFree     `json:"crash_free"`
	Cohorts   []Cohort        `json:"cohorts"`
}

// Period is the window that a figure is about.
type Period struct {
	Start time.Time `json:"start"`
	// Final is false while devices may still report. A count of devices can then only grow.
	Final bool `json:"final"`
	// Incomplete says that reports may have been lost.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Figure is an estimate with its 95% interval.
type Figure struct {
	Estimate float64 `json:"estimate"`
	Low      float64 `json:"low"`
	High     float64 `json:"high"`
}

// ActiveDevices counts the devices on which the app ran in a period. Active is exact, since it is the number of reports.
type ActiveDevices struct {
	Period
	Active int64  `json:"active"`
	New    Figure `json:"new"`
}

// CrashFree is the share of one day's devices on which the app did not crash.
type CrashFree struct {
	Period
	Share Figure `json:"share"`
}

// Cohort is the devices on which the app first ran in one week.
type Cohort struct {
	Period
	Size     Figure     `json:"size"`
	Retained []Retained `json:"retained"`
}

// Retained is the share of a cohort that was active some weeks after its first.
type Retained struct {
	Period
	Week  int    `json:"week"`
	Share Figure `json:"share"`
}

// UsageOf sums up the ready-made metrics. histogramsOf gives one histogram for each window of a metric, oldest first.
func UsageOf(histogramsOf func(metric string) ([]*histogram.Histogram, error)) (*Usage, error) {
	windows := map[string][]*histogram.Histogram{}
	for _, metric := range []string{usage.Daily, usage.Weekly, usage.Monthly, usage.Crashed, usage.Retention} {
		all, err := histogramsOf(metric)
		if err != nil {
			return nil, err
		}
		windows[metric] = all
	}
	u := &Usage{
		Daily: activeDevices(windows[usage.Daily]), Weekly: activeDevices(windows[usage.Weekly]), Monthly: activeDevices(windows[usage.Monthly]),
		CrashFree: []CrashFree{}, Cohorts: cohorts(windows[usage.Retention]),
	}
	for _, h := range windows[usage.Crashed] {
		if v, found := valueNamed(h, "false"); found {
			u.CrashFree = append(u.CrashFree, CrashFree{periodOf(h), Figure{v.Share.Estimate, v.Share.Low, v.Share.High}})
		}
	}
	return u, nil
}

func activeDevices(windows []*histogram.Histogram) []ActiveDevices {
	periods := []ActiveDevices{}
	for _, h := range windows {
		if v, found := valueNamed(h, usage.New); found {
			periods = append(periods, ActiveDevices{periodOf(h), h.Reports, countOf(v, h.Reports)})
		}
	}
	return periods
}

func cohorts(windows []*histogram.Histogram) []Cohort {
	all := []Cohort{}
	for i, first := range windows {
		firstWeek := calendar.Number(calendar.Week, first.WindowStart)
		size, found := valueNamed(first, usage.Cohort(firstWeek))
		if !found {
			continue
		}
		cohort := Cohort{Period: periodOf(first), Size: countOf(size, first.Reports), Retained: []Retained{}}
		for _, later := range windows[i+1:] {
			week := int(calendar.Number(calendar.Week, later.WindowStart) - firstWeek)
			if week >= usage.Weeks {
				break
			}
			if active, found := valueNamed(later, size.Value); found {
				period := periodOf(later)
				period.Final, period.Incomplete = period.Final && first.Final, period.Incomplete || first.Incomplete
				cohort.Retained = append(cohort.Retained, Retained{period, week, retainedShare(active, size)})
			}
		}
		all = append(all, cohort)
	}
	return all
}

// retainedShare takes the noise of the two weeks to be independent. Memoized answers make it
// positively correlated, which only narrows the true spread of the ratio, so the interval covers.
func retainedShare(active, size histogram.Value) Figure {
	part, whole := varianceOf(active), varianceOf(size)
	r := ratio.Ratio{Part: active.Unbiased, Whole: size.Unbiased, PartVariance: part, WholeVariance: whole, RestVariance: part + whole, Slack: 0.5}
	low, high := r.Interval()
	var share Figure
	share.Estimate, share.Low, share.High = ratio.RoundShare(active.Unbiased/cmp.Or(max(size.Unbiased, 0), 1), low, high)
	return share
}

// varianceOf reads a count's variance from its interval, which is only ever widened on the side that this takes.
func varianceOf(v histogram.Value) float64 {
	deviation := max(v.Unbiased-v.Low, v.High-v.Unbiased) / privacy.Z95
	return deviation * deviation
}

// countOf keeps a count within what is possible, since noise can put an unbiased count below zero or above all reports.
func countOf(v histogram.Value, reports int64) Figure {
	possible := func(count float64) float64 { return min(max(count, 0), float64(reports)) }
	return Figure{possible(v.Unbiased), possible(v.Low), possible(max(v.High, v.Unbiased))}
}

func periodOf(h *histogram.Histogram) Period { return Period{h.WindowStart, h.Final, h.Incomplete} }

func valueNamed(h *histogram.Histogram, name string) (histogram.Value, bool) {
	i := slices.IndexFunc(h.Values, func(v histogram.Value) bool { return v.Value == name })
	if i < 0 {
		return histogram.Value{}, false
	}
	return h.Values[i], true
}
