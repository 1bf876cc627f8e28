package central

import (
	"fmt"
	"math"
	"math/big"
)

// Cost is the privacy of one release, stated in two ways that both hold: it is
// (Epsilon, Delta)-differentially private, and Rho-zCDP outside an event of
// probability SelectionDelta.
type Cost struct {
	Epsilon        float64 `json:"epsilon"`
	Delta          float64 `json:"delta"`
	Rho            float64 `json:"rho"`
	SelectionDelta float64 `json:"selection_delta"`
}

// A Budget is the guarantee that all releases from a data set keep together.
type Budget struct {
	Epsilon float64 `json:"epsilon"`
	Delta   float64 `json:"delta"`
}

// Check refuses a budget that guarantees nothing.
func (b Budget) Check() error {
	const maxEpsilon = 1000
	if !(b.Epsilon >= MinEpsilon && b.Epsilon <= maxEpsilon) {
		return fmt.Errorf("epsilon is %v; it must be from %v to %v", b.Epsilon, MinEpsilon, maxEpsilon)
	}
	return checkParameters(1, b.Delta, Shape{Groups: 1, Measures: 1})
}

// Spending is the sum of some costs under one method of composition.
type Spending struct {
	Method  string  `json:"method"`
	Epsilon float64 `json:"epsilon"`
	Delta   float64 `json:"delta"`
	// DeltaLimit is the part of the budget's δ that releases may use up.
	DeltaLimit float64 `json:"delta_limit"`
	Fits       bool    `json:"fits"`
}

// An Account adds up costs by both methods.
type Account struct {
	Basic Spending `json:"basic"`
	ZCDP  Spending `json:"zcdp"`
}

// Fits says whether the costs together keep the budget's guarantee.
func (a Account) Fits() bool { return a.Basic.Fits || a.ZCDP.Fits }

// Best is the method that fits with the smaller ε, or basic composition.
func (a Account) Best() Spending {
	if a.ZCDP.Fits && (!a.Basic.Fits || a.ZCDP.Epsilon < a.Basic.Epsilon) {
		return a.ZCDP
	}
	return a.Basic
}

// Account composes costs, each of which may have been chosen after seeing the
// answers before it.
//
// Either method alone is a valid stopping rule under such choices. An analyst
// can choose queries so that either one applies, depending on the answers, so the δ of the two rules
// add, and each gets half of the budget's. zCDP spends half of its half on the
// conversion to (ε, δ), and leaves the rest to group selection.
func (b Budget) Account(costs []Cost) Account {
	epsilon, delta, selection, rho := new(big.Rat), new(big.Rat), new(big.Rat), 0.0
	for _, cost := range costs {
		epsilon.Add(epsilon, decimal(cost.Epsilon))
		delta.Add(delta, decimal(cost.Delta))
		selection.Add(selection, decimal(cost.SelectionDelta))
		rho += cost.Rho
	}
	account := Account{Basic: b.spending("basic", epsilon, delta, 2), ZCDP: Spending{Method: "zcdp"}}
	if b.Delta > 0 {
		account.ZCDP = b.spending("zcdp", decimal(zcdpEpsilon(rho, b.Delta/4)), selection, 4)
	}
	return account
}

func (b Budget) spending(method string, epsilon, delta *big.Rat, deltaDivisor int64) Spending {
	limit := new(big.Rat).Quo(decimal(b.Delta), big.NewRat(deltaDivisor, 1))
	s := Spending{Method: method, Fits: epsilon.Cmp(decimal(b.Epsilon)) <= 0 && delta.Cmp(limit) <= 0}
	s.Epsilon, _ = epsilon.Float64()
	s.Delta, _ = delta.Float64()
	s.DeltaLimit, _ = limit.Float64()
	return s
}

// zcdpEpsilon is the ε at which ρ-zCDP implies (ε, δ)-differential privacy, by
// the conversion of Canonne, Kamath and Steinke. Every Rényi order 1+x gives a
// valid bound; the best one is where its derivative turns positive.
func zcdpEpsilon(rho, delta float64) float64 {
	if rho == 0 {
		return 0
	}
	x := smallest(func(x float64) bool { return rho*x*x+math.Log(delta)+math.Log1p(x) >= 0 })
	return roundUp * max(0, (1+x)*rho-(math.Log(delta)+math.Log1p(x))/x-math.Log1p(1/x))
}

// DefaultDelta is the δ of a release that states none: a two-hundredth of the
// budget's, which leaves room for a hundred such releases.
func (b Budget) DefaultDelta() float64 {
	delta, _ := new(big.Rat).Quo(decimal(b.Delta), big.NewRat(200, 1)).Float64()
	return delta
}
