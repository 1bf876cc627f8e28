package histogram

import (
	"errors"
	"time"
)

// ErrBadQuestion matches, with [errors.Is], an error about [Options] or a [Question] that the
// metric cannot answer, such as an unknown value or dimension.
var ErrBadQuestion = errors.New("the metric cannot answer this question")

// Question says what to compare, and between which groups.
type Question struct {
	// Values are the values whose combined share is compared. A boolean defaults to "true".
	Values []string
	// Statistic is "mean", or a quantile such as "p50" or "p99.9", in place of Values. A number
	// and a mean default to "mean".
	Statistic string
	// A is the baseline's group, and B is the group that is compared with it. Both name the same
	// dimensions, and any other dimension is added up. An empty value is a dimension's catch-all.
	// Without them, each side is all the reports of its windows.
	A, B map[string]string
	// NoiseOnly asks about just the devices that reported. By default they are taken as a random
	// sample of a population, which is what an experiment needs.
	NoiseOnly bool
	// Ongoing allows for repeated looks even if every window is final. Set it if you will ask
	// again as windows are added, and may stop when you like the answer.
	Ongoing bool
}

// The verdicts of a [Comparison], which describe B relative to A.
const (
	Higher  = "higher"
	Lower   = "lower"
	Unclear = "unclear" // the difference cannot be told from zero
)

// What a [Comparison] is about.
const (
	AboutPopulation = "population" // intervals cover the privacy noise and the sampling of devices
	AboutDevices    = "devices"    // intervals cover the privacy noise only
)

// Comparison is the answer to a [Question]. Shares are from 0 to 1, and every interval is at 95%.
type Comparison struct {
	Format int    `json:"format"`
	Metric string `json:"metric"`
	// Statistic is "share", "mean" or a quantile such as "p50". Values belong to a share.
	Statistic string   `json:"statistic"`
	Values    []string `json:"values,omitempty"`
	A         Side     `json:"a"`
	B         Side     `json:"b"`
	// Difference is B minus A.
	Difference Statistic `json:"difference"`
	// Ratio is B divided by A. It is nil if A cannot be told from zero, or if numbers can be negative.
	Ratio *Statistic `json:"ratio,omitempty"`
	// Verdict is Higher, Lower or Unclear. About is AboutPopulation or AboutDevices.
	Verdict string `json:"verdict"`
	About   string `json:"about"`
	// Final says that every window is final, and Incomplete that storage lost data from one.
	Final      bool `json:"final"`
	Incomplete bool `json:"incomplete,omitempty"`
	// AnyTime says that the intervals are widened so that they hold however often someone looks.
	AnyTime bool `json:"any_time"`
}

// Side is one of the two things compared.
type Side struct {
	Group       map[string]string `json:"group,omitempty"`
	WindowStart time.Time         `json:"window_start"`
	WindowEnd   time.Time         `json:"window_end"`
	// Reports is the size of the group, which is an estimate if one of its dimensions is private.
	Reports int64 `json:"reports"`
	// Unknown says that the group cannot be told from empty, so that its interval is the whole range.
	Unknown bool `json:"unknown,omitempty"`
	// OmittedReports and Withheld tell what the side's windows leave out, as in a [Histogram].
	OmittedReports int64 `json:"omitted_reports,omitempty"`
	Withheld       int   `json:"withheld,omitempty"`
	Statistic
}
