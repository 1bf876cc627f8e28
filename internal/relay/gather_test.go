package relay

import (
	"math/rand/v2"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestABacklogLeavesNoSmallLastShuffle(t *testing.T) {
	version, err := config.Compile(config.Metric{Name: "a", Values: []string{"x"}, Epsilon: 1})
	testbed.Check(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		backlog := pool{Shape: &report.Shape{Metric: version, Size: 75}, waiting: maxPoolReports + random.Uint64N(1<<20)}
		for backlog.waiting > 0 {
			taken := min(uint64(backlog.shuffleSize()), backlog.waiting)
			if taken < maxPoolReports/2 || taken > maxPoolReports {
				t.Fatalf("of %d waiting reports, %d are shuffled together", backlog.waiting, taken)
			}
			backlog.waiting -= taken
		}
	}
}
