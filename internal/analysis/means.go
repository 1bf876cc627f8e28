package analysis

import (
	"fmt"

	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// placedMeans are one window's means, and the frame's group for each of its version's groups.
type placedMeans struct {
	privacy.Means
	places []int
}

type meanWindows []placedMeans

func readMeans(f *frame, sources []*source) (windows meanWindows, _ error) {
	for _, s := range sources {
		places := f.groupPlaces(s.Version)
		for _, sum := range s.merge() {
			means, err := s.Mechanism.EstimateMeans(sum.counters, sum.reports)
			if err != nil {
				return nil, fmt.Errorf("version %v: %w", s.Fingerprint, err)
			}
			windows = append(windows, placedMeans{means, places})
		}
	}
	return windows, nil
}

// ratio is the mean of the frame's groups that keep accepts, as a fraction of the range: the sum
// of their numbers over their size.
func (windows meanWindows) ratio(keep func(group int) bool) ratio.Ratio {
	sum := newRatioSum()
	for _, w := range windows {
		plus, minus := make([]float64, len(w.places)), make([]float64, len(w.places))
		for i, group := range w.places {
			if keep(group) {
				plus[i], minus[i] = 1, -1
			}
		}
		part := w.Combine(nil, plus)
		sum.add(part, w.Combine(plus, minus), w.Combine(plus, nil), part.Step/2)
	}
	return sum.ratio()
}

func (windows meanWindows) summary(from, to float64, keep func(group int) bool) *histogram.Summary {
	r := windows.ratio(keep)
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
	h.Values, h.Summary = []histogram.Value{}, windows.summary(from, to, func(int) bool { return true })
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
			summary := windows.summary(from, to, func(other int) bool { return other == group })
			h.Groups = append(h.Groups, histogram.Group{Dimensions: f.groupName(group), Total: size, Values: []histogram.Value{}, Summary: summary})
		}
	}
	return nil
}
