package privacy

import (
	"errors"
	"fmt"

	"github.com/hushgram/hushgram/privacy/internal/oracle"
)

// Item is a device's true value: Index for a dictionary, Text for open strings.
// [SetItem] makes one for a set.
type Item struct {
	Index int
	Text  string
	flags string // a bitmap; a string keeps items comparable
}

// Mechanism is a randomizer, a way to add its reports to counters, and an
// estimator. It is safe for concurrent use.
type Mechanism struct {
	params  Params
	channel oracle.Channel // one of the next three
	direct  oracle.Oracle
	sketch  *oracle.Sketch
	flags   *oracle.Flags

	// Longitudinal mechanisms only.
	repeated  oracle.Repeated
	permanent oracle.Rates // of the memoized answers alone
	memoOwner memoOwner
}

// New builds the mechanism that p describes. It checks p in full, so p may come
// from a party that the device does not trust.
func New(p Params) (*Mechanism, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	m := build(p)
	if m.ReportSize() > MaxReportSize {
		return nil, fmt.Errorf("%s would send %d bytes a report, above the limit of %d: choose auto, or fewer values", p.Mechanism, m.ReportSize(), MaxReportSize)
	}
	if !m.fits() {
		return nil, fmt.Errorf("%s would need more than %d counters: choose auto, or fewer values", p.Mechanism, MaxCounters)
	}
	return m, nil
}

// fits reports whether the counters are within the limit. It divides, because
// the product of untrusted parameters could overflow.
func (m *Mechanism) fits() bool {
	if m.sketch != nil {
		counters := m.sketch.Inner.Counters()
		return counters > 0 && counters <= MaxCounters/m.sketch.Rows
	}
	return m.Counters() > 0 && m.Counters() <= MaxCounters
}

func build(p Params) *Mechanism {
	m, k := &Mechanism{params: p}, p.domain()
	if p.sketched() {
		m.sketch = buildSketch(p)
		m.channel = m.sketch
		return m
	}
	if p.Mechanism == flags {
		m.flags = new(oracle.NewFlags(p.Epsilon, p.Values, p.Run))
		m.channel = m.flags
		return m
	}
	var at func(epsilon float64) oracle.Oracle
	switch p.Mechanism {
	case grr, lgrr:
		at = func(e float64) oracle.Oracle { return oracle.NewDirect(e, k) }
	case sue, rappor:
		at = func(e float64) oracle.Oracle { return oracle.NewSymmetricUnary(e, k) }
	case oue, losue:
		at = func(e float64) oracle.Oracle { return oracle.NewOptimizedUnary(e, k) }
	case ss:
		at = func(e float64) oracle.Oracle { return oracle.NewSubset(e, k, p.Subset) }
	case pgr:
		at = func(e float64) oracle.Oracle { return oracle.NewGeometry(e, k, p.Field) }
	case olh:
		at = func(e float64) oracle.Oracle { return oracle.NewHashing(e, hashedDomain(k, p.HashRange), p.HashRange) }
	case loloha:
		at = func(e float64) oracle.Oracle { return oracle.NewHashing(e, k, p.HashRange) }
	case dbitflip:
		at = func(e float64) oracle.Oracle { return oracle.NewSampledBit(e, k) }
	}
	m.direct = at(p.Epsilon)
	m.channel = m.direct
	if p.EpsilonInf > 0 {
		permanent := at(p.EpsilonInf)
		m.repeated, m.permanent, m.memoOwner = oracle.Repeat(permanent, m.direct), permanent.Rates(), ownerOf(p)
	}
	return m
}

// hashedDomain pads a small dictionary, so that olh has enough hash functions
// to behave as with fully random ones. With a single function it would be grr.
func hashedDomain(values, buckets int) int { return max(values, buckets+1, 64) }

func buildSketch(p Params) *oracle.Sketch {
	s := &oracle.Sketch{Rows: p.Rows, Width: p.Width, Seed: p.Seed}
	switch p.Mechanism {
	case cms:
		s.Inner, s.Spread = oracle.NewSymmetricUnary(p.Epsilon, p.Width), 1
	case hcms:
		s.Inner, s.Spread = oracle.NewHadamard(p.Epsilon, p.Width), p.Width
	case olh:
		hashing := oracle.NewHashing(p.Epsilon, p.Width, p.HashRange)
		s.Inner, s.Spread = hashing, hashing.Functions()
	}
	return s
}

// rates are those of one value, or of one flag of a set.
func (m *Mechanism) rates() oracle.Rates {
	if m.params.Padding > 0 {
		return m.channel.Rates().Padded(m.params.Padding)
	}
	return m.channel.Rates()
}

// Params returns what the mechanism was made from.
func (m *Mechanism) Params() Params { return m.params }

// ReportSize is the length in bytes of every report.
func (m *Mechanism) ReportSize() int { return m.channel.Size() }

// Counters is the length of the sketch, at most [MaxCounters].
func (m *Mechanism) Counters() int { return m.channel.Counters() }

// Randomize returns a report of item. A longitudinal mechanism needs the
// device's memo and updates it: store the memo before the report leaves.
// Other mechanisms ignore memo.
func (m *Mechanism) Randomize(rng *Rand, item Item, memo *Memo) ([]byte, error) {
	if m.params.IsSet() {
		return m.randomizeSet(rng, item)
	}
	if item.flags != "" {
		return nil, errors.New("the value is a set, and the mechanism is not for sets")
	}
	if k := m.params.Values; k > 0 && (item.Index < 0 || item.Index >= k) {
		return nil, fmt.Errorf("the value's index is outside the dictionary of %d values", k)
	}
	report := make([]byte, m.ReportSize())
	switch {
	case m.params.Values == 0:
		m.sketch.Randomize(rng.Rand, oracle.Key(item.Text), report)
	case m.sketch != nil:
		m.sketch.Randomize(rng.Rand, uint64(item.Index), report)
	case m.repeated == nil:
		m.direct.Randomize(rng.Rand, item.Index, report)
	case memo == nil:
		return nil, errors.New("a longitudinal mechanism needs the device's memo")
	default:
		if err := memo.claim(rng, m.memoOwner); err != nil {
			return nil, err
		}
		m.repeated.Randomize(rng.Rand, (*memory)(memo), item.Index, report)
	}
	return report, nil
}

var errReportSize = errors.New("the report has the wrong length for its mechanism")

// Cells appends to dst the distinct counters that a report adds one to. For a
// report that no honest device could send, it returns dst and an error.
func (m *Mechanism) Cells(dst []uint32, report []byte) ([]uint32, error) {
	if len(report) != m.channel.Size() {
		return dst, errReportSize
	}
	return m.channel.Cells(dst, report)
}

// Longitudinal reports whether the mechanism memoizes its answers.
func (m *Mechanism) Longitudinal() bool { return m.repeated != nil }

// LifetimeEpsilon bounds the loss from any number of reports of any values. It
// is zero unless the mechanism is longitudinal.
func (m *Mechanism) LifetimeEpsilon() float64 {
	if m.repeated == nil {
		return 0
	}
	return float64(m.repeated.Inputs()) * m.params.EpsilonInf
}

// Loss is the lifetime loss so far: ε∞ for each memoized answer.
func (m *Mechanism) Loss(memo *Memo) float64 {
	if memo == nil {
		return 0
	}
	return float64(len(memo.inputs)) * m.params.EpsilonInf
}

// Reveals says in plain words what reports disclose beyond ε, if anything.
func (m *Mechanism) Reveals() string {
	const changes = "Whoever can link many reports of one device can tell when its value changed"
	switch m.params.Mechanism {
	case loloha:
		if m.repeated.Questions() == 1 {
			return changes + "."
		}
		return fmt.Sprintf("%s to one in another of %d hash buckets. Each report names the device's hash function, one of %d.", changes, m.params.HashRange, m.repeated.Questions())
	case lgrr:
		return changes + "."
	case rappor, losue:
		return changes + ". The memoized bit vector is itself a fingerprint: whoever sees single reports can link them over time."
	case dbitflip:
		return fmt.Sprintf("%s to or from the one value that it answers for. Each report names that value, one of %d, chosen at random.", changes, m.repeated.Questions())
	}
	return ""
}
