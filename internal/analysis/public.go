package analysis

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

// FoldSmallGroups makes a part fit to store. It moves each public group with fewer than MinBatch
// reports into the catch-all, and leaves the catch-all out if it is then still that small. The
// groups that remain share no report, so any sum or difference of them has at least MinBatch.
func (p *Part) FoldSmallGroups() {
	v := p.Version
	if v.PublicGroups() == 1 || len(p.Counters) == 0 {
		return
	}
	// The collector reads each report's group, and a pool may have held just one of some group.
	// So a claim against it stands only if the whole window was one pool. The claim also
	// shows the size of the smallest group, so there is none if that group is to be hidden.
	if p.SmallestPool < p.Reports || p.smallestGroup() < int64(v.MinBatch) {
		p.SmallestPool = 0
	}
	p.SmallestPool = min(p.SmallestPool, p.smallestGroup())

	last := v.PublicGroups() - 1
	catchAll := v.PublicBlock(p.Counters, last)
	for group := range last {
		if block := v.PublicBlock(p.Counters, group); reportsIn(block) < int64(v.MinBatch) {
			addCounters(catchAll, block)
			clear(block)
		}
	}
	if folded := reportsIn(catchAll); folded > 0 && folded < int64(v.MinBatch) {
		p.Reports, p.GroupsWithheld = p.Reports-folded, true
		clear(catchAll)
	}
	p.SmallestStep = min(p.SmallestStep, p.smallestGroup())
}

// smallestGroup is the number of reports of the smallest public group that has any.
func (p *Part) smallestGroup() int64 {
	smallest := p.Reports
	for group := range p.Version.PublicGroups() {
		if reports := reportsIn(p.Version.PublicBlock(p.Counters, group)); reports > 0 {
			smallest = min(smallest, reports)
		}
	}
	return smallest
}

func reportsIn(block []int64) int64 { return block[len(block)-1] }

func addCounters(sum, counters []int64) {
	for i, counter := range counters {
		sum[i] += counter
	}
}

// differInPublic reports whether a dimension is public in one version and private in the other.
func differInPublic(a, b *config.Version) bool {
	return slices.ContainsFunc(a.Dimensions, func(mine config.Dimension) bool {
		return slices.ContainsFunc(b.Dimensions, func(theirs config.Dimension) bool {
			return mine.Name == theirs.Name && mine.Public != theirs.Public
		})
	})
}

// within gives the reports of the public groups that keep accepts, as sources without public
// dimensions. A version that has none is in the catch-all, whose map is empty. Sources and windows
// with no such report are left out.
func within(sources []*source, keep func(public map[string]string) bool) (kept []*source) {
	for _, s := range sources {
		var groups []int
		for group := range s.PublicGroups() {
			if keep(s.PublicValues(group)) {
				groups = append(groups, group)
			}
		}
		if part := s.only(groups); part.reports > 0 {
			kept = append(kept, part)
		}
	}
	return kept
}

// only adds up some of the source's public groups, in each window.
func (s *source) only(groups []int) *source {
	if s.PublicGroups() == 1 && len(groups) == 1 {
		return s
	}
	kept := *s
	kept.Version, kept.parts, kept.reports = s.WithoutPublic(), nil, 0
	for _, p := range s.parts {
		sum := make([]int64, s.Mechanism.Counters()+1)
		for _, group := range groups {
			addCounters(sum, s.PublicBlock(p.Counters, group))
		}
		p.Version, p.Reports, p.Counters = kept.Version, reportsIn(sum), sum[:len(sum)-1]
		if p.Reports > 0 {
			kept.parts, kept.reports = append(kept.parts, p), kept.reports+p.Reports
		}
	}
	return &kept
}

func everyGroup(map[string]string) bool { return true }

// estimateByPublicGroup estimates all reports together, and then each public group as a metric of
// its own. A public group without reports is not listed.
func estimateByPublicGroup(h *histogram.Histogram, sources []*source, options histogram.Options, estimate estimator) error {
	var public names
	for _, s := range slices.Backward(sources) {
		for _, d := range s.PublicDimensions() {
			if !s.rolledUp[d.Name] {
				public.add([]string{d.Name})
			}
		}
	}
	if err := estimate(h, within(sources, everyGroup), options); err != nil || len(public.list) == 0 {
		return err
	}
	f := newFrame(sources)
	byPlace := map[int][]*source{}
	for _, s := range sources {
		places := make([]int, s.PublicGroups())
		for group := range places {
			places[group] = f.place(s.PublicValues(group))
		}
		for place, groups := range membersOf(places) {
			if part := s.only(groups); part.reports > 0 {
				byPlace[place] = append(byPlace[place], part)
			}
		}
	}
	h.Dimensions, h.PublicDimensions, h.Groups = f.dimensions.list, public.list, nil
	for place, parts := range byPlace {
		name, wanted := f.groupName(place), sources[0].wanted
		if wanted != nil && slices.ContainsFunc(public.list, func(d string) bool { return name[d] != wanted[d] }) {
			continue
		}
		own := new(histogram.Histogram)
		for _, s := range parts {
			own.Reports += s.reports
		}
		if err := estimate(own, parts, options); err != nil {
			return err
		}
		h.Groups = append(h.Groups, groupsOf(own, name)...)
	}
	slices.SortFunc(h.Groups, func(a, b histogram.Group) int { return cmp.Compare(f.place(a.Dimensions), f.place(b.Dimensions)) })
	return nil
}

// place undoes groupName.
func (f *frame) place(dimensions map[string]string) (group int) {
	for i, axis := range f.axes {
		at, listed := axis.index[dimensions[f.dimensions.list[i]]]
		if !listed {
			at = len(axis.list)
		}
		group = group*(len(axis.list)+1) + at
	}
	return group
}

// groupsOf turns a public group's own histogram into groups of the whole: its private groups, or else itself.
func groupsOf(own *histogram.Histogram, public map[string]string) []histogram.Group {
	for i := range own.Groups {
		g := &own.Groups[i]
		maps.Copy(g.Dimensions, public)
	}
	if len(own.Groups) > 0 {
		return own.Groups
	}
	own.CompleteShares()
	for i := range own.Values {
		own.Values[i].Share.Of = histogram.OfGroup
	}
	if own.Other != nil {
		own.Other.Share.Of = histogram.OfGroup
	}
	if own.Sum != nil {
		own.Sum.Share.Of = histogram.OfGroup
	}
	size := float64(own.Reports)
	total := histogram.Value{Estimate: size, Unbiased: size, Low: size, High: size, Detected: true}
	return []histogram.Group{{Dimensions: public, Total: total, Values: own.Values, Other: own.Other, Sum: own.Sum, Summary: own.Summary}}
}
