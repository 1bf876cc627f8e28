package analysis

import (
	"flag"
	"fmt"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

var stringReports = flag.Int("string-reports", 150_000, "reports in the test of heavy strings")

func TestAHeavyStringAddsNoCollisionsToTheOthers(t *testing.T) {
	for heavy, declared := range map[string]string{"": "", "none": "none"} {
		const others = 300
		each := *stringReports / 10 / others
		v, sent := compile(config.Metric{Type: config.TypeString, Epsilon: 4, Memoize: new(bool), Default: declared}), fleet{heavy: 9 * each * others}
		var candidates []string
		for i := range others {
			candidates = append(candidates, fmt.Sprint("site", i))
			sent[candidates[i]] = each
		}
		p := sent.on(v).report()
		before := must(v.Mechanism.Estimate(p.Counters, p.Reports, candidates))
		var squaresBefore, squares, stated float64
		for i, got := range must(Estimate([]Tally{window(0, p)}, histogram.Options{Candidates: candidates})).Values {
			missBefore, miss := before.Counts[i]-float64(each), got.Unbiased-float64(each)
			squaresBefore, squares, stated = squaresBefore+missBefore*missBefore, squares+miss*miss, stated+deviation(got)*deviation(got)
		}
		noise := others * v.Mechanism.NullVariance(p.Reports)
		t.Logf("%q: the squared error falls %.1f times, to %.2f times that of the noise alone; stated %.2f", heavy, squaresBefore/squares, squares/noise, stated/noise)
		// A chi-squared variable with 300 degrees of freedom passes 1.55 times its mean with chance 1e-8.
		if squares > 1.55*noise || stated > 1.1*noise || stated < 0.95*noise {
			t.Fail()
		}
	}
}
