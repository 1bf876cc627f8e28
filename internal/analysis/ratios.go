package analysis

import (
	"github.com/hushgram/hushgram/internal/analysis/ratio"
	"github.com/hushgram/hushgram/privacy"
)

// ratioSum adds up the part, the rest and the whole of a ratio over windows and versions.
type ratioSum struct {
	part, rest, whole privacy.Unbiased
	slack             float64
}

func newRatioSum() *ratioSum {
	return &ratioSum{part: privacy.NewUnbiased(1), rest: privacy.NewUnbiased(1), whole: privacy.NewUnbiased(1)}
}

// add takes one count of each.
func (r *ratioSum) add(part, rest, whole privacy.Unbiased, slack float64) {
	r.part.Add(part, nil)
	r.rest.Add(rest, nil)
	r.whole.Add(whole, nil)
	r.slack = addSteps(r.slack, slack, part)
}

func (r *ratioSum) ratio() ratio.Ratio {
	return ratio.Ratio{
		Part: r.part.Counts[0], Whole: r.whole.Counts[0], Slack: r.slack,
		PartVariance: r.part.Variances[0], RestVariance: r.rest.Variances[0], WholeVariance: r.whole.Variances[0],
	}
}
