package analysis

import (
	"cmp"
	"slices"
)

// bucketsPerReport weighs resolution against completeness. A version may cost the result this many
// percent of its buckets for each percent of the reports that it brings.
const bucketsPerReport = 4

// compatible picks the versions to add up, in their given order: the one with the most reports,
// then each that can join. It never fails, so no edit can stop a metric from being published.
func compatible(all []*source) []*source {
	if len(all) == 1 {
		return all
	}
	bySize := slices.Clone(all)
	slices.Reverse(bySize)
	slices.SortStableFunc(bySize, func(a, b *source) int { return cmp.Compare(b.reports, a.reports) })
	first, chosen := bySize[0], map[*source]bool{}
	var joined selection
	for _, s := range bySize {
		alike := s.Type == first.Type && s.MaxBytes == first.MaxBytes && s.model == first.model && s.Min == first.Min && s.Max == first.Max
		for other, joins := range chosen {
			alike = alike && (!joins || !differInPublic(s.Version, other.Version))
		}
		chosen[s] = alike && (s == first || !joined.spoiledBy(s)) && joined.join(s.Version)
		if chosen[s] {
			joined.reports += float64(s.reports)
			joined.variance += s.model.variance(s)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(s *source) bool { return !chosen[s] })
}

// selection is the versions chosen so far, with their reports and the variance of one count.
type selection struct {
	frame
	reports, variance float64
}

// spoiledBy reports whether a version would take more from the result than its reports add. It
// looks only at definitions and numbers of reports, so the choice never depends on the values.
func (j *selection) spoiledBy(s *source) bool {
	reports := float64(s.reports)
	if bucketed(s.Version) {
		shared := len(j.sharedEdges(s.Version))
		lost := float64(len(j.edges)-shared) / float64(len(j.edges)-1)
		// A single bucket says nothing, however many reports it holds.
		if lost > bucketsPerReport*reports/(j.reports+reports) || lost > 0 && shared <= 2 {
			return true
		}
	}
	// Leaving a version out moves a count by at most its reports. Its noise may move it further.
	return s.model.variance(s) > reports*reports && s.model.variance(s) > j.variance
}
