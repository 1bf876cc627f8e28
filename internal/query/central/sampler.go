package central

import (
	"bufio"
	"crypto/rand"
	"math/big"
)

var one = big.NewInt(1)

// A Sampler draws noise from crypto/rand with integer arithmetic alone, by the
// algorithms of Canonne, Kamath and Steinke, "The Discrete Gaussian for
// Differential Privacy" (2020). It has no seed, and is not safe for concurrent use.
type Sampler struct {
	random *bufio.Reader
}

// NewSampler returns a Sampler.
func NewSampler() *Sampler {
	return &Sampler{random: bufio.NewReader(rand.Reader)}
}

// below draws uniformly from 0 to n-1.
func (s *Sampler) below(n *big.Int) *big.Int {
	drawn, err := rand.Int(s.random, n)
	if err != nil {
		panic(err) // crypto/rand.Reader does not fail, and no weaker source may stand in.
	}
	return drawn
}

// bernoulli is true with probability num/den.
func (s *Sampler) bernoulli(num, den *big.Int) bool {
	return s.below(den).Cmp(num) < 0
}

// bernoulliExp is true with probability exp(-num/den).
func (s *Sampler) bernoulliExp(num, den *big.Int) bool {
	rest := new(big.Int).Set(num)
	for ; rest.Cmp(den) > 0; rest.Sub(rest, den) {
		if !s.bernoulliExpSmall(one, one) {
			return false
		}
	}
	return s.bernoulliExpSmall(rest, den)
}

// bernoulliExpSmall is bernoulliExp for num <= den.
func (s *Sampler) bernoulliExpSmall(num, den *big.Int) bool {
	odd := true
	for scaled := new(big.Int).Set(den); s.bernoulli(num, scaled); scaled.Add(scaled, den) {
		odd = !odd
	}
	return odd
}

// laplace draws x with probability proportional to exp(-|x|/scale).
func (s *Sampler) laplace(scale *big.Int) *big.Int {
	two := big.NewInt(2)
	for {
		x := s.below(scale)
		if !s.bernoulliExpSmall(x, scale) {
			continue
		}
		for s.bernoulliExpSmall(one, one) {
			x.Add(x, scale)
		}
		if s.bernoulli(one, two) {
			return x
		}
		if x.Sign() != 0 { // Zero would otherwise be drawn under both signs.
			return x.Neg(x)
		}
	}
}

// gaussian draws x with probability proportional to exp(-x²/(2σ²)). It rejects
// from a Laplace of scale σ, which leaves exp(-(|x|-σ)²/(2σ²)) to accept with.
func (s *Sampler) gaussian(sigma *big.Int) *big.Int {
	twiceVariance := new(big.Int).Mul(sigma, sigma)
	twiceVariance.Lsh(twiceVariance, 1)
	for gap := new(big.Int); ; {
		x := s.laplace(sigma)
		gap.Abs(x).Sub(gap, sigma).Mul(gap, gap)
		if s.bernoulliExp(gap, twiceVariance) {
			return x
		}
	}
}
