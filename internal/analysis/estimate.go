// Package analysis turns stored counters into histograms. The commands, the Go package, the HTTP
// API, the page and Prometheus all get their figures from it.
//
// Begin at [Estimate], which takes the [Tally] of one window or of several. Each type of local metric
// has an estimator, and crowds have their own.
package analysis

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

// An estimator fills in a histogram's values from compatible versions of one type.
type estimator func(h *histogram.Histogram, sources []*source, options histogram.Options) error

// estimators has an entry for each type of local metric.
var estimators = map[string]estimator{
	config.TypeBoolean: estimateCells,
	config.TypeEnum:    estimateCells,
	config.TypeNumber:  estimateCells,
	config.TypeString:  estimateStrings,
	config.TypeSet:     estimateFlags,
	config.TypeMean:    estimateMeans,
}

// privacyModel is what differs between local and crowd metrics.
type privacyModel interface {
	publishable(p Part) bool
	// variance is that of one count of a source.
	variance(s *source) float64
	guarantee(g *histogram.Guarantee, sources []*source)
	estimate(h *histogram.Histogram, sources []*source, options histogram.Options) error
}

func modelOf(v *config.Version) privacyModel {
	if v.IsCrowd() {
		return crowdModel{}
	}
	return localModel{}
}

// What the central guarantees assume, by whom they hold against.
const (
	assumedOfAnalysts = "honest, distinct senders, and that analysts and operators do not collude"
	assumedOfEdge     = "honest, distinct senders, and that edge and collector do not collude"
)

// source is one version's publishable parts, over all windows.
type source struct {
	*config.Version
	model   privacyModel
	parts   []Part
	reports int64
	// provisional says that some window is not final, so that someone may look again.
	provisional bool
	// rolledUp has the dimensions that the result adds up, rather than breaks down by.
	rolledUp map[string]bool
	// wanted, if not nil, names the only group that the result needs.
	wanted map[string]string
}

// Estimate gives the histogram of one window, or of the sum of several windows of one metric.
// Versions combine by the names of their values. A part with fewer reports than its version's
// MinBatch enters no sum, so it cannot be found by subtraction.
func Estimate(tallies []Tally, options histogram.Options) (*histogram.Histogram, error) {
	return EstimateGroup(tallies, options, nil)
}

// EstimateGroup is like [Estimate], but may leave out all groups except one, which saves most of the
// time where there are many public groups. A nil group stands for all of them.
func EstimateGroup(tallies []Tally, options histogram.Options, group map[string]string) (*histogram.Histogram, error) {
	if len(tallies) == 0 {
		return nil, errors.New("there is no window to estimate; choose another range")
	}
	h := newHeader(tallies)
	sources, err := collect(h, tallies, options.Version)
	for _, s := range sources {
		s.wanted = group
	}
	if err == nil && options.By != nil {
		err = rollUp(sources, dimensionsOf(versionsOf(tallies)), options.By)
	}
	if err == nil && len(sources) > 0 {
		err = estimateSources(h, sources, options)
	}
	if err != nil {
		return nil, fmt.Errorf("estimating %.70q: %w", h.Metric, err)
	}
	h.TooSmall = len(sources) == 0
	h.CompleteShares()
	return h, nil
}

// newHeader begins the histogram of some windows, for collect to complete.
func newHeader(tallies []Tally) *histogram.Histogram {
	return &histogram.Histogram{
		Format: histogram.FormatVersion, Metric: tallies[0].Metric, Final: true, Values: []histogram.Value{},
		WindowStart: tallies[0].Start.UTC(), WindowEnd: tallies[0].End.UTC(),
	}
}

// collect sorts the publishable parts by version, oldest first.
func collect(h *histogram.Histogram, tallies []Tally, only config.Fingerprint) ([]*source, error) {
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
			setDefinition(h, p.Version)
			if !modelOf(p.Version).publishable(p) {
				h.Withheld++
				continue
			}
			if p.GroupsWithheld {
				h.Withheld++
			}
			s := byVersion[id.version]
			if s == nil {
				s = &source{Version: p.Version, model: modelOf(p.Version)}
				sources, byVersion[id.version] = append(sources, s), s
			}
			p.start = id.start
			s.parts, s.reports = append(s.parts, p), s.reports+p.Reports
			if s.reports > maxReports {
				return nil, errors.New("the range has too many reports; choose a shorter one")
			}
		}
	}
	if only != (config.Fingerprint{}) && len(seen) == 0 {
		return nil, badQuestionf("these windows have no version %v; check the fingerprint", only)
	}
	for _, s := range sources {
		s.provisional = !h.Final
	}
	return sources, nil
}

func setDefinition(h *histogram.Histogram, v *config.Version) {
	h.Type, h.Mechanism, h.Epsilon, h.MinBatch = v.Type, v.MechanismName(), v.Epsilon(), v.MinBatch
}

// chooseVersions gives the sources that can be added up, and notes in h what it counts and omits.
func chooseVersions(h *histogram.Histogram, all []*source) []*source {
	sources := compatible(all)
	for _, s := range all {
		count := histogram.VersionCount{Fingerprint: s.Fingerprint, Reports: s.reports}
		if !slices.Contains(sources, s) {
			h.Omitted = append(h.Omitted, count)
			continue
		}
		h.Versions, h.Reports = append(h.Versions, count), h.Reports+s.reports
	}
	setDefinition(h, sources[len(sources)-1].Version)
	return sources
}

func estimateSources(h *histogram.Histogram, all []*source, options histogram.Options) error {
	sources := chooseVersions(h, all)
	newest := sources[len(sources)-1]
	h.Guarantee = &histogram.Guarantee{Apart: true}
	for _, s := range sources {
		for _, p := range s.parts {
			h.Guarantee.Apart = h.Guarantee.Apart && p.Apart
		}
	}
	newest.model.guarantee(h.Guarantee, sources)
	h.Epsilon = h.Guarantee.Epsilon
	return newest.model.estimate(h, sources, options)
}
