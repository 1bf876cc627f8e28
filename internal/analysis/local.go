package analysis

import (
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// localModel estimates from counters, to which devices have added the noise.
type localModel struct{}

func (localModel) publishable(p Part) bool {
	return len(p.Counters) > 0 && p.Reports >= int64(p.Version.MinBatch)
}

func (localModel) variance(s *source) float64 { return s.Mechanism.NullVariance(s.reports) }

func (localModel) estimate(h *histogram.Histogram, sources []*source, options histogram.Options) error {
	rejected := map[string]int64{}
	for _, s := range sources {
		for _, p := range s.parts {
			for reason, count := range p.Rejected {
				rejected[reason] += count
			}
		}
	}
	if len(rejected) > 0 {
		h.Rejected = rejected
	}
	estimate, known := estimators[h.Type]
	if !known {
		return fmt.Errorf("type %s has no estimator", h.Type)
	}
	return estimateByPublicGroup(h, sources, options, withSum(estimate))
}

func (localModel) guarantee(g *histogram.Guarantee, sources []*source) {
	step, pool, longitudinal := int64(math.MaxInt64), int64(math.MaxInt64), true
	for _, s := range sources {
		g.Epsilon, g.EpsilonInf = max(g.Epsilon, s.Epsilon()), max(g.EpsilonInf, s.Privacy.EpsilonInf)
		longitudinal = longitudinal && s.Mechanism.Longitudinal()
		// Versions share most sentences, and differ in those that give a figure.
		for sentence := range strings.SplitAfterSeq(s.Mechanism.Reveals(), ". ") {
			if !strings.Contains(g.Reveals, strings.TrimSpace(sentence)) {
				g.Reveals = strings.TrimSpace(g.Reveals + " " + sentence)
			}
		}
		for _, p := range s.parts {
			step, pool = min(step, p.SmallestStep, p.Reports), min(pool, p.SmallestPool, p.Reports)
			longitudinal = longitudinal && !p.MixedEpsilonInf
		}
	}
	if !longitudinal {
		g.EpsilonInf = 0
	}
	if step > 0 {
		g.Analyst, g.Assumes = shuffled(g.Epsilon, step), assumedOfAnalysts
	}
	if pool > 0 && g.Apart {
		g.Collector, g.Assumes = shuffled(g.Epsilon, pool), assumedOfEdge
	}
}

func shuffled(local float64, reports int64) *histogram.Shuffled {
	return &histogram.Shuffled{Epsilon: privacy.ShuffledEpsilon(local, reports, privacy.DefaultDelta), Delta: privacy.DefaultDelta, Reports: reports}
}

// merged is the sum of the counters of several windows.
type merged struct {
	counters []int64
	reports  int64
	windows  int
}

// merge adds up windows, because estimating takes far longer than adding. For fresh noise that is
// exact. The allowance for memoized noise is tight only among windows of about one size, so those
// are added if they are within a factor of two, which widens an interval by at most 1.5%.
func (s *source) merge() (sums []*merged) {
	if len(s.parts) == 1 {
		return []*merged{{s.parts[0].Counters, s.parts[0].Reports, 1}}
	}
	bySize := map[int]*merged{}
	for i, p := range s.parts {
		size, merges := mergeClass(p)
		if !merges {
			size = i
		}
		if bySize[size] == nil {
			bySize[size] = &merged{counters: make([]int64, len(p.Counters))}
		}
		sum := bySize[size]
		addCounters(sum.counters, p.Counters)
		sum.reports, sum.windows = sum.reports+p.Reports, sum.windows+1
	}
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		sums = append(sums, bySize[size])
	}
	return sums
}

// mergeClass says which of a version's windows a part is added to, if any.
func mergeClass(p Part) (class int, merges bool) {
	switch v := p.Version; {
	case v.IsCrowd():
		return 0, false
	case !v.Mechanism.Longitudinal():
		return 0, true
	case v.Privacy.IsMean() || v.Privacy.Groups > 0:
		return 0, false // Their estimators work out covariances for one window at a time.
	}
	return bits.Len64(uint64(p.Reports)), true
}

// each calls use with unbiased counts that together cover the source.
func (s *source) each(candidates []string, use func(privacy.Unbiased)) error {
	// Devices with nothing to report send the empty string or the default, so those are often heavy.
	common := []string{"", s.Default}
	for _, sum := range s.merge() {
		u, err := s.Mechanism.EstimateSum(sum.counters, sum.reports, sum.windows, candidates, common)
		if err != nil {
			return fmt.Errorf("version %v: %w", s.Fingerprint, err)
		}
		u.Provisional = s.provisional
		use(u)
	}
	return nil
}
