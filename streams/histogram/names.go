package histogram

import (
	"fmt"
	"iter"
	"strings"
)

// GroupName names a group, as in "os=linux;version=2". A dimension's catch-all is empty, which no value of it can be.
func (h *Histogram) GroupName(g *Group) string {
	if g == nil {
		return ""
	}
	pairs := make([]string, len(h.Dimensions))
	for i, name := range h.Dimensions {
		pairs[i] = name + "=" + g.Dimensions[name]
	}
	return strings.Join(pairs, ";")
}

// All names the statistics "mean", "p50" and so on. A nil summary has none.
func (s *Summary) All() iter.Seq2[string, Statistic] {
	return func(yield func(string, Statistic) bool) {
		if s == nil || !yield("mean", s.Mean) {
			return
		}
		for _, q := range s.Quantiles {
			if !yield(fmt.Sprintf("p%.4g", 100*q.Rank), q.Statistic) {
				return
			}
		}
	}
}
