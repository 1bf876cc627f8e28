package histogram

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
)

// Options adjust an estimate.
type Options struct {
	// Candidates are strings to estimate beside those that a string metric's definition names.
	Candidates []string
	// Version, if not zero, is the only version to count.
	Version config.Fingerprint
}

// source is one version's publishable parts, over all windows.
type source struct {
	*config.Version
	parts   []Part
	reports int64
}

// Estimate gives the histogram of one window, or of the sum of several windows of one metric.
// Versions combine by the names of their values. A part with fewer reports than its version's
// MinBatch enters no sum, so it cannot be found by subtraction.
func Estimate(tallies []Tally, options Options) (*Histogram, error) {
	if len(tallies) == 0 {
		return nil, errors.New("there is no window to estimate; choose another range")
	}
	h := &Histogram{
		Format: FormatVersion, Metric: tallies[0].Metric, Final: true, Values: []Value{},
		WindowStart: tallies[0].Start.UTC(), WindowEnd: tallies[0].End.UTC(),
	}
	sources, err := h.collect(tallies, options.Version)
	if err == nil && len(sources) > 0 {
		err = h.estimate(sources, options)
	}
	if err != nil {
		return nil, fmt.Errorf("estimating %.70q: %w", h.Metric, err)
	}
	h.TooSmall = len(sources) == 0
	h.completeShares()
	return h, nil
}

// collect sorts the publishable parts by version, oldest first.
func (h *Histogram) collect(tallies []Tally, only config.Fingerprint) ([]*source, error) {
	type partID struct {
		version config.Fingerprint
		start   int64
	}
	var sources []*source
	seen, byVersion := map[partID]bool{}, map[config.Fingerprint]*source{}
	for _, t := range slices.SortedStableFunc(slices.Values(tallies), func(a, b Tally) int { return a.Start.Compare(b.Start) }) {
		if t.Metric != h.Metric {
			return nil, fmt.Errorf("a window belongs to %.70q; estimate one metric at a time", t.Metric)
		}
		h.Final = h.Final && t.Final
		h.Incomplete = h.Incomplete || t.Incomplete
		if t.Start.Before(h.WindowStart) {
			h.WindowStart = t.Start.UTC()
		}
		if t.End.After(h.WindowEnd) {
			h.WindowEnd = t.End.UTC()
		}
		for _, p := range t.Parts {
			if err := p.check(t.Metric, len(p.Counters)); err != nil {
				return nil, err
			}
			id := partID{p.Version.Fingerprint, t.Start.Unix()}
			if only != (config.Fingerprint{}) && id.version != only {
				continue
			}
			if seen[id] {
				return nil, fmt.Errorf("the window from %s is given twice; give each once", t.Start.UTC().Format(time.RFC3339))
			}
			seen[id] = true
			h.describe(p.Version)
			if p.Version.Crowd == nil && (len(p.Counters) == 0 || p.Reports < int64(p.Version.MinBatch)) {
				h.Withheld++
				continue
			}
			if p.LeftOut {
				h.Withheld++
			}
			s := byVersion[id.version]
			if s == nil {
				s = &source{Version: p.Version}
				sources, byVersion[id.version] = append(sources, s), s
			}
			if s.parts, s.reports = append(s.parts, p), s.reports+p.Reports; s.reports > maxReports {
				return nil, errors.New("the range has too many reports; choose a shorter one")
			}
		}
	}
	if only != (config.Fingerprint{}) && len(seen) == 0 {
		return nil, fmt.Errorf("these windows have no version %v; check the fingerprint", only)
	}
	return sources, nil
}

func (h *Histogram) describe(v *config.Version) {
	h.Type, h.Mechanism, h.Epsilon, h.MinBatch = v.Type, v.MechanismName(), v.Epsilon(), v.MinBatch
}

func (h *Histogram) estimate(all []*source, options Options) error {
	sources := compatible(all)
	for _, s := range all {
		count := VersionCount{s.Fingerprint, s.reports}
		if !slices.Contains(sources, s) {
			h.Omitted = append(h.Omitted, count)
			continue
		}
		h.Versions, h.Reports = append(h.Versions, count), h.Reports+s.reports
		h.countRejected(s)
	}
	newest := sources[len(sources)-1]
	h.describe(newest.Version)
	h.Guarantee = guarantee(sources)
	h.Epsilon = h.Guarantee.Epsilon
	switch {
	case newest.Crowd != nil:
		return h.estimateCrowds(sources)
	case newest.Type == config.TypeString:
		return h.estimateStrings(sources, options.Candidates)
	case newest.Type == config.TypeSet:
		return h.estimateFlags(sources)
	}
	return h.estimateCells(sources)
}

func (h *Histogram) countRejected(s *source) {
	if s.Crowd != nil {
		return // these totals carry no noise, and a crowd has no local noise to fall back on
	}
	for _, p := range s.parts {
		for reason, count := range p.Rejected {
			if h.Rejected == nil {
				h.Rejected = map[string]int64{}
			}
			h.Rejected[reason] += count
		}
	}
}

// each calls use with unbiased counts that together cover the source. Counters of fresh noise are
// added first, which is exact and quicker. Memoized noise repeats, so those windows stay apart for
// [privacy.Unbiased.Add] to allow for it.
func (s *source) each(candidates []string, use func(privacy.Unbiased)) error {
	parts := s.parts
	if len(parts) > 1 && !s.Mechanism.Longitudinal() {
		sum := Part{Reports: s.reports, Counters: make([]int64, s.Mechanism.Counters())}
		for _, p := range parts {
			for i, counter := range p.Counters {
				sum.Counters[i] += counter
			}
		}
		parts = []Part{sum}
	}
	for _, p := range parts {
		u, err := s.Mechanism.Estimate(p.Counters, p.Reports, candidates)
		if err != nil {
			return fmt.Errorf("version %v: %w", s.Fingerprint, err)
		}
		use(u)
	}
	return nil
}
