package privacy

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/hushgram/hushgram/privacy/internal/oracle"
	"github.com/hushgram/hushgram/privacy/internal/projective"
)

// Spec is what a user chooses.
type Spec struct {
	// Mechanism is one of [Mechanisms]; empty means "auto".
	Mechanism string
	// Epsilon bounds one report.
	Epsilon float64
	// EpsilonInf bounds a memoized answer, and makes the metric longitudinal.
	EpsilonInf float64
	// Memoize makes auto pick a mechanism of two rounds that needs no Devices.
	// EpsilonInf then defaults to Epsilon + 1.
	Memoize bool
	// Values is as in [Params].
	Values int
	// Mean says that a device holds a number whose mean is wanted.
	Mean bool
	// Groups is the number of private groups of a set, or zero.
	Groups int
	// Set says that a device holds any number of the values, as flags.
	Set bool
	// MaxFlags is the most flags that a device holds, or zero. It implies Set.
	MaxFlags int
	// Devices is the declared fleet of a longitudinal metric, or zero. A fleet
	// must have 50 devices for each hash function.
	Devices int64
	// HashRange is loloha's prime number of buckets: zero for the most
	// accurate, 2 for the fewest memoized answers.
	HashRange int
}

const (
	// autoReportSize keeps a sealed report within 100 bytes.
	autoReportSize = 24
	// sketchWidth is the width that Apple used for emoji.
	sketchWidth = 1024
	// sketchRows is the most rows. More would slow decoding and barely reduce collisions.
	sketchRows = 2048
	// sketchRange is the widest hash range. A wider one leaves room for under 256 rows,
	// and then one collision with a common string makes another look present.
	sketchRange = 89
	// maxCommonSubset is the largest subset that is no rarer than an answer of pgr. Pairs are
	// best where e^ε is near half of the k values, and both designs then have about k²/2 outputs.
	maxCommonSubset = 2
	smallDictionary = 32
	// memoizedSubsetGain is how many times less variance a larger memoized subset must have than
	// a design with fewer outputs. Such a subset is rare enough to link its device's reports.
	memoizedSubsetGain = 1.2
	// minDevicesPerHash is the fewest devices, on average, that may share a hash
	// function which they keep for life. A rarer one would identify its device.
	minDevicesPerHash = 50
)

// Resolve fixes every parameter that spec leaves open, always in the same way.
func Resolve(spec Spec) (Params, error) {
	padding, err := spec.padding()
	if err != nil {
		return Params{}, err
	}
	p := Params{Mechanism: spec.Mechanism, Epsilon: spec.Epsilon, EpsilonInf: spec.EpsilonInf, Values: spec.Values, Groups: spec.Groups, Padding: padding}
	choose := p.Mechanism == "" || p.Mechanism == auto
	if choose && spec.Memoize && p.EpsilonInf == 0 && p.Epsilon < MaxEpsilon {
		p.EpsilonInf = defaultEpsilonInf(p.Epsilon)
	}
	switch {
	case !choose:
	case spec.Mean:
		p.Mechanism = piecewise
	case p.Values == 0:
		p.Mechanism = olh
	case p.Groups > 0:
		p.Mechanism = privset
	case p.EpsilonInf == 0 || p.IsSet():
		p.Mechanism = grr
	case spec.Memoize:
		p.Mechanism = lgrr
	default:
		p.Mechanism = loloha
	}
	if spec.Mean != p.IsMean() {
		return Params{}, fmt.Errorf("%s does not suit this type of metric: choose auto", p.Mechanism)
	}
	if err := p.checkBasics(); err != nil {
		return Params{}, err
	}
	if spec.HashRange != 0 && p.Mechanism != loloha {
		return Params{}, fmt.Errorf("%s takes no hash_range: remove it, or choose loloha", p.Mechanism)
	}
	if spec.Devices < 0 {
		return Params{}, fmt.Errorf("devices is %d: give the size of the fleet", spec.Devices)
	}
	// A second round does not change one report's accuracy, so the choice is made without it.
	epsilonInf := p.EpsilonInf
	if p.addsSecondRound() || p.Mechanism == lgrr {
		p.EpsilonInf = 0
	}
	switch {
	case p.IsMean():
		p = withLevels(p)
	case p.Mechanism == privset:
		p = withOverlap(p)
	case choose && p.IsSet():
		p = bestForSet(p, epsilonInf > 0)
	case p.Mechanism == flags:
		p = withRun(p)
	case choose && (p.Mechanism == grr || p.Mechanism == lgrr):
		p = bestForDictionary(p, epsilonInf > 0)
	case p.sketched():
		p = withSketch(p)
	case p.Mechanism == ss:
		p = withSubset(p, math.MaxInt)
	case p.Mechanism == pgr:
		p = withField(p)
	case spec.HashRange != 0:
		p.HashRange = spec.HashRange
	case p.Mechanism == olh:
		p = withOptimalRange(p, p.domain(), maxOrder)
	case p.Mechanism == loloha:
		p = withRangeForFleet(p, spec.Devices)
	}
	p.EpsilonInf = epsilonInf
	m, err := New(p)
	if err != nil {
		return Params{}, err
	}
	if needed := m.minDevices(); spec.Devices > 0 && spec.Devices < needed {
		return Params{}, fmt.Errorf("%s would leave fewer than %d of %d devices to each hash function, which would help to single them out: it needs %d devices; use fewer values, or l-grr", p.Mechanism, minDevicesPerHash, spec.Devices, needed)
	}
	return p, nil
}

// minDevices is the smallest fleet in which enough devices share each hash function.
func (m *Mechanism) minDevices() int64 {
	if m.repeated == nil || m.repeated.Questions() == 1 {
		return 1
	}
	return minDevicesPerHash * int64(m.repeated.Questions())
}

// meanVariance is a count's variance per report, averaged over the dictionary.
// For a set, that is the greatest average that any fleet within its bound gives.
func (m *Mechanism) meanVariance() float64 {
	if p := m.params; p.IsSet() {
		// The mechanism flags has no padding, and its rates give the same variance for any share.
		return max(m.rates().Variance(0, 1), m.rates().Variance(float64(p.Padding)/float64(p.Values), 1))
	}
	share := 0.0
	if m.params.Values > 0 {
		share = 1 / float64(m.params.domain())
	}
	return m.channel.Rates().Variance(share, 1)
}

// bestForDictionary prefers grr and pgr, whose reports add to one counter each
// and are cheap to count. It takes ss only if that is clearly more accurate.
func bestForDictionary(p Params, memoize bool) Params {
	best, gain := p, 1.01
	if geometry := withField(p); build(geometry).meanVariance()*gain < build(best).meanVariance() {
		best = geometry
	}
	subset := withSubset(p, autoReportSize)
	// A small dictionary gains little from pairs, and devices of the first release can report l-grr.
	small := best.Mechanism == lgrr && p.Values <= smallDictionary
	switch {
	case memoize && (subset.Subset > maxCommonSubset || small):
		gain = memoizedSubsetGain
	case p.Values >= 1000:
		gain = 1.1
	}
	if build(subset).meanVariance()*gain < build(best).meanVariance() {
		best = subset
	}
	return best
}

// withSubset finds the most accurate subset that fits in size bytes.
func withSubset(p Params, size int) Params {
	p.Mechanism, p.Subset = ss, max(1, int(float64(p.domain())/(math.Exp(p.Epsilon)+1)))
	larger := p
	larger.Subset++
	if larger.Subset <= p.domain()/2 && build(larger).meanVariance() < build(p).meanVariance() {
		p = larger
	}
	if build(p).ReportSize() > size {
		p.Subset = min(p.Subset, size)
		for build(p).ReportSize() > size {
			p.Subset--
		}
	}
	return p
}

// cheapestPrime returns the prime of least cost, or 2 if every cost is infinite.
func cheapestPrime(cost func(order int) float64) int {
	best, least := 2, math.Inf(1)
	for order := 2; order <= maxOrder; order = projective.NextPrime(order + 1) {
		if c := cost(order); c < least {
			best, least = order, c
		}
	}
	return best
}

// storageCost penalizes many counters. Doubling them counts as much as half a
// percent more variance.
func storageCost(order, dim int) float64 {
	points := (math.Pow(float64(order), float64(dim)) - 1) / float64(order-1)
	if points > MaxCounters {
		return math.Inf(1)
	}
	return math.Pow(points, 0.007)
}

func withField(p Params) Params {
	p.Mechanism = pgr
	p.Field = cheapestPrime(func(order int) float64 {
		p.Field = order
		cost := storageCost(order, projective.Holding(order, p.domain()).Dim)
		if math.IsInf(cost, 1) {
			return cost
		}
		return cost * build(p).meanVariance()
	})
	return p
}

// withOptimalRange takes the prime with the least variance under fully random
// hashing, which is near e^ε+1, of those whose sketch fits.
func withOptimalRange(p Params, values, widest int) Params {
	odds := math.Expm1(p.Epsilon)
	p.HashRange = cheapestPrime(func(order int) float64 {
		if order > widest {
			return math.Inf(1)
		}
		g := float64(order)
		return storageCost(order, oracle.HashingDim(hashedDomain(values, order), order)) * (odds + g) * (odds + g) / (g - 1)
	})
	return p
}

// withRangeForFleet takes the most accurate range that leaves enough devices to
// each hash function. A device may memoize an answer for every bucket, so twice
// as many buckets must cut the variance by a tenth. If no range suits the fleet,
// it returns the one that needs the fewest devices, which Resolve then refuses.
func withRangeForFleet(p Params, devices int64) Params {
	// Past the usual optimum, only a range as large as the dictionary is more
	// accurate, and that is the same as l-grr.
	widest := projective.NextPrime(int(min(math.Exp(p.Epsilon)+1, maxOrder)))
	p.HashRange = cheapestPrime(func(order int) float64 {
		if order > widest || math.IsInf(storageCost(order, oracle.HashingDim(p.domain(), order)), 1) {
			return math.Inf(1)
		}
		p.HashRange = order
		m := build(p)
		if devices > 0 && devices < m.minDevices() {
			return 1e100 * float64(m.minDevices())
		}
		return m.meanVariance() * math.Pow(float64(order), 0.14)
	})
	return p
}

func withSketch(p Params) Params {
	p.Width = sketchWidth
	if p.Mechanism == olh {
		p = withOptimalRange(p, sketchWidth/2, sketchRange)
		p.Width = oracle.NewHashing(p.Epsilon, sketchWidth/2, p.HashRange).Capacity()
	}
	p.Rows = min(sketchRows, MaxCounters/buildSketch(p).Inner.Counters())
	sum := sha256.Sum256(fmt.Appendf(nil, "hushgram sketch seed %s %d", p.Mechanism, p.Values))
	p.Seed = binary.BigEndian.Uint32(sum[:])
	return p
}
