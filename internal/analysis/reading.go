package analysis

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// A rate gives a share or a mean, from 0 to 1, of some of a frame's groups together. The counters
// behind it are estimated once, however many groups are asked about.
type rate func(groups ...int) ratio.Ratio

// members lists a version's own groups by their place in a frame. Several share a place if the
// frame is rolled up.
type members map[int][]int

func membersOf(places []int) members {
	m := members{}
	for own, place := range places {
		m[place] = append(m[place], own)
	}
	return m
}

func (m members) of(places ...int) (own []int) {
	for _, place := range places {
		own = append(own, m[place]...)
	}
	return own
}

// split gives the places in the order of their first members, and the members of each.
func (m members) split() (places []int, own [][]int) {
	places = slices.SortedFunc(maps.Keys(m), func(a, b int) int { return m[a][0] - m[b][0] })
	for _, place := range places {
		own = append(own, m[place])
	}
	return places, own
}

// poolGroups adds up groups of width cells. The result has width cells for each pool.
func poolGroups(u privacy.Unbiased, width int, pools ...[]int) privacy.Unbiased {
	sums := make([][]term, len(pools)*width)
	for i := range sums {
		for _, group := range pools[i/width] {
			sums[i] = append(sums[i], term{group*width + i%width, 1})
		}
	}
	return combine(u, sums)
}

// readCells returns a function that gives the counts of some groups of a boolean, enum or number.
func readCells(f *frame, sources []*source) (func(groups ...int) bucketCounts, error) {
	var windows bucketCounts
	var windowMembers []members
	for _, s := range sources {
		places, own := f.valuePlaces(s.Version), membersOf(f.groupPlaces(s.Version))
		err := s.each(nil, func(u privacy.Unbiased) {
			windows, windowMembers = append(windows, placedCounts{&u, 0, places, slackOf(u)}), append(windowMembers, own)
		})
		if err != nil {
			return nil, err
		}
	}
	return func(groups ...int) (counts bucketCounts) {
		for i, w := range windows {
			if own := windowMembers[i].of(groups...); len(own) > 0 {
				pooled := poolGroups(*w.Unbiased, len(w.places), own)
				counts = append(counts, placedCounts{&pooled, 0, w.places, w.slack})
			}
		}
		return counts
	}, nil
}

// readShare gives the combined share of some values, among the sources that list all of them.
func readShare(f *frame, sources []*source, values []string) (rate, error) {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	switch metricType := sources[0].Type; {
	case metricType == config.TypeString:
		return readStringShare(sources, values)
	case metricType == config.TypeMean:
		return nil, badQuestionf("a mean has no values; leave them out")
	case metricType == config.TypeSet && len(values) > 1:
		return nil, badQuestionf("flags cannot be added up, because one device may hold several; name one flag")
	}
	named := make([]float64, f.width())
	for _, value := range values {
		place, listed := f.labels.positions()[value]
		if !listed {
			return nil, badQuestionf("there is no value %.70q; choose from %s", value, choices(f.labels.list))
		}
		named[place] = 1
	}
	sources = listing(f, sources, values)
	if len(sources) == 0 {
		return nil, badQuestionf("no one version lists all of %s; name fewer values", choices(values))
	}
	if sources[0].Type == config.TypeSet {
		return readFlagShare(f, sources, f.labels.positions()[values[0]])
	}
	cells, err := readCells(f, sources)
	return func(groups ...int) ratio.Ratio {
		return cells(groups...).average(len(named), func(place int) float64 { return named[place] })
	}, err
}

// listing keeps the sources that list every one of the values. All list the frame's buckets, and any string.
func listing(f *frame, sources []*source, values []string) []*source {
	return slices.DeleteFunc(slices.Clone(sources), func(s *source) bool {
		var listed names
		listed.add(s.Labels())
		return f.edges == nil && s.Type != config.TypeString && listed.sizeWith(values) > len(listed.list)
	})
}

func readFlagShare(f *frame, sources []*source, flag int) (rate, error) {
	windows, err := readFlags(f, sources)
	windowMembers := make([]members, len(windows))
	for i, w := range windows {
		windowMembers[i] = membersOf(w.groups)
	}
	return func(groups ...int) ratio.Ratio {
		sum := newRatioSum()
		for i, w := range windows {
			if own := windowMembers[i].of(groups...); len(own) > 0 {
				w.addRate(sum, slices.Index(w.flags, flag), own...)
			}
		}
		return sum.ratio()
	}, err
}

// readStringShare needs no groups, because a string has no private dimensions.
func readStringShare(sources []*source, values []string) (rate, error) {
	candidates := candidatesOf(sources, values)
	var named names
	named.add(cutAll(values, sources[0].MaxBytes))
	terms := make([]term, len(named.list))
	for i, value := range named.list {
		terms[i] = term{candidates.index[value], 1}
	}
	sum := newRatioSum()
	for _, s := range sources {
		err := s.each(candidates.list, func(u privacy.Unbiased) {
			part, whole := combine(u, [][]term{terms}), privacy.NewUnbiased(1)
			whole.Counts[0] = float64(u.Reports)
			// The whole is exact, so the rest has the part's noise.
			sum.add(part, part, whole, slackOf(u))
		})
		if err != nil {
			return nil, err
		}
	}
	return func(...int) ratio.Ratio { return sum.ratio() }, nil
}

// withSum extends an estimator to add up the values in Options.Add, overall and in each group.
func withSum(estimate estimator) estimator {
	return func(h *histogram.Histogram, sources []*source, options histogram.Options) error {
		if err := estimate(h, sources, options); err != nil || len(options.Add) == 0 {
			return err
		}
		f, reports := newFrame(sources), int64(0)
		for _, s := range listing(f, sources, options.Add) {
			reports += s.reports
		}
		share, err := readShare(f, sources, options.Add)
		if onePublicGroup := h.Metric == ""; onePublicGroup && errors.Is(err, histogram.ErrBadQuestion) {
			return nil // The metric lists the values, but this group's versions do not.
		}
		if err != nil {
			return err
		}
		sumOf := func(base histogram.Base, groups ...int) *histogram.Value {
			r := share(groups...)
			sum := valueOf(r, float64(reports), sources[0].provisional)
			sum.Value, sum.Share.Of = strings.Join(options.Add, " + "), base
			if reports < h.Reports {
				sum.OutOf = reports
			}
			return sum
		}
		h.Sum = sumOf(histogram.OfReports, f.allGroups()...)
		for i, g := range h.Groups {
			h.Groups[i].Sum = sumOf(histogram.OfGroup, f.place(g.Dimensions))
		}
		return nil
	}
}

// valueOf gives the count and the share of a ratio's part.
func valueOf(r ratio.Ratio, reports float64, provisional bool) *histogram.Value {
	u := privacy.Unbiased{Counts: []float64{r.Part}, Variances: []float64{r.PartVariance}, Step: 2 * r.Slack, Reports: int64(reports), Provisional: provisional}
	e := privacy.Intervals(u, reports, false)[0]
	values := []histogram.Value{{Estimate: e.Estimate, Unbiased: e.Unbiased, Low: e.Low, High: min(e.High, reports), Detected: e.Detected}}
	round(values)
	low, high := r.Interval()
	share := &values[0].Share
	share.Estimate, share.Low, share.High = ratio.RoundShare(r.Part/max(r.Whole, 1), low, high)
	return &values[0]
}
