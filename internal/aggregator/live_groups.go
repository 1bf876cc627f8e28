package aggregator

import (
	"slices"

	"github.com/hushgram/hushgram/internal/analysis"
)

// Live updates treat each public group as a window of its own: it has its own reserve, and changes
// only by min_batch reports or more. Holding back for all groups together would not do, since an update
// could then have all but one report of a group, which that group's final result would expose.
// A metric without public dimensions is one group.

// groupSizes gives the reports of each group. A part that was never published has none.
func (w versionWindow) groupSizes(part analysis.Part) []int64 {
	if w.version.PublicGroups() == 1 {
		return []int64{part.Reports}
	}
	sizes := make([]int64, w.version.PublicGroups())
	if len(part.Counters) > 0 {
		for group := range sizes {
			block := w.version.PublicBlock(part.Counters, group)
			sizes[group] = block[len(block)-1]
		}
	}
	return sizes
}

// grownGroups lists the groups that have their reserve and min_batch reports beyond what is published.
func (w versionWindow) grownGroups(part, published analysis.Part) (grown []int) {
	shown := w.groupSizes(published)
	for group, size := range w.groupSizes(part) {
		if size >= shown[group]+int64(w.version.MinBatch)+w.version.HeldBack() {
			grown = append(grown, group)
		}
	}
	return grown
}

// updateOnly puts every group of part but the grown ones back to what is published, and notes the smallest step.
func (w versionWindow) updateOnly(grown []int, part *analysis.Part, published analysis.Part) {
	sizes, shown := w.groupSizes(*part), w.groupSizes(published)
	part.SmallestStep = part.Reports
	if published.Reports > 0 {
		part.SmallestStep = published.SmallestStep
	}
	for group, size := range sizes {
		if _, isGrown := slices.BinarySearch(grown, group); isGrown {
			part.SmallestStep = min(part.SmallestStep, size-shown[group])
			continue
		}
		part.Reports += shown[group] - size
		block := w.version.PublicBlock(part.Counters, group)
		clear(block)
		if shown[group] > 0 {
			copy(block, w.version.PublicBlock(published.Counters, group))
		}
	}
	if len(sizes) > 1 {
		part.SmallestPool = 0 // A pool may have held just one report of a group.
	}
}
