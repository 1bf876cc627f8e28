package oracle

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/privacy/internal/projective"
)

// distribution gives the exact probability of each report, read as a number, by value.
type distribution [][]float64

func (r response) exact(answer, truth int) float64 {
	kept, swapped := r.chances()
	if answer == truth {
		return kept
	}
	return swapped
}

func choices(n, k int) float64 {
	return float64(new(big.Int).Binomial(int64(n), int64(k)).Int64())
}

// chance is written from each mechanism's definition, apart from its sampler.
func chance(o Oracle, value, report int) float64 {
	switch o := o.(type) {
	case questionOracle:
		r := o.randomizedResponse()
		return r.exact(report%r.answers, o.answer(report/r.answers, value)) / float64(o.questions())
	case Hadamard:
		return o.exact(report%2, bits.OnesCount(uint(report/2&value))%2) / float64(o.counters/2)
	case Geometry:
		on := projective.Points(o.space.Order, o.space.Dim-1)
		if o.space.Dot(report, o.scatter.At(value)) == 0 {
			return o.onPlane.chance() / float64(on)
		}
		return (1 - o.onPlane.chance()) / float64(o.counters-on)
	case Subset:
		if report>>value&1 == 1 {
			return o.include.chance() / choices(o.values-1, o.chosen-1)
		}
		return (1 - o.include.chance()) / choices(o.values-1, o.chosen)
	case Unary:
		product := 1.0
		for i := range o.values {
			if i == value {
				product *= response{2, o.keepOne}.exact(report>>i&1, 1)
			} else {
				product *= response{2, o.keepZero}.exact(report>>i&1, 0)
			}
		}
		return product
	}
	panic("no distribution for this oracle")
}

// distributionOf enumerates an oracle whose reports are one byte.
func distributionOf(o Oracle, values int) distribution {
	l := make(distribution, values)
	for value := range l {
		l[value] = make([]float64, 256)
		for report := range l[value] {
			if _, err := o.Cells(nil, []byte{byte(report)}); err == nil {
				l[value][report] = chance(o, value, report)
			}
		}
	}
	return l
}

// again passes the distribution of the memoized answers through the second round.
func (l distribution) again(r Repeated) distribution {
	step := func(from, to int) float64 {
		if r, ok := r.(repeatedAnswer); ok {
			if from/r.again.answers != to/r.again.answers {
				return 0
			}
			return r.again.exact(to, from)
		}
		length, keep, flips := r.(repeatedBits).permanent.values, r.(repeatedBits).keep.chance(), bits.OnesCount(uint(from^to))
		if to>>length != 0 {
			return 0
		}
		return math.Pow(keep, float64(length-flips)) * math.Pow(1-keep, float64(flips))
	}
	out := make(distribution, len(l))
	for value := range l {
		out[value] = make([]float64, 256)
		for from, p := range l[value] {
			for to := 0; to < 256 && p > 0; to++ {
				out[value][to] += p * step(from, to)
			}
		}
	}
	return out
}

func (l distribution) checkRatio(t *testing.T, epsilon float64) {
	t.Helper()
	worst := 1.0
	for report := range 256 {
		least, most := math.Inf(1), 0.0
		for _, row := range l {
			least, most = min(least, row[report]), max(most, row[report])
		}
		if most > 0 {
			worst = max(worst, most/least)
		}
	}
	if worst > math.Exp(epsilon) || math.Log(worst) < epsilon*(1-1e-5) {
		t.Errorf("the worst likelihood ratio is e^%v, want just under e^%v", math.Log(worst), epsilon)
	}
}

// checkSamples allows each frequency what Bernstein's inequality exceeds with
// probability 2e^-28, which is under one in a million over all checks.
func (l distribution) checkSamples(t *testing.T, draw func(value int, report []byte)) {
	t.Helper()
	const draws, tail = 10_000, 28
	for value, row := range l {
		seen := make([]float64, 256)
		for range draws {
			report := []byte{0}
			draw(value, report)
			seen[report[0]]++
		}
		for report, p := range row {
			if p == 0 && seen[report] > 0 || math.Abs(seen[report]-draws*p) > math.Sqrt(2*tail*draws*p*(1-p))+2*tail/3.0 {
				t.Errorf("value %d gave report %d %v times, want about %.0f", value, report, seen[report], draws*p)
			}
		}
	}
}

var small = []struct {
	name    string
	values  int
	repeats bool
	at      func(epsilon float64) Oracle
}{
	{"direct", 5, true, func(e float64) Oracle { return NewDirect(e, 5) }},
	{"symmetric unary", 4, true, func(e float64) Oracle { return NewSymmetricUnary(e, 4) }},
	{"optimized unary", 4, true, func(e float64) Oracle { return NewOptimizedUnary(e, 4) }},
	{"subset", 7, false, func(e float64) Oracle { return NewSubset(e, 7, 3) }},
	{"projective line", 4, false, func(e float64) Oracle { return NewGeometry(e, 4, 3) }},
	{"projective plane", 13, false, func(e float64) Oracle { return NewGeometry(e, 13, 3) }},
	{"projective space", 15, false, func(e float64) Oracle { return NewGeometry(e, 15, 2) }},
	{"binary hashing", 8, true, func(e float64) Oracle { return NewHashing(e, 8, 2) }},
	{"ternary hashing", 9, true, func(e float64) Oracle { return NewHashing(e, 9, 3) }},
	{"hadamard", 8, false, func(e float64) Oracle { return NewHadamard(e, 8) }},
	{"sampled bit", 5, true, func(e float64) Oracle { return NewSampledBit(e, 5) }},
}

func TestWorstLikelihoodRatioIsJustUnderEpsilon(t *testing.T) {
	for _, c := range small {
		for _, epsilon := range []float64{1e-6, 0.1, 1, 4, 9.9, 20} {
			t.Run(fmt.Sprint(c.name, " ", epsilon), func(t *testing.T) {
				permanent := c.at(epsilon)
				l := distributionOf(permanent, c.values)
				l.checkRatio(t, epsilon)
				if c.repeats {
					l.again(Repeat(permanent, c.at(epsilon/2))).checkRatio(t, epsilon/2)
				}
			})
		}
	}
}

// newDevice has memoized nothing.
type newDevice struct{ rng *rand.Rand }

func (d newDevice) Choice() uint64       { return d.rng.Uint64() }
func (d newDevice) Noise(int) *rand.Rand { return d.rng }

func TestSamplesFollowTheExactDistribution(t *testing.T) {
	for _, c := range small {
		t.Run(c.name, func(t *testing.T) {
			rng, single, permanent := rand.New(rand.NewPCG(1, 2)), c.at(1), c.at(2)
			distributionOf(single, c.values).checkSamples(t, func(value int, report []byte) { single.Randomize(rng, value, report) })
			if c.repeats {
				r := Repeat(permanent, single)
				// Against the one-report distribution, because that is what decodes them.
				distributionOf(single, c.values).checkSamples(t, func(value int, report []byte) { r.Randomize(rng, newDevice{rng}, value, report) })
			}
		})
	}
}

func TestRatesAreTheExactMomentsOfDecoding(t *testing.T) {
	for _, c := range small {
		o, k := c.at(1.5), float64(c.values)
		var got [6]float64
		for report, p := range distributionOf(o, c.values)[1] {
			cells, _ := o.Cells(nil, []byte{byte(report)})
			counters := make([]int64, o.Counters())
			for _, cell := range cells {
				counters[cell]++
			}
			support := o.Decode(counters)
			own, others, squares := support(1), -support(1), -support(1)*support(1)
			for value := range c.values {
				others += support(value)
				squares += support(value) * support(value)
			}
			for i, moment := range []float64{own, others / (k - 1), own * own, squares / (k - 1), own * others / (k - 1), (others*others - squares) / (k - 1) / (k - 2)} {
				got[i] += p * moment
			}
		}
		r := o.Rates()
		want := []float64{r.Own, r.Other, r.OwnSquare, r.OtherSquare, r.OwnPair, r.OtherPair}
		if !slices.EqualFunc(got[:], want, func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }) {
			t.Errorf("%s: moments are %v, and Rates says %v", c.name, got, want)
		}
	}
}

func TestSketchHashEqualsBigArithmetic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.SliceOfN(rapid.Uint64Range(0, mersenne-1), 3, 3).Draw(t, "a, b, c")
		want := new(big.Int).Mul(new(big.Int).SetUint64(n[0]), new(big.Int).SetUint64(n[1]))
		want.Add(want, new(big.Int).SetUint64(n[2])).Mod(want, big.NewInt(mersenne))
		if got := multiplyAdd(n[0], n[1], n[2]); got != want.Uint64() {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}
