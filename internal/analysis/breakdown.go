package analysis

import (
	"cmp"
	"slices"

	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// breakdown adds up each cell of a frame, and each group. Dimensions were randomized with the
// value, so a group's size is as noisy as any other count, and no exact count exists to subtract.
type breakdown struct {
	frame        *frame
	cells, sizes *total
	// For each cell, wholes is the size of its group in the versions that list the cell, and rests
	// is that size without the cell.
	wholes, rests privacy.Unbiased
	slack         float64
	// buckets are each group's own, for a number.
	buckets map[int]bucketCounts
}

// A summary takes time in the square of its buckets, so only the largest groups get one.
const (
	maxGroupSummaries = 100
	groupSummaryWork  = maxGroupSummaries * 100 * 100
)

func newBreakdown(f *frame) *breakdown {
	if len(f.axes) == 0 {
		return nil
	}
	cells := f.groups() * f.width()
	return &breakdown{
		frame: f, cells: newTotal(cells), sizes: newTotal(f.groups()),
		wholes: privacy.NewUnbiased(cells), rests: privacy.NewUnbiased(cells), buckets: map[int]bucketCounts{},
	}
}

func (b *breakdown) add(u privacy.Unbiased, valuePlaces, groupPlaces []int, slack float64) {
	width := len(valuePlaces)
	b.slack = addSteps(b.slack, slack, u)
	if b.frame.edges != nil {
		for i, group := range groupPlaces {
			b.buckets[group] = append(b.buckets[group], placedCounts{&u, i * width, valuePlaces, slack})
		}
	}
	sizes := gather(u, len(groupPlaces), func(cell int) int { return cell / width })
	b.sizes.add(sizes, groupPlaces)

	// Buckets that share a place are neighbours. Their sums are the cells of the frame.
	listed, cells := slices.Compact(slices.Clone(valuePlaces)), u
	if len(listed) < width {
		cells = gather(u, len(groupPlaces)*len(listed), func(cell int) int {
			at, _ := slices.BinarySearch(listed, valuePlaces[cell%width])
			return cell/width*len(listed) + at
		})
	}
	places := make([]int, 0, len(cells.Counts))
	wholes, rests := privacy.NewUnbiased(len(cells.Counts)), privacy.NewUnbiased(len(cells.Counts))
	for i, group := range groupPlaces {
		withSize := covariancesWithSum(u, i*width, width)
		for _, value := range listed {
			var covariance float64
			for len(withSize) > 0 && valuePlaces[width-len(withSize)] == value {
				covariance, withSize = covariance+withSize[0], withSize[1:]
			}
			cell := len(places)
			places = append(places, group*b.frame.width()+value)
			wholes.Counts[cell], wholes.Variances[cell], wholes.Lasting[cell] = sizes.Counts[i], sizes.Variances[i], sizes.Lasting[i]
			rests.Counts[cell] = sizes.Counts[i] - cells.Counts[cell]
			rests.Variances[cell] = max(0, sizes.Variances[i]+cells.Variances[cell]-2*covariance)
			rests.Lasting[cell] = lastingPart(rests.Variances[cell], sizes.Lasting[i]*sizes.Lasting[i], sizes.Variances[i])
		}
	}
	b.cells.add(cells, places)
	b.wholes.Add(wholes, places)
	b.rests.Add(rests, places)
}

// fraction gives a cell as a part of its group.
func (b *breakdown) fraction(cell int) ratio.Ratio {
	return ratio.Ratio{
		Part: b.cells.Counts[cell], Whole: b.wholes.Counts[cell], Slack: b.slack,
		PartVariance: b.cells.Variances[cell], RestVariance: b.rests.Variances[cell], WholeVariance: b.wholes.Variances[cell],
	}
}

// groups shrinks the sizes of groups, but not their cells. Shrinking pulls counts toward each
// other, which would distort the very rates that a breakdown is there to compare.
func (b *breakdown) groups() (groups []histogram.Group) {
	reports, width := float64(b.sizes.Reports), b.frame.width()
	cells := b.cells.toValues(privacy.Intervals(b.cells.Unbiased, reports, true))
	sizes := b.sizes.values(reports, true)
	round(sizes)
	summarized := b.worthSummarizing(sizes)
	for i, size := range sizes {
		if b.sizes.outOf[i] == 0 {
			continue // Each of its dimension values comes from another version.
		}
		first := i * width
		values := cells[first:][:width]
		for j, share := range ratio.SharesOf(b.cells.Counts[first:][:width]) {
			f, base := b.fraction(first+j), b.cells.outOf[first+j]
			values[j].Estimate = min(share*size.Estimate, float64(base))
			if base < b.sizes.outOf[i] {
				share = f.Part / max(f.Whole, 1) // Only some of the group's versions list the value.
			}
			low, high := f.Interval()
			share, low, high = ratio.RoundShare(share, low, high)
			values[j].Share = histogram.Share{Estimate: share, Low: low, High: high, Of: histogram.OfGroup}
		}
		g := histogram.Group{Dimensions: b.frame.groupName(i), Total: size}
		g.Values, g.Other = label(values, b.frame.labels.list)
		for _, v := range values {
			g.Total.High = max(g.Total.High, v.High)
		}
		if summarized[i] {
			g.Summary = b.buckets[i].summary(b.frame.edges)
		}
		groups = append(groups, g)
	}
	return groups
}

func (b *breakdown) worthSummarizing(sizes []histogram.Value) map[int]bool {
	buckets := len(b.frame.edges) - 1
	if buckets < 1 {
		return nil
	}
	bySize := make([]int, len(sizes))
	for group := range bySize {
		bySize[group] = group
	}
	slices.SortFunc(bySize, func(a, b int) int { return cmp.Or(cmp.Compare(sizes[b].Estimate, sizes[a].Estimate), a-b) })
	worth := map[int]bool{}
	for _, group := range bySize[:min(len(sizes), maxGroupSummaries, max(2, groupSummaryWork/buckets/buckets))] {
		worth[group] = sizes[group].Detected
	}
	return worth
}
