package shrink

import (
	"math"
	"slices"
)

// Scores are in standard deviations of the noise.
const (
	lowestScore  = -8.0
	highestScore = 40.0 // beyond it, shrinking gains next to nothing
	reach        = 6.0  // of the likelihood
	binWidth     = 0.2
	gridStep     = 1.0 / 3
	finestStep   = 1.0 / 128
)

const (
	folds     = 8
	maxRounds = 30
	// imagined counts, spread over all components, keep a prior open to what
	// its folds have not shown.
	imagined = 4.0
)

// sample is a set of counts with the same noise, binned so that the cost of
// fitting a prior does not grow with their number.
type sample struct {
	noise   noise
	members []member
	bins    []bin
	grid    []float64 // possible true counts
}

type member struct {
	index, bin int
	count      float64
}

type bin struct {
	mean    float64
	members float64
	inFold  [folds]float64
}

// newSample takes those of the indexed counts that are worth shrinking.
func newSample(counts []float64, indices []int, n noise) sample {
	s := sample{noise: n, members: make([]member, 0, len(indices))}
	places, highest := make([]int, int((highestScore-lowestScore)/binWidth)+1), 0.0
	for _, i := range indices {
		count := counts[i]
		score := max(n.score(count), lowestScore)
		if !(score < highestScore) {
			continue
		}
		place := &places[int((score-lowestScore)/binWidth)]
		if *place == 0 {
			s.bins = append(s.bins, bin{})
			*place = len(s.bins)
		}
		s.members, highest = append(s.members, member{i, *place - 1, count}), max(highest, score)
		b := &s.bins[*place-1]
		b.members++
		b.inFold[foldOf(i)]++
		b.mean += (count - b.mean) / b.members
	}
	s.grid = []float64{0}
	for score := finestStep; score < highest+reach; score += min(score/2, gridStep) {
		s.grid = append(s.grid, n.count(score))
	}
	return s
}

// evidence holds, for one bin and each component from first on, the likelihood
// and its products with the true count and its square.
type evidence struct {
	first                   int
	likelihood, sum, square []float64
}

func (s sample) weigh(b bin, components []component) evidence {
	likelihoods := make([]float64, len(s.grid))
	for g, truth := range s.grid {
		likelihoods[g] = s.noise.likelihood(max(b.mean, lowestScore*math.Sqrt(s.noise.null)), truth)
	}
	n := len(components)
	likelihood, sum, square := make([]float64, n), make([]float64, n), make([]float64, n)
	for c, component := range components {
		for g, chance := range component.chances {
			weight, truth := chance*likelihoods[component.first+g], s.grid[component.first+g]
			likelihood[c] += weight
			sum[c] += weight * truth
			square[c] += weight * truth * truth
		}
	}
	first, end, negligible := 0, n, slices.Max(likelihood)*1e-7
	for likelihood[first] < negligible {
		first++
	}
	for likelihood[end-1] < negligible {
		end--
	}
	return evidence{first, likelihood[first:end], sum[first:end], square[first:end]}
}

func dot(a, b []float64) (sum float64) {
	b = b[:len(a)]
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

// improve takes one step of expectation-maximization, blind to one fold.
func (s sample) improve(to, from []float64, evidences []evidence, fold int) {
	clear(to)
	for b, e := range evidences {
		members := s.bins[b].members - s.bins[b].inFold[fold]
		if members == 0 {
			continue
		}
		share, gains := members/dot(e.likelihood, from[e.first:]), to[e.first:]
		for c, likelihood := range e.likelihood {
			gains[c] += share * likelihood
		}
	}
	for c := range to {
		to[c] = to[c]*from[c] + imagined/float64(len(to))
	}
}

// fitPrior finds the likeliest mixture weights. Plain steps crawl where noise
// swamps the counts, so each pair of them is extrapolated (SQUAREM, by Varadhan
// and Roland), in logarithms to keep weights positive.
func (s sample) fitPrior(evidences []evidence, components, fold int) []float64 {
	weights, once, twice := make([]float64, components), make([]float64, components), make([]float64, components)
	for c := range once {
		once[c] = 1
	}
	s.improve(weights, once, evidences, fold)
	for round := range maxRounds {
		s.improve(once, weights, evidences, fold)
		s.improve(twice, once, evidences, fold)
		var speed, curve float64
		for c, weight := range weights {
			first, second := math.Log(once[c]/weight), math.Log(twice[c]/once[c])
			once[c], twice[c] = first, second-first
			speed += weight * once[c] * once[c]
			curve += weight * twice[c] * twice[c]
		}
		if speed*dot(weights, weights) < 1e-3 || curve == 0 {
			break
		}
		stride := min(max(1, math.Sqrt(speed/curve)), math.Ldexp(1, round))
		for c, weight := range weights {
			once[c] = weight * math.Exp(min(max(stride*(2*once[c]+stride*twice[c]), -1), 1))
		}
		s.improve(weights, once, evidences, fold)
	}
	return weights
}

// posterior gives each count its posterior mean under a prior that was fitted
// to the other folds. No count shapes its own prior, so a mean's response to
// its count is exactly its posterior variance over the noise's.
func (s sample) posterior(of family, result fit) {
	components := of(s.grid)
	evidences := make([]evidence, len(s.bins))
	for b, bin := range s.bins {
		evidences[b] = s.weigh(bin, components)
	}
	means, responses := make([]float64, len(s.bins)), make([]float64, len(s.bins))
	for fold := range folds {
		if !slices.ContainsFunc(s.bins, func(b bin) bool { return b.inFold[fold] > 0 }) {
			continue
		}
		weights := s.fitPrior(evidences, len(components), fold)
		for b, e := range evidences {
			marginal := dot(e.likelihood, weights[e.first:])
			means[b] = dot(e.sum, weights[e.first:]) / marginal
			spread := dot(e.square, weights[e.first:])/marginal - means[b]*means[b]
			responses[b] = max(0, spread) / s.noise.variance(means[b])
		}
		for _, m := range s.members {
			if foldOf(m.index) == fold {
				result.counts[m.index] = means[m.bin] + responses[m.bin]*(m.count-s.bins[m.bin].mean)
				result.responses[m.index] = responses[m.bin]
			}
		}
	}
}

// foldOf deals each run of indices round the folds from a new start, since a
// breakdown's counts repeat with short periods.
func foldOf(index int) int { return (index + index/folds + index/(folds*folds)) % folds }
