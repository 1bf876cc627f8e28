package privacy

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/hushgram/hushgram/privacy/internal/oracle"
)

// Item is a device's true value: Index for a dictionary, Text for open strings, and
// Fraction for a mean. [SetItem] makes one for a set. For a mean or a set with
// private groups, Index is the group.
type Item struct {
	Index int
	Text  string
	// Fraction is a number's place in its range, from 0 to 1.
	Fraction float64
	flags    string // a bitmap; a string keeps items comparable
}

// input is an item that has been checked, in the form that a randomizer takes.
type input struct {
	index, level int
	text         uint64
	flags        []int // ascending
}

// Mechanism is a randomizer, a way to add its reports to counters, and an
// estimator. It is safe for concurrent use.
type Mechanism struct {
	params    Params
	channel   oracle.Channel // one of the next five
	direct    oracle.Oracle
	sketch    *oracle.Sketch
	flags     *oracle.Flags
	privSet   *oracle.PrivSet
	piecewise *oracle.Piecewise

	// A longitudinal mechanism has either the second round that was published with
	// it, which is repeated, or the general one, which is memoized.
	repeated  oracle.Repeated
	memoized  *memoized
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
	m := &Mechanism{params: p}
	switch {
	case p.sketched():
		m.sketch = buildSketch(p)
		m.channel = m.sketch
	case p.Mechanism == flags:
		m.flags = new(oracle.NewFlags(p.Epsilon, p.Values, p.Run))
		m.channel = m.flags
	case p.Mechanism == privset:
		m.privSet = new(oracle.NewPrivSet(p.Epsilon, p.Values+p.Groups, p.paddedSize(), p.Subset))
		m.channel = m.privSet
	case p.IsMean():
		m.piecewise = new(oracle.NewPiecewise(p.Epsilon, p.Values, p.Levels))
		m.channel = m.piecewise
	default:
		m.direct = buildOracle(p, p.Epsilon)
		m.channel = m.direct
	}
	switch {
	case p.addsSecondRound():
		m.memoized = newMemoized(m)
		m.permanent, m.memoOwner = m.memoized.first.rates(), ownerOf(p)
	case p.EpsilonInf > 0:
		permanent := buildOracle(p, p.EpsilonInf)
		m.repeated, m.permanent, m.memoOwner = oracle.Repeat(permanent, m.direct), permanent.Rates(), ownerOf(p)
	}
	return m
}

func buildOracle(p Params, epsilon float64) oracle.Oracle {
	k := p.domain()
	switch p.Mechanism {
	case sue, rappor:
		return oracle.NewSymmetricUnary(epsilon, k)
	case oue, losue:
		return oracle.NewOptimizedUnary(epsilon, k)
	case ss:
		return oracle.NewSubset(epsilon, k, p.Subset)
	case pgr:
		return oracle.NewGeometry(epsilon, k, p.Field)
	case olh:
		return oracle.NewHashing(epsilon, hashedDomain(k, p.HashRange), p.HashRange)
	case loloha:
		return oracle.NewHashing(epsilon, k, p.HashRange)
	case dbitflip:
		return oracle.NewSampledBit(epsilon, k)
	}
	return oracle.NewDirect(epsilon, k)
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
	if m.params.Padding > 0 && m.privSet == nil {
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
	in, err := m.inputOf(item)
	if err != nil {
		return nil, err
	}
	if m.Longitudinal() {
		if err := memo.claim(rng, m.memoOwner); err != nil {
			return nil, err
		}
	}
	switch {
	case m.piecewise != nil && m.Longitudinal():
		// A device that always rounds alike memoizes one answer for all nearby numbers.
		in.level = m.piecewise.Level(item.Fraction, memo.offset())
	case m.piecewise != nil:
		in.level = m.piecewise.Level(item.Fraction, rng.Float64())
	}
	report := make([]byte, m.ReportSize())
	switch {
	case m.repeated != nil:
		m.repeated.Randomize(rng.Rand, (*memory)(memo), in.index, report)
	case m.memoized != nil:
		m.memoized.randomize(rng.Rand, memo, in, report)
	default:
		m.draw(rng.Rand, in, report)
	}
	return report, nil
}

// RandomizeUnknown returns a report of a random index and, for a mean, of the middle of
// the range. It is for a value that has no item. A longitudinal mechanism keeps one index
// for life, or linked reports would tell such a value from any other.
func (m *Mechanism) RandomizeUnknown(rng *Rand, memo *Memo) ([]byte, error) {
	source := rng.Rand
	if m.Longitudinal() {
		if err := memo.claim(rng, m.memoOwner); err != nil {
			return nil, err
		}
		// No input has a key of this length.
		source = rand.New(rand.NewChaCha8(memo.seed([]byte("unknown"))))
	}
	indexes := m.params.Values
	if m.params.IsSet() {
		indexes = m.params.Groups
	}
	return m.Randomize(rng, Item{Index: source.IntN(max(indexes, 1)), Fraction: 0.5}, memo)
}

func (m *Mechanism) inputOf(item Item) (input, error) {
	switch k := m.params.Values; {
	case m.params.IsSet():
		return m.params.setInput(item)
	case item.flags != "":
		return input{}, errors.New("the value is a set, and the mechanism is not for sets")
	case k == 0:
		return input{text: oracle.Key(item.Text)}, nil
	case item.Index < 0 || item.Index >= k:
		return input{}, fmt.Errorf("the value's index is outside the dictionary of %d values", k)
	case !(item.Fraction >= 0 && item.Fraction <= 1):
		return input{}, errors.New("the value's fraction of its range is not from 0 to 1")
	}
	return input{index: item.Index}, nil
}

// draw randomizes once, into a zeroed report.
func (m *Mechanism) draw(rng *rand.Rand, in input, report []byte) {
	switch p := m.params; {
	case p.Values == 0:
		m.sketch.Randomize(rng, in.text, report)
	case m.sketch != nil:
		m.sketch.Randomize(rng, uint64(in.index), report)
	case m.flags != nil:
		m.flags.Randomize(rng, in.flags, report)
	case m.privSet != nil:
		m.privSet.Randomize(rng, p.privSetItems(rng, in), report)
	case m.piecewise != nil:
		m.piecewise.Randomize(rng, in.index, in.level, report)
	case p.Padding > 0:
		m.direct.Randomize(rng, oracle.Pad(rng, in.flags, p.Padding, p.Values), report)
	default:
		m.direct.Randomize(rng, in.index, report)
	}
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
