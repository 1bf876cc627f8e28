package histogram

import "math"

// Summary describes a number. NaN is left out. The intervals allow for the noise and for the width
// of the buckets. A metric of type mean has no buckets, and no quantiles.
type Summary struct {
	Mean      Statistic  `json:"mean"`
	Quantiles []Quantile `json:"quantiles"`
}

// Statistic is a best guess and a 95% interval that holds it. In all three, a number beyond the
// buckets counts as the nearest edge.
type Statistic struct {
	// Estimate assumes that numbers are spread smoothly over the buckets.
	Estimate float64 `json:"estimate"`
	Low      float64 `json:"low"`
	High     float64 `json:"high"`
	// AtLeast says that numbers past the last edge may put the truth above High, so that only Low
	// is a bound. AtMost says the same of the first edge and Low.
	AtLeast bool `json:"at_least,omitempty"`
	AtMost  bool `json:"at_most,omitempty"`
	// Coarse says that Estimate means little, because the buckets limit the answer more than the
	// noise does, or because it lies in a tail that is mostly noise. Show the interval in its place.
	Coarse bool `json:"coarse,omitempty"`
	// True is known only to a simulation.
	True *float64 `json:"true,omitempty"`
}

// Bounds gives the interval, with an infinity at an end that the buckets leave open.
func (s Statistic) Bounds() (low, high float64) {
	low, high = s.Low, s.High
	if s.AtMost {
		low = math.Inf(-1)
	}
	if s.AtLeast {
		high = math.Inf(1)
	}
	return low, high
}

// Quantile is the number that a share Rank of the reports do not exceed.
type Quantile struct {
	Rank float64 `json:"rank"`
	Statistic
}
