package oracle

import "math/rand/v2"

// Piecewise reports on a number from -1 to 1. It is a discrete form of the piecewise
// mechanism (Wang et al., ICDE 2019). The number is rounded at random to one of an
// odd count of evenly spaced levels. Level i makes the outputs i and i+1 likelier
// than the rest by e^ε. Each private group has outputs of its own.
type Piecewise struct {
	oneCounter
	groups, levels int
	// truthful decides between the level's two outputs and a uniform output.
	truthful coin
}

// NewPiecewise needs an odd number of levels, and at least three.
func NewPiecewise(epsilon float64, groups, levels int) Piecewise {
	p := Piecewise{oneCounter: oneCounter{groups * (levels + 1)}, groups: groups, levels: levels}
	p.truthful = roundedCoin(signal(epsilon, p.Favored()))
	return p
}

func (p Piecewise) Favored() float64 { return 2 / float64(p.counters) }

// Level rounds a fraction of the range down after adding offset. If offset is
// uniform from 0 to 1, the rounding has no bias.
func (p Piecewise) Level(fraction, offset float64) int {
	return min(int(fraction*float64(p.levels-1)+offset), p.levels-1)
}

// Randomize fills a zeroed report.
func (p Piecewise) Randomize(rng *rand.Rand, group, level int, report []byte) {
	if p.truthful.toss(rng) {
		putNumber(report, group*(p.levels+1)+level+rng.IntN(2))
	} else {
		putNumber(report, rng.IntN(p.counters))
	}
}

// Rates are those of a group's size.
func (p Piecewise) Rates() Rates {
	other := (1 - p.truthful.chance()) / float64(p.groups)
	return binaryRates(p.truthful.chance()+other, other, 0, 0)
}

// Decode returns the total support that the counted reports give a group.
func (p Piecewise) Decode(counters []int64) func(int) float64 {
	return func(group int) (support float64) {
		for _, c := range p.outputs(counters, group) {
			support += float64(c)
		}
		return support
	}
}

func (p Piecewise) outputs(counters []int64, group int) []int64 {
	return counters[group*(p.levels+1):][:p.levels+1]
}

// zigzag moves the worth of even outputs up and of odd ones down, in levels. Any
// amount is unbiased, because every level has one output of each kind. Zero suits
// numbers in the middle of the range and a half suits its ends. A fifth is near
// the best for both.
const zigzag = 0.2

// worth is the number that an output of a group stands for. The mean worth of a
// level's two outputs is that level, and the mean worth of all outputs is zero.
func (p Piecewise) worth(output int) float64 {
	return p.spacing() * (float64(output) - float64(p.levels)/2 + zigzag*float64(1-2*(output%2)))
}

func (p Piecewise) spacing() float64 { return 2 / float64(p.levels-1) }

// Step is how far one report can move a sum.
func (p Piecewise) Step() float64 { return p.worth(p.levels) / p.truthful.chance() }

// uniformSquare is the mean squared worth that a uniform output gives one group.
func (p Piecewise) uniformSquare() (mean float64) {
	for output := range p.levels + 1 {
		mean += p.worth(output) * p.worth(output) / float64(p.counters)
	}
	return mean
}

// Sums estimates, without bias, the sum of a group's numbers and the sum of their
// [Piecewise.Square].
func (p Piecewise) Sums(counters []int64, group int, reports float64) (sum, squares float64) {
	for output, c := range p.outputs(counters, group) {
		sum += float64(c) * p.worth(output)
		squares += float64(c) * p.worth(output) * p.worth(output)
	}
	truthful := p.truthful.chance()
	return sum / truthful, (squares - reports*(1-truthful)*p.uniformSquare()) / truthful
}

// Square is the mean squared worth of the truthful outputs of a number.
func (p Piecewise) Square(number float64) float64 {
	position := (number + 1) / p.spacing()
	level := min(int(position), p.levels-2)
	up := position - float64(level)
	low, middle, high := p.worth(level), p.worth(level+1), p.worth(level+2)
	return ((1-up)*low*low + middle*middle + up*high*high) / 2
}

// MaxSpread bounds how far the Square of a number is above its plain square. The
// spread of a level's two outputs and that of rounding peak together at this figure.
func (p Piecewise) MaxSpread() float64 { return (0.5 + 2*zigzag*zigzag) * p.spacing() * p.spacing() }

// SumVariance is the variance of a group's estimated sum, given the sum of the
// Square of its numbers and the sum of their plain squares.
func (p Piecewise) SumVariance(squares, plainSquares, reports float64) float64 {
	truthful := p.truthful.chance()
	return max(0, squares/truthful+reports*(1-truthful)*p.uniformSquare()/(truthful*truthful)-plainSquares)
}
