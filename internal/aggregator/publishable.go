package aggregator

import (
	"cmp"
	"math"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
)

// finalCount is all that a version received in a window, and what live updates showed of it.
type finalCount struct{ whole, live analysis.Part }

// mergeKey is what versions must share to become one part. With public groups that includes min_batch,
// so that a group which was large enough for a live update is never folded afterwards.
type mergeKey struct {
	counters config.Fingerprint
	minBatch int
}

// publishable turns what each version received, oldest first, into the parts of a final tally.
// Versions that count alike become one part. A version that is too small to publish gets a
// part with no count.
func publishable(received []analysis.Part, live analysis.Tally) []analysis.Part {
	var parts []analysis.Part
	counterKey := (*config.Version).CounterKey
	if slices.ContainsFunc(received, isTooSmall) {
		// Joining fresh and memoized noise widens the intervals of long ranges, so it is done only to save reports.
		counterKey = (*config.Version).FreshCounterKey
	}
	groups := map[mergeKey][]finalCount{}
	for _, part := range received {
		if len(part.Found) > 0 {
			// Each version of a crowd metric has passed its own threshold.
			parts = append(parts, part)
		} else if part.Reports > 0 {
			// Versions with one domain and one randomizer have counters that add up.
			key := mergeKey{counters: counterKey(part.Version)}
			if part.Version.PublicGroups() > 1 {
				key.minBatch = part.Version.MinBatch
			}
			groups[key] = append(groups[key], finalCount{part, partOf(live, part.Version)})
		}
	}
	for _, group := range groups {
		parts = append(parts, combine(group)...)
	}
	age := func(part analysis.Part) int {
		return slices.IndexFunc(received, func(other analysis.Part) bool { return other.Version == part.Version })
	}
	slices.SortFunc(parts, func(a, b analysis.Part) int { return cmp.Compare(age(a), age(b)) })
	return parts
}

func isTooSmall(part analysis.Part) bool {
	return part.Reports > 0 && part.Reports < int64(part.Version.MinBatch)
}

// combine adds up versions that count alike. An analyst can subtract the live updates, so a version
// with fewer reports than its min_batch is kept only if all that the final result adds reaches that number.
func combine(group []finalCount) []analysis.Part {
	var withheld []analysis.Part
	var step int64
	for {
		step = 0
		for _, count := range group {
			step += max(count.whole.Reports-count.live.Reports, 0)
		}
		exposed := slices.IndexFunc(group, func(count finalCount) bool {
			return max(count.whole.Reports, step) < int64(count.whole.Version.MinBatch)
		})
		if exposed < 0 {
			break
		}
		withheld = append(withheld, analysis.Part{Version: group[exposed].whole.Version})
		group = slices.Delete(group, exposed, exposed+1)
	}
	if len(group) == 0 {
		return withheld
	}

	// The sum takes the newest of the versions whose noise repeats most, so that intervals over ranges still cover.
	epsilonInf := func(count finalCount) float64 { return cmp.Or(count.whole.Version.Privacy.EpsilonInf, math.Inf(1)) }
	slices.Reverse(group)
	slices.SortStableFunc(group, func(a, b finalCount) int { return cmp.Compare(epsilonInf(a), epsilonInf(b)) })
	sum := group[0].whole
	sum.MixedEpsilonInf = epsilonInf(group[0]) != epsilonInf(group[len(group)-1])
	for _, count := range group[1:] {
		addPart(&sum, count.whole)
	}
	sum.SmallestStep = cmp.Or(step, sum.Reports)
	for _, count := range group {
		if count.live.Reports > 0 {
			sum.SmallestStep = min(sum.SmallestStep, count.live.SmallestStep)
		}
		if count.live.Reports > 0 && sum.Version.PublicGroups() > 1 {
			// The final result may add no more to some group than its reserve.
			sum.SmallestStep = min(sum.SmallestStep, int64(sum.Version.MinBatch))
		}
	}
	sum.FoldSmallGroups()
	return append(withheld, sum)
}

func addPart(sum *analysis.Part, part analysis.Part) {
	sum.Reports += part.Reports
	for i, counter := range part.Counters {
		sum.Counters[i] += counter
	}
	for reason, reports := range part.Rejected {
		sum.Rejected[reason] += reports
	}
	sum.SmallestPool = min(sum.SmallestPool, part.SmallestPool)
}
