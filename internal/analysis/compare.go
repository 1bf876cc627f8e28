package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Compare answers a question about two groups in the same windows, or about two ranges of windows
// that do not overlap. The baseline is a.
func Compare(a, b []Tally, q histogram.Question) (*histogram.Comparison, error) {
	if len(a) == 0 || len(b) == 0 {
		return nil, badQuestionf("one side has no window to compare; choose another range")
	}
	c, err := compare(a, b, q)
	if err != nil {
		return nil, fmt.Errorf("comparing %.70q: %w", a[0].Metric, err)
	}
	return c, nil
}

func compare(talliesA, talliesB []Tally, q histogram.Question) (*histogram.Comparison, error) {
	var omittedA, omittedB int64
	if sharedWindows(talliesA, talliesB) < max(len(talliesA), len(talliesB)) {
		allA := talliesA
		talliesA, omittedA = apartFrom(talliesA, talliesB)
		talliesB, omittedB = apartFrom(talliesB, allA)
	}
	sameWindows, err := checkSides(talliesA, talliesB, q)
	if err != nil {
		return nil, err
	}
	a, err := newSide(talliesA, q.A)
	if err != nil {
		return nil, err
	}
	b, err := newSide(talliesB, q.B)
	if err != nil {
		return nil, err
	}
	if a.header.Metric != b.header.Metric || a.header.Type != b.header.Type {
		return nil, badQuestionf("one side is the %s %s, and the other is the %s %s; choose windows of one metric and type", a.header.Type, a.header.Metric, b.header.Type, b.header.Metric)
	}
	asked, err := figureOf(q, a.header.Type)
	if err != nil {
		return nil, err
	}
	c := &histogram.Comparison{
		Format: histogram.FormatVersion, Metric: a.header.Metric, Statistic: asked.statistic, Values: asked.values,
		About: histogram.AboutPopulation, Final: a.header.Final && b.header.Final, Incomplete: a.header.Incomplete || b.header.Incomplete,
	}
	if q.NoiseOnly {
		c.About = histogram.AboutDevices
	}
	c.AnyTime = q.Ongoing || !c.Final
	z := privacy.Z95
	if c.AnyTime {
		// The smaller side has most of the noise, so its reports measure how far the test has run.
		z = privacy.AnyTimeDeviations(min(reportsOf(a.sources), reportsOf(b.sources)), 0.05)
	}
	for _, s := range []*side{a, b} {
		if err := s.measure(asked, z, !q.NoiseOnly); err != nil {
			return nil, err
		}
	}
	correlation := a.correlationWith(b)
	if !sameWindows || !maps.Equal(a.public, b.public) {
		// The sides share no report, but they may share devices, whose memoized noise repeats.
		// Nobody knows how many, so the correlation counts only where it widens the interval.
		correlation = min(correlation, 0)
	}
	c.A, c.B = a.result(), b.result()
	c.A.OmittedReports += omittedA
	c.B.OmittedReports += omittedB
	c.Difference, c.Ratio = difference(a.measured, b.measured, correlation), quotient(a.measured, b.measured, correlation)
	c.Verdict = verdictOf(c.Difference)
	return c, nil
}

func verdictOf(difference histogram.Statistic) string {
	switch low, high := difference.Bounds(); {
	case low > 0:
		return histogram.Higher
	case high < 0:
		return histogram.Lower
	}
	return histogram.Unclear
}

// checkSides refuses sides that could share reports.
func checkSides(a, b []Tally, q histogram.Question) (sameWindows bool, _ error) {
	if !slices.Equal(slices.Sorted(maps.Keys(q.A)), slices.Sorted(maps.Keys(q.B))) {
		return false, badQuestionf("the two groups name different dimensions; name the same ones in both")
	}
	shared := sharedWindows(a, b)
	sameWindows = shared == len(a) && shared == len(b)
	switch {
	case len(a) == 0 || len(b) == 0:
		return false, badQuestionf("one side has only windows that overlap the other's, since the metric's window was edited; choose ranges that are further apart")
	case sameWindows && maps.Equal(q.A, q.B):
		return false, badQuestionf("both sides are the same; name two groups or two ranges")
	case !sameWindows && shared > 0:
		return false, badQuestionf("the two ranges share %d of their windows; choose ranges that do not overlap", shared)
	}
	return sameWindows, nil
}

func sharedWindows(a, b []Tally) (shared int) {
	inA := map[[2]int64]bool{}
	for _, t := range a {
		inA[[2]int64{t.Start.Unix(), t.End.Unix()}] = true
	}
	for _, t := range b {
		if inA[[2]int64{t.Start.Unix(), t.End.Unix()}] {
			shared++
		}
	}
	return shared
}

// apartFrom leaves out the windows that overlap a shorter one of the other side, and counts their
// published reports. After an edit from weeks to days, an old week belongs to neither of two of its days.
func apartFrom(own, other []Tally) (kept []Tally, omitted int64) {
	length := func(t Tally) time.Duration { return t.End.Sub(t.Start) }
	shortest := length(slices.MinFunc(other, func(a, b Tally) int { return cmp.Compare(length(a), length(b)) }))
	for _, t := range own {
		overlaps := length(t) > shortest && slices.ContainsFunc(other, func(o Tally) bool {
			return o.Start.Before(t.End) && t.Start.Before(o.End) && length(o) < length(t)
		})
		if !overlaps {
			kept = append(kept, t)
			continue
		}
		for _, p := range t.Parts {
			if modelOf(p.Version).publishable(p) {
				omitted += p.Reports
			}
		}
	}
	return kept, omitted
}

// side is one of the two things compared.
type side struct {
	header *histogram.Histogram
	// group is split into its public and its private dimensions.
	group, public, private map[string]string
	// all has every report of the side's windows, and sources only those of its public group.
	all, sources []*source
	frame        *frame
	rate         rate // nil for a quantile
	measured
}

func newSide(tallies []Tally, group map[string]string) (*side, error) {
	s := &side{header: newHeader(tallies), group: group, public: map[string]string{}, private: map[string]string{}}
	all, err := collect(s.header, tallies, config.Fingerprint{})
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, badQuestionf("the windows from %s have too few reports to publish; wait for more, or choose another range", s.header.WindowStart.Format("2006-01-02 15:04"))
	}
	s.all = chooseVersions(s.header, all)
	if s.all[0].IsCrowd() {
		return nil, badQuestionf("a crowd's threshold hides some reports, so a difference would be biased; export each range and read its intervals")
	}
	dimensions := dimensionsOf(versionsOf(tallies))
	if err := checkGroup(dimensions, group); err != nil {
		return nil, err
	}
	if err := rollUp(s.all, dimensions, slices.Collect(maps.Keys(group))); err != nil {
		return nil, err
	}
	maps.Copy(s.private, group)
	for _, version := range s.all {
		for _, d := range version.PublicDimensions() {
			if value, named := group[d.Name]; named {
				s.public[d.Name] = value
				delete(s.private, d.Name)
			}
		}
	}
	s.sources = within(s.all, func(public map[string]string) bool { return agree(s.public, public) })
	s.frame = newFrame(within(s.all, everyGroup))
	return s, nil
}

// agree reports whether a group has every wanted value.
func agree(wanted, group map[string]string) bool {
	for name, value := range wanted {
		if group[name] != value {
			return false
		}
	}
	return true
}

// places gives the frame's group with these values, or none if only versions that are left out have it.
func (s *side) places(private map[string]string) []int {
	if place := s.frame.place(private); agree(private, s.frame.groupName(place)) {
		return []int{place}
	}
	return nil
}

func (s *side) result() histogram.Side {
	return histogram.Side{
		Group: s.group, WindowStart: s.header.WindowStart, WindowEnd: s.header.WindowEnd, Reports: int64(max(0, s.size+0.5)),
		Unknown: s.unknown, OmittedReports: s.header.OmittedReports(), Withheld: s.header.Withheld, Statistic: s.Statistic,
	}
}

func reportsOf(sources []*source) (reports int64) {
	for _, s := range sources {
		reports += s.reports
	}
	return reports
}
