package analysis

import (
	"fmt"
	"slices"

	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// placedMeans are one window's means, and its version's groups by their place in the frame.
type placedMeans struct {
	privacy.Means
	members members
}

type meanWindows []placedMeans

func readMeans(f *frame, sources []*source) (windows meanWindows, _ error) {
	for _, s := range sources {
		own := membersOf(f.groupPlaces(s.Version))
		for _, sum := range s.merge() {
			means, err := s.Mechanism.EstimateMeans(sum.counters, sum.reports)
			if err != nil {
				return nil, fmt.Errorf("version %v: %w", s.Fingerprint, err)
			}
			windows = append(windows, placedMeans{means, own})
		}
	}
	return windows, nil
}

// ratio is the mean of some of the frame's groups, as a fraction of the range: the sum of their
// numbers over their size.
func (windows meanWindows) ratio(groups ...int) ratio.Ratio {
	sum := newRatioSum()
	for _, w := range windows {
		own := w.members.of(groups...)
		means, plus, minus := w.Only(own), slices.Repeat([]float64{1}, len(own)), slices.Repeat([]float64{-1}, len(own))
		part := means.Combine(nil, plus)
		sum.add(part, means.Combine(plus, minus), means.Combine(plus, nil), part.Step/2)
	}
	return sum.ratio()
}

func (windows meanWindows) summary(from, to float64, groups ...int) *histogram.Summary {
	r := windows.ratio(groups...)
	low, high := r.Interval()
	estimate := 0.5
	if r.Whole > 0 {
		estimate = ratio.Clamp(r.Part/r.Whole, 0, 1)
	}
	return &histogram.Summary{Quantiles: []histogram.Quantile{}, Mean: histogram.Statistic{
		Estimate: between(from, to, estimate), Low: between(from, to, min(low, estimate)), High: between(from, to, max(high, estimate)),
		Coarse: low == 0 && high == 1,
	}}
}

// estimateMeans estimates a mean, and the size and the mean of each private group. All sources have one range.
func estimateMeans(h *histogram.Histogram, sources []*source, _ histogram.Options) error {
	f, from, to := newFrame(sources), sources[0].Min, sources[0].Max
	windows, err := readMeans(f, sources)
	if err != nil {
		return err
	}
	h.Values, h.Summary = []histogram.Value{}, windows.summary(from, to, f.allGroups()...)
	if len(f.axes) == 0 {
		return nil
	}
	sizes := newTotal(f.groups())
	for _, s := range sources {
		places := f.groupPlaces(s.Version)
		if err := s.each(nil, func(u privacy.Unbiased) { sizes.add(u, places) }); err != nil {
			return err
		}
	}
	h.Dimensions = f.dimensions.list
	totals := sizes.values(float64(h.Reports), true)
	round(totals)
	for group, size := range totals {
		if sizes.outOf[group] > 0 {
			summary := windows.summary(from, to, group)
			h.Groups = append(h.Groups, histogram.Group{Dimensions: f.groupName(group), Total: size, Values: []histogram.Value{}, Summary: summary})
		}
	}
	return nil
}
