package analysis

import (
	"math"

	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// flagWindow is one window's counts of a set: the flags of each private group, and then the groups' sizes.
type flagWindow struct {
	privacy.Unbiased
	mechanism *privacy.Mechanism
	// flags and groups give the frame's place for each of the version's own.
	flags, groups []int
}

func readFlags(f *frame, sources []*source) (windows []flagWindow, _ error) {
	for _, s := range sources {
		flags, groups := f.valuePlaces(s.Version), f.groupPlaces(s.Version)
		err := s.each(nil, func(u privacy.Unbiased) { windows = append(windows, flagWindow{u, s.Mechanism, flags, groups}) })
		if err != nil {
			return nil, err
		}
	}
	return windows, nil
}

// holders counts the devices of some of the version's groups that hold one of its flags.
func (w flagWindow) holders(flag int, groups ...int) privacy.Unbiased {
	cells := make([]int, len(groups))
	for i, group := range groups {
		cells[i] = group*len(w.flags) + flag
	}
	return w.sum(cells)
}

// size counts the devices of some of the version's groups. It is exact for all of them together.
func (w flagWindow) size(groups ...int) privacy.Unbiased {
	if len(groups) == len(w.groups) {
		exact := privacy.NewUnbiased(1)
		exact.Counts[0], exact.Reports = float64(w.Reports), w.Reports
		return exact
	}
	cells := make([]int, len(groups))
	for i, group := range groups {
		cells[i] = len(w.groups)*len(w.flags) + group
	}
	return w.sum(cells)
}

// sum adds up counts of which no device holds two, since they belong to different groups.
func (w flagWindow) sum(cells []int) privacy.Unbiased {
	u, n := privacy.NewUnbiased(1), float64(w.Reports)
	u.Reports, u.Step, u.PerHolder, u.Provisional = w.Reports, w.Step, w.PerHolder, w.Provisional
	var lasting float64
	for _, cell := range cells {
		u.Counts[0] += w.Counts[cell]
		u.Variances[0] += w.Variances[cell]
		u.NullVariances[0] += w.NullVariances[cell]
		lasting += w.Lasting[cell] * w.Lasting[cell]
	}
	apart := u.Variances[0]
	if k := float64(len(cells)); k > 1 {
		// The covariance is linear in the holders, so the average pair stands for all pairs.
		one := 2 * ratio.Clamp(u.Counts[0], 0, n) / k
		u.Variances[0] = max(0, apart+k*(k-1)*w.mechanism.FlagCovariance(0, one, n-one))
		u.NullVariances[0] = max(0, u.NullVariances[0]+k*(k-1)*w.mechanism.FlagCovariance(0, 0, n))
	}
	u.Lasting[0] = lastingPart(u.Variances[0], lasting, apart)
	return u
}

// addRate adds the holders of a flag in some groups, as a part of those groups' size.
func (w flagWindow) addRate(sum *ratioSum, flag int, groups ...int) {
	part, whole, rest := w.holders(flag, groups...), w.size(groups...), privacy.NewUnbiased(1)
	var covariance float64
	if n, k := float64(w.Reports), float64(len(groups)); len(groups) < len(w.groups) {
		size := ratio.Clamp(whole.Counts[0], 0, n) / k
		holders := ratio.Clamp(part.Counts[0]/k, 0, size)
		covariance = k*w.mechanism.FlagCovariance(holders, size-holders, n-size) + k*(k-1)*w.mechanism.FlagCovariance(0, size+holders, n-size-holders)
	}
	apart := part.Variances[0] + whole.Variances[0]
	rest.Counts[0], rest.Variances[0] = whole.Counts[0]-part.Counts[0], max(0, apart-2*covariance)
	rest.Lasting[0] = lastingPart(rest.Variances[0], math.Pow(math.Hypot(part.Lasting[0], whole.Lasting[0]), 2), apart)
	// A holder adds variance of its own, which matters where few reports hold the flag.
	sum.add(part, rest, whole, privacy.Z95*privacy.Z95*w.PerHolder+w.Step/2)
}

// estimateFlags estimates how many devices hold each flag of a set, and its breakdown if it has one.
func estimateFlags(h *histogram.Histogram, sources []*source, _ histogram.Options) error {
	f := newFrame(sources)
	windows, err := readFlags(f, sources)
	if err != nil {
		return err
	}
	flags := newTotal(f.width())
	for _, w := range windows {
		all, overall := make([]int, len(w.groups)), privacy.NewUnbiased(len(w.flags))
		for group := range all {
			all[group] = group
		}
		for flag := range w.flags {
			setCount(&overall, flag, w.holders(flag, all...))
		}
		overall.Reports = w.Reports
		flags.add(overall, w.flags)
	}
	// Flags do not exclude each other, so their sum has no useful bound; each has one of its own.
	h.Values, _ = label(flags.values(float64(h.Reports)*float64(f.width()), false), f.labels.list)
	if len(f.axes) > 0 {
		h.Dimensions, h.Groups = f.dimensions.list, flagGroups(f, windows, float64(h.Reports))
	}
	return nil
}

func flagGroups(f *frame, windows []flagWindow, reports float64) (groups []histogram.Group) {
	width := f.width()
	sizes, cells, rates := newTotal(f.groups()), newTotal(f.groups()*width), map[int]*ratioSum{}
	for _, w := range windows {
		groupPlaces, pools := membersOf(w.groups).split()
		ownSizes, ownCells := privacy.NewUnbiased(len(pools)), privacy.NewUnbiased(len(pools)*len(w.flags))
		var places []int
		for i, pool := range pools {
			setCount(&ownSizes, i, w.size(pool...))
			for flag, flagPlace := range w.flags {
				place := groupPlaces[i]*width + flagPlace
				if rates[place] == nil {
					rates[place] = newRatioSum()
				}
				w.addRate(rates[place], flag, pool...)
				setCount(&ownCells, len(places), w.holders(flag, pool...))
				places = append(places, place)
			}
		}
		ownSizes.Reports, ownCells.Reports = w.Reports, w.Reports
		sizes.add(ownSizes, groupPlaces)
		cells.add(ownCells, places)
	}
	totals, counts := sizes.values(reports, true), cells.toValues(privacy.Intervals(cells.Unbiased, reports*float64(width), false))
	round(totals)
	for group, size := range totals {
		if sizes.outOf[group] == 0 {
			continue
		}
		values := counts[group*width:][:width]
		for flag := range values {
			var r ratio.Ratio
			if sum := rates[group*width+flag]; sum != nil {
				r = sum.ratio()
			}
			low, high := r.Interval()
			share, low, high := ratio.RoundShare(r.Part/max(r.Whole, 1), low, high)
			values[flag].Estimate = min(share*size.Estimate, values[flag].High)
			values[flag].Share = histogram.Share{Estimate: share, Low: low, High: high, Of: histogram.OfGroup}
			size.High = max(size.High, values[flag].High)
		}
		values, _ = label(values, f.labels.list)
		groups = append(groups, histogram.Group{Dimensions: f.groupName(group), Total: size, Values: values})
	}
	return groups
}
