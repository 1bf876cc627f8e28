// Package histogram describes the results that analysts read.
//
// Begin at [Histogram]. Package streams fetches one from a running system, and [Parse] reads the
// JSON that the commands and the HTTP API give.
package histogram

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/formats"
)

// FormatVersion is the version of a histogram's JSON. Added fields do not change it.
const FormatVersion = 1

// Histogram is the result of a metric over one window or a range. All counts are of reports.
type Histogram struct {
	Format      int       `json:"format"`
	Metric      string    `json:"metric"`
	Type        string    `json:"type,omitempty"`
	WindowStart time.Time `json:"window_start"`
	WindowEnd   time.Time `json:"window_end"`
	Final       bool      `json:"final"`
	// Incomplete says that storage lost data while a window was open, so that reports which
	// were acknowledged may be missing. A sum over a range is incomplete if any window is.
	Incomplete bool `json:"incomplete,omitempty"`
	// TooSmall says that no version had MinBatch reports. Reports is then 0 and Values is empty.
	TooSmall bool  `json:"too_small,omitempty"`
	MinBatch int   `json:"min_batch,omitempty"`
	Reports  int64 `json:"reports"`
	// Mechanism is that of the newest version counted, and Epsilon the largest of any.
	Mechanism string  `json:"mechanism"`
	Epsilon   float64 `json:"epsilon"`

	// Values is in the order of the dictionary, and never nil.
	Values []Value `json:"values"`
	// Other is the catch-all: values outside the dictionary or the candidates, and NaN.
	Other *Value `json:"other,omitempty"`
	// Sum is the values of Options.Add together.
	Sum *Value `json:"sum,omitempty"`
	// Summary belongs to numbers and means.
	Summary *Summary `json:"summary,omitempty"`
	// Dimensions and Groups belong to breakdowns. Values then covers all groups together.
	Dimensions []string `json:"dimensions,omitempty"`
	Groups     []Group  `json:"groups,omitempty"`
	// PublicDimensions names those that were sent without noise. A public group with fewer than
	// MinBatch reports in a window is counted in the catch-all of all of them.
	PublicDimensions []string `json:"public_dimensions,omitempty"`

	Guarantee *Guarantee `json:"guarantee,omitempty"`
	// Versions are those counted. Omitted are those that cannot be added to them, or that would
	// spoil the result; see Options.Version.
	Versions []VersionCount `json:"versions,omitempty"`
	Omitted  []VersionCount `json:"omitted,omitempty"`
	// Withheld is how many times some reports of a version in a window were too few to publish, and were left out.
	Withheld int `json:"withheld,omitempty"`
	// Rejected counts refused reports by reason.
	Rejected map[string]int64 `json:"rejected,omitempty"`

	// Revision rises with each publication. Truncated says that [Histogram.Top] dropped something.
	Revision  uint64 `json:"revision,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
	// Sent and MeanLifetimeLoss are known only to a simulation.
	Sent             *int64   `json:"sent,omitempty"`
	MeanLifetimeLoss *float64 `json:"mean_lifetime_loss,omitempty"`
}

// Value is the count of one value.
type Value struct {
	Value string `json:"value"`
	// Estimate is the best guess, and is never negative. Unbiased is for further arithmetic.
	Estimate float64 `json:"estimate"`
	Unbiased float64 `json:"unbiased"`
	// Low and High are a 95% interval, widened where needed to hold Estimate. High is never above
	// the number of reports that could hold the value.
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Detected says that the count is told from zero, with false discoveries controlled. Until
	// the histogram is final, that holds however often someone looks.
	Detected bool `json:"detected"`
	// Censored says that a crowd's threshold may have hidden some of the value's reports. No count
	// is then right on average, and Unbiased covers only the reports that were found.
	Censored bool `json:"censored,omitempty"`
	// OutOf is set when only some versions list the value, to the reports of those versions. The
	// count and the share then cover only those reports.
	OutOf int64 `json:"out_of,omitempty"`
	// True is known only to a simulation.
	True *int64 `json:"true,omitempty"`
	// Share is the value's part of its own group, or of all reports outside a breakdown.
	Share Share `json:"share"`
}

// Group is one combination of a breakdown's dimensions.
type Group struct {
	// Dimensions has no entry for a dimension whose catch-all this group is.
	Dimensions map[string]string `json:"dimensions"`
	Total      Value             `json:"total"`
	Values     []Value           `json:"values"`
	Other      *Value            `json:"other,omitempty"`
	Sum        *Value            `json:"sum,omitempty"`
	// Summary belongs to a mean's groups, and to a number's largest groups if their Total is detected.
	Summary *Summary `json:"summary,omitempty"`
}

// VersionCount is a version and its number of reports.
type VersionCount struct {
	Fingerprint config.Fingerprint `json:"fingerprint"`
	Reports     int64              `json:"reports"`
}

// Parse reads a histogram's JSON, and refuses a newer format.
func Parse(data []byte) (*Histogram, error) {
	values, rest := cutValues(data)
	h := &Histogram{Values: values}
	err := json.Unmarshal(rest, h)
	if h.Format > FormatVersion {
		return nil, formats.Newer("histogram", h.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("reading a histogram: %w", err)
	}
	if h.Values == nil {
		h.Values = []Value{}
	}
	h.CompleteShares()
	return h, nil
}

// OmittedReports is the number of reports of the versions in Omitted.
func (h *Histogram) OmittedReports() (reports int64) {
	for _, v := range h.Omitted {
		reports += v.Reports
	}
	return reports
}

// Options adjust an estimate.
type Options struct {
	// Candidates are strings to estimate beside those that a string metric's definition names.
	Candidates []string
	// Version, if not zero, is the only version to count.
	Version config.Fingerprint
	// By, if not nil, rolls a breakdown up: it keeps these dimensions and adds up over the others.
	// An empty list that is not nil keeps none.
	By []string
	// Add names values to add up. Their total is in Histogram.Sum, and in each group's.
	Add []string
}
