package analysis_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Only the values that survive are listed, so the intervals must hold among those. The sizes run from
// where one crowd in a hundred survives to where all do.
func TestIntervalsHoldAmongTheCrowdsThatSurvive(t *testing.T) {
	const survivors = 2000
	// By Hoeffding's bound, one of under 100 cases falls this far below 95% less than once in a million runs.
	tolerance := math.Sqrt(math.Log(100/1e-6) / (2 * survivors))
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		epsilon, sample float64
		sizes           []int64
	}{
		{2.25, 1, []int64{10, 11, 12, 13, 20}},
		{0.5, 1, []int64{24, 26, 28, 30, 33, 38, 70}},
		{2.25, 0.1, []int64{55, 70, 90, 120, 160, 400}},
		{0.5, 0.5, []int64{42, 50, 60, 75, 150}},
	} {
		v := testbed.Must(config.Compile(config.Metric{Name: "words", Mechanism: "crowd", Epsilon: c.epsilon, Delta: 1e-6, CrowdOptions: config.CrowdOptions{Sample: c.sample}}))
		rule := testbed.Must(v.Crowd.Rule())
		for _, size := range c.sizes {
			for _, days := range []int{1, 3} {
				// Each value is a trial, and is found on every day.
				var tallies []analysis.Tally
				for day := range days {
					found := map[string]int64{}
					for len(found) < survivors {
						sent := size
						if c.sample < 1 {
							sent = int64(distuv.Binomial{N: float64(size), P: c.sample, Src: random}.Rand())
						}
						if forwarded := rule.Forward(random, sent); forwarded > 0 {
							found[string(rune('a'+len(found)))] = forwarded
						}
					}
					part := analysis.Part{Version: v}
					part.AddFound(found)
					tallies = append(tallies, crowdDay(day, part))
				}
				held, truth := 0.0, float64(size)*float64(days)
				for _, value := range testbed.Must(analysis.Estimate(tallies, histogram.Options{})).Values {
					if value.Low <= truth && truth <= value.High {
						held++
					}
				}
				if held/survivors < 0.95-tolerance {
					t.Errorf("at ε = %v and sample %v, %.3f of intervals hold a crowd of %d on %d days", c.epsilon, c.sample, held/survivors, size, days)
				}
			}
		}
	}
}
