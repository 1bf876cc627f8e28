package analysis

import (
	"fmt"
	"math"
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
	return estimateByPublicGroup(h, sources, options, estimate)
}

func (localModel) guarantee(g *histogram.Guarantee, sources []*source) {
	step, pool, longitudinal := int64(math.MaxInt64), int64(math.MaxInt64), true
	for _, s := range sources {
		g.Epsilon, g.EpsilonInf = max(g.Epsilon, s.Epsilon()), max(g.EpsilonInf, s.Privacy.EpsilonInf)
		longitudinal = longitudinal && s.Mechanism.Longitudinal()
		if reveals := s.Mechanism.Reveals(); !strings.Contains(g.Reveals, reveals) {
			g.Reveals = strings.TrimSpace(g.Reveals + " " + reveals)
		}
		for _, p := range s.parts {
			step, pool = min(step, p.SmallestStep, p.Reports), min(pool, p.SmallestPool, p.Reports)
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

// mergedParts adds up the counters of fresh noise, which is exact and quicker to estimate. Memoized
// noise repeats, so those windows stay apart for [privacy.Unbiased.Add] to allow for it.
func (s *source) mergedParts() []Part {
	if len(s.parts) == 1 || s.Mechanism.Longitudinal() {
		return s.parts
	}
	sum := Part{Reports: s.reports, Counters: make([]int64, s.Counters())}
	for _, p := range s.parts {
		addCounters(sum.Counters, p.Counters)
	}
	return []Part{sum}
}

// each calls use with unbiased counts that together cover the source.
func (s *source) each(candidates []string, use func(privacy.Unbiased)) error {
	for _, p := range s.mergedParts() {
		u, err := s.Mechanism.Estimate(p.Counters, p.Reports, candidates)
		if err != nil {
			return fmt.Errorf("version %v: %w", s.Fingerprint, err)
		}
		use(u)
	}
	return nil
}
