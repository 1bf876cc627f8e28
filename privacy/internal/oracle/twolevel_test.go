package oracle

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"testing"
)

// smallSets lists every set of at most two of five flags.
func smallSets() [][]int {
	sets := [][]int{nil}
	for i := range 5 {
		sets = append(sets, []int{i})
		for j := range i {
			sets = append(sets, []int{j, i})
		}
	}
	return sets
}

// privSetDistribution is written from the definition, for five flags padded to two.
func privSetDistribution(s PrivSet) (d distribution) {
	for _, set := range smallSets() {
		mask := (1<<(2-len(set)) - 1) << 5
		for _, flag := range set {
			mask |= 1 << flag
		}
		row := make([]float64, 256)
		for report := range 128 {
			switch {
			case bits.OnesCount(uint(report)) != 2:
			case report&mask != 0:
				row[report] = s.overlap.chance() / (choices(7, 2) - choices(5, 2))
			default:
				row[report] = (1 - s.overlap.chance()) / choices(5, 2)
			}
		}
		d = append(d, row)
	}
	return d
}

func piecewiseDistribution(p Piecewise) (d distribution) {
	for input := range p.groups * p.levels {
		row, first := make([]float64, 256), input+input/p.levels
		for report := range p.counters {
			row[report] = (1 - p.truthful.chance()) / float64(p.counters)
		}
		row[first] += p.truthful.chance() / 2
		row[first+1] += p.truthful.chance() / 2
		d = append(d, row)
	}
	return d
}

func TestTwoLevelRandomizersKeepTheirEpsilonInOneRoundAndInTwo(t *testing.T) {
	cases := map[string]func(epsilon float64) (TwoLevel, distribution){
		"privset": func(e float64) (TwoLevel, distribution) {
			s := NewPrivSet(e, 5, 2, 2)
			return s, privSetDistribution(s)
		},
		"piecewise": func(e float64) (TwoLevel, distribution) {
			p := NewPiecewise(e, 2, 5)
			return p, piecewiseDistribution(p)
		},
	}
	for _, c := range small {
		if _, ok := c.at(1).(TwoLevel); ok {
			cases[c.name] = func(e float64) (TwoLevel, distribution) { return c.at(e).(TwoLevel), distributionOf(c.at(e), c.values) }
		}
	}
	for name, at := range cases {
		for _, epsilon := range []float64{1e-6, 0.1, 1, 4, 9.9, 19} {
			t.Run(fmt.Sprint(name, " ", epsilon), func(t *testing.T) {
				randomizer, first := at(epsilon + 1)
				first.checkRatio(t, epsilon+1)
				_, uniform := at(0)
				repeat := NewSecondRound(randomizer, epsilon, epsilon+1).Chance()
				for _, row := range first {
					for report := range row {
						row[report] = repeat*row[report] + (1-repeat)*uniform[0][report]
					}
				}
				first.checkRatio(t, epsilon)
			})
		}
	}
}

func TestSetAndMeanSamplesFollowTheExactDistribution(t *testing.T) {
	rng, s, p, sets := rand.New(rand.NewPCG(1, 2)), NewPrivSet(1, 5, 2, 2), NewPiecewise(1, 2, 5), smallSets()
	privSetDistribution(s).checkSamples(t, func(i int, report []byte) { s.Randomize(rng, sets[i], report) })
	piecewiseDistribution(p).checkSamples(t, func(i int, report []byte) { p.Randomize(rng, i/5, i%5, report) })
}
