package analysis

import (
	"slices"

	"github.com/hushgram/hushgram/config"
)

// Compactor keeps a long range small in memory. Where estimating would add up the counters of
// several windows anyway, it adds them as they are read: the first window holds their sum, and the
// others share one list of zeros. The tallies that it gives are only good all together, for one
// estimate or one side of a comparison. The zero value is ready, and is for one goroutine.
type Compactor struct {
	sums  map[sumKey][]int64
	zeros []int64
	// Kept counts the counters and the crowds' values that the tallies so far take memory for.
	Kept int
}

type sumKey struct {
	version config.Fingerprint
	class   int
}

// Add gives the tally to use in place of t, which it does not change.
func (c *Compactor) Add(t Tally) Tally {
	if c.sums == nil {
		c.sums = map[sumKey][]int64{}
	}
	t.Parts = slices.Clone(t.Parts)
	for i, p := range t.Parts {
		class, merges := mergeClass(p)
		// The size of a public group in each window is among its counters, and is read window by window.
		if !merges || p.Version.PublicGroups() > 1 || !(localModel{}).publishable(p) {
			c.Kept += len(p.Counters) + len(p.Found)
			continue
		}
		key := sumKey{p.Version.Fingerprint, class}
		if c.sums[key] == nil {
			c.sums[key] = slices.Clone(p.Counters)
			t.Parts[i].Counters, c.Kept = c.sums[key], c.Kept+len(p.Counters)
			continue
		}
		addCounters(c.sums[key], p.Counters)
		if len(c.zeros) < len(p.Counters) {
			c.zeros = make([]int64, len(p.Counters))
		}
		t.Parts[i].Counters = c.zeros[:len(p.Counters)]
	}
	return t
}
