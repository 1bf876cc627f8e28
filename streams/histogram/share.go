package histogram

import (
	"cmp"

	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/privacy"
)

// Base names what a share is a share of.
type Base string

// The bases. If a value has OutOf, its base holds only the reports of the versions that list it.
const (
	OfReports Base = "reports" // all reports of the histogram
	OfGroup   Base = "group"   // the reports of the value's own group
	OfFound   Base = "found"   // the reports of the values that a crowd metric found
)

// Share is a value's part of its base, from 0 to 1, with a 95% interval that holds Estimate.
type Share struct {
	Estimate float64 `json:"estimate"`
	Low      float64 `json:"low"`
	High     float64 `json:"high"`
	Of       Base    `json:"of"`
	// True is known only to a simulation.
	True *float64 `json:"true,omitempty"`
}

// CompleteShares gives a share to each value that has none yet. Estimating gives one only to the
// values of groups, and the first release stored none at all.
func (h *Histogram) CompleteShares() {
	ofReports := func(v *Value) {
		if v.Share.Of == "" {
			base := float64(cmp.Or(v.OutOf, h.Reports, 1))
			v.Share = newShare(v.Estimate/base, v.Low/base, v.High/base, OfReports)
		}
	}
	if h.Guarantee != nil && h.Guarantee.MinCrowd > 0 {
		h.completeCrowdShares()
	}
	for _, v := range withOther(h.Values, h.Other) {
		ofReports(v)
	}
	for i := range h.Groups {
		ofReports(&h.Groups[i].Total)
		h.Groups[i].completeShares()
	}
}

// completeCrowdShares allows for the noise of the total, which is a sum of independent counts.
func (h *Histogram) completeCrowdShares() {
	f := ratio.Ratio{Whole: float64(max(h.Reports, 1))}
	for _, v := range h.Values {
		f.WholeVariance += v.statedVariance()
	}
	for i, v := range h.Values {
		if v.Share.Of == "" {
			f.Part, f.PartVariance, f.RestVariance = v.Unbiased, v.statedVariance(), f.WholeVariance-v.statedVariance()
			low, high := f.Interval()
			h.Values[i].Share = newShare(v.Estimate/f.Whole, low, high, OfFound)
		}
	}
}

// completeShares serves a group that was stored without shares. It recovers the covariance of two
// counts from the intervals of the counts and of their total, taking it as equal for all pairs.
func (g *Group) completeShares() {
	values := withOther(g.Values, g.Other)
	if len(values) == 0 || values[0].Share.Of != "" {
		return
	}
	f := ratio.Ratio{Whole: g.Total.Unbiased, WholeVariance: g.Total.statedVariance()}
	counts, covariances := make([]float64, len(values)), f.WholeVariance
	for i, v := range values {
		counts[i] = v.Unbiased
		covariances -= v.statedVariance()
	}
	for i, share := range ratio.SharesOf(counts) {
		v := values[i]
		f.Part, f.PartVariance = v.Unbiased, v.statedVariance()
		f.RestVariance = max(0, f.WholeVariance-f.PartVariance-2*covariances/float64(len(values)))
		low, high := f.Interval()
		if v.OutOf != g.Total.OutOf {
			low, high = 0, 1 // The group's size in the versions that list the value was not stored.
		}
		v.Share = newShare(share, low, high, OfGroup)
	}
}

// statedVariance is the variance that the longer side of a value's interval stands for.
func (v Value) statedVariance() float64 {
	deviation := max(v.High-v.Unbiased, v.Unbiased-v.Low) / privacy.Z95
	return deviation * deviation
}

func withOther(values []Value, other *Value) []*Value {
	all := make([]*Value, len(values), len(values)+1)
	for i := range values {
		all[i] = &values[i]
	}
	if other != nil {
		all = append(all, other)
	}
	return all
}

func newShare(estimate, low, high float64, of Base) Share {
	estimate, low, high = ratio.RoundShare(estimate, low, high)
	return Share{Estimate: estimate, Low: low, High: high, Of: of}
}
