package privacy

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/hushgram/hushgram/privacy/internal/oracle"
)

// memoized adds a second round to any [oracle.TwoLevel] randomizer. A device memoizes
// one report at ε∞ for each value. It sends either that or a uniform output.
type memoized struct {
	first   *Mechanism // at ε∞
	uniform *Mechanism // at ε = 0, where every output is equally likely
	second  oracle.SecondRound
}

func newMemoized(m *Mechanism) *memoized {
	first, uniform := m.params, m.params
	first.Epsilon, first.EpsilonInf = m.params.EpsilonInf, 0
	uniform.Epsilon, uniform.EpsilonInf = 0, 0
	return &memoized{build(first), build(uniform), oracle.NewSecondRound(m.twoLevel(), m.params.Epsilon, m.params.EpsilonInf)}
}

func (m *Mechanism) twoLevel() oracle.TwoLevel {
	if m.sketch != nil {
		return m.sketch.Inner.(oracle.TwoLevel)
	}
	return m.channel.(oracle.TwoLevel)
}

func (r *memoized) randomize(rng *rand.Rand, memo *Memo, in input, report []byte) {
	first := memo.noiseFor(in.key())
	if r.second.Repeats(rng) {
		r.first.draw(first, in, report)
	} else {
		r.uniform.draw(rng, input{}, report)
	}
}

// key is the same for two inputs only if they are equal.
func (in input) key() []byte {
	key := binary.BigEndian.AppendUint64(nil, in.text)
	for _, n := range append([]int{in.index, in.level}, in.flags...) {
		key = binary.BigEndian.AppendUint32(key, uint32(n))
	}
	return key
}

// defaultEpsilonInf is ε + 1, without the stray digits that adding floats can leave.
func defaultEpsilonInf(epsilon float64) float64 {
	return min(math.Round((epsilon+1)*1e9)/1e9, MaxEpsilon)
}

// Longitudinal reports whether the mechanism memoizes its answers. If so, all of a
// device's reports of an unchanging value together stay within Params.EpsilonInf.
func (m *Mechanism) Longitudinal() bool { return m.params.EpsilonInf > 0 }

// UnchangingEpsilon bounds what a number of linked reports reveal about a value
// that does not change.
func (m *Mechanism) UnchangingEpsilon(reports int64) float64 {
	if !m.Longitudinal() || reports <= 1 {
		return float64(reports) * m.params.Epsilon
	}
	return m.params.EpsilonInf
}

// HistoryEpsilon bounds what a number of linked reports reveal about a value that
// may change in any way. It grows without limit. For a memoized mechanism it grows
// faster than for a fresh one, because a repeated answer shows that nothing changed.
func (m *Mechanism) HistoryEpsilon(reports int64) float64 {
	if !m.Longitudinal() || reports <= 1 {
		return float64(reports) * m.params.Epsilon
	}
	// Whatever came before, a later report is protected by the second round at least.
	return m.params.Epsilon + float64(reports-1)*m.secondRoundEpsilon()
}

func (m *Mechanism) secondRoundEpsilon() float64 {
	if m.repeated != nil {
		return m.repeated.SecondEpsilon()
	}
	// This is log(1 + outputs·odds), in a form that survives a vast number of outputs.
	repeat := m.memoized.second.Chance()
	x := m.logOutputs() + math.Log(repeat/(1-repeat))
	return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x)))
}

// logOutputs is the log of the number of different reports of a two-level mechanism.
func (m *Mechanism) logOutputs() float64 {
	p := m.params
	switch {
	case p.Mechanism == flags:
		return math.Log(float64(p.Values)) + float64(p.Run)*math.Ln2
	case p.Subset > 0:
		items, chosen := float64(m.Counters()), float64(p.Subset)
		return logFactorial(items) - logFactorial(chosen) - logFactorial(items-chosen)
	}
	return math.Log(float64(m.Counters()))
}

// Loss is ε∞ for each answer that a device has memoized. It leaves out what the
// timing of changes reveals, so it is a figure for comparing mechanisms and not a bound.
func (m *Mechanism) Loss(memo *Memo) float64 {
	if memo == nil {
		return 0
	}
	return float64(len(memo.inputs)+len(memo.unsaved)) * m.params.EpsilonInf
}

// Reveals says in plain words what reports disclose beyond ε, if anything.
func (m *Mechanism) Reveals() string {
	if !m.Longitudinal() {
		return ""
	}
	return fmt.Sprintf("%s To someone who has a device's earlier reports, one more can reveal ε = %g about a change.",
		m.describeLinking(), math.Ceil(100*m.secondRoundEpsilon())/100)
}

func (m *Mechanism) describeLinking() string {
	const changes = "Whoever can link the reports of one device can tell when its value changed"
	const linking = "The collector can link reports by that answer if few other devices have it."
	switch name := m.params.Mechanism; {
	case m.memoized != nil:
		return fmt.Sprintf("%s. %.0f%% of a device's reports repeat its memoized answer, which is one of %s. %s",
			changes, 100*m.memoized.second.Chance(), m.outputsInWords(), linking)
	case name == loloha && m.repeated.Questions() > 1:
		return fmt.Sprintf("%s to one in another of %d hash buckets. Each report names the device's hash function, one of %d.", changes, m.params.HashRange, m.repeated.Questions())
	case name == loloha, name == lgrr:
		return fmt.Sprintf("%s. A device's reports tend to repeat its memoized answer, which is one of %s. %s", changes, m.outputsInWords(), linking)
	case name == rappor, name == losue:
		return changes + ". The memoized bit vector is itself a fingerprint: whoever sees single reports can link them over time."
	case name == dbitflip:
		return fmt.Sprintf("%s to or from the one value that it answers for. Each report names that value, one of %d, chosen at random.", changes, m.repeated.Questions())
	}
	return ""
}

func (m *Mechanism) outputsInWords() string {
	if outputs := math.Exp(m.logOutputs()); outputs <= 1e9 {
		return fmt.Sprintf("%.0f", outputs)
	}
	return "over a billion"
}
