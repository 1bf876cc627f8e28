package analysis

import (
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// estimateCells estimates a boolean, enum or number, and its breakdown if it has one.
func estimateCells(h *histogram.Histogram, sources []*source, _ histogram.Options) error {
	f := newFrame(sources)
	overall, groups := newTotal(f.width()), newBreakdown(f)
	var buckets bucketCounts
	for _, s := range sources {
		places := f.valuePlaces(s.Version)
		groupPlaces, pools := membersOf(f.groupPlaces(s.Version)).split()
		err := s.each(nil, func(u privacy.Unbiased) {
			slack := slackOf(u)
			if len(pools[0]) > 1 {
				u = poolGroups(u, len(places), pools...)
			}
			if groups != nil {
				groups.add(u, places, groupPlaces, slack)
				u = gather(u, len(places), func(cell int) int { return cell % len(places) })
			}
			overall.add(u, places)
			if bucketed(s.Version) {
				buckets = append(buckets, placedCounts{&u, 0, places, slack})
			}
		})
		if err != nil {
			return err
		}
	}
	h.Values, h.Other = label(overall.values(float64(h.Reports), true), f.labels.list)
	if groups != nil {
		h.Dimensions, h.Groups = f.dimensions.list, groups.groups()
	}
	if buckets != nil {
		h.Summary = buckets.summary(f.edges)
	}
	return nil
}
