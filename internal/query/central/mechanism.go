package central

import (
	"errors"
	"fmt"
	"math"
	"math/big"
)

// Unit is the most that one device may add to one measure of one group, summed
// in absolute value over the totals of that measure.
const Unit = 1 << 26

// MinDevices is the size below which a selected group is withheld whatever the
// noise. The caller drops such groups; [Mechanism.Keeps] accounts for that.
const MinDevices = 2

// Limits on parameters. Within them the noise scale stays below 2^54.
const (
	MinEpsilon  = 0.001
	MaxEpsilon  = 100
	MinDelta    = 1e-30
	MaxDelta    = 1e-3
	MaxGroups   = 1000
	MaxMeasures = 100
)

// Noise names a distribution.
type Noise string

// The distributions. Auto resolves to the one with the smaller variance.
const (
	Auto     Noise = "auto"
	Laplace  Noise = "laplace"
	Gaussian Noise = "gaussian"
)

// Shape says how far one device can move a table of totals: by one [Unit] in
// each of Measures measures of each of Groups groups.
type Shape struct {
	Groups   int
	Measures int
	// Selects is set when the groups come from the data. One of the measures
	// must then count devices, and decides which groups are released.
	Selects bool
	// Search is what is found first. After a search for groups, a device may be in up
	// to MaxGroups of them, with weights whose squares add up to at most Groups.
	Search Search
}

// Sensitivity is the largest L1 and L2 distance between the totals of
// neighbouring data sets, in multiples of [Unit].
func (s Shape) Sensitivity() (l1, l2 float64) {
	l1 = float64(s.Groups * s.Measures)
	return l1, math.Sqrt(l1)
}

// MostGroups is the number of groups to which one device can add anything.
func (s Shape) MostGroups() int {
	if s.Search.Groups {
		return MaxGroups
	}
	return s.Groups
}

// A Mechanism is noise calibrated to one table of totals. The same scale serves
// every total, which splits the budget evenly over the measures.
type Mechanism struct {
	noise     Noise
	scale     *big.Int
	threshold int64
	cost      Cost
	search    Search
	// whole is the noise for one total that would take the whole budget.
	whole *Mechanism
}

// part returns the noise that costs a share of what m costs.
func (m Mechanism) part(share float64) Mechanism {
	if m.noise == Gaussian {
		share = math.Sqrt(share)
	}
	return Mechanism{noise: m.noise, scale: big.NewInt(int64(math.Ceil(roundUp * float64(m.scale.Int64()) / share)))}
}

// Calibrate returns the mechanism that makes a whole table of the given shape,
// with its choice of groups, (ε, δ)-differentially private.
func Calibrate(noise Noise, epsilon, delta float64, shape Shape) (Mechanism, error) {
	if err := checkParameters(epsilon, delta, shape); err != nil {
		return Mechanism{}, err
	}
	if shape.Search.Groups && noise == Auto {
		noise = Gaussian
	}
	switch noise {
	case Laplace:
		if shape.Search.Groups {
			return Mechanism{}, errors.New("laplace noise needs max_groups; set it, or remove mechanism")
		}
		return calibrateLaplace(epsilon, delta, shape), nil
	case Gaussian:
		if delta == 0 {
			return Mechanism{}, errors.New("gaussian noise needs a delta above 0; set delta or use laplace")
		}
		return calibrateGaussian(epsilon, delta, shape), nil
	case Auto:
		best := calibrateLaplace(epsilon, delta, shape)
		if delta > 0 {
			if other := calibrateGaussian(epsilon, delta, shape); other.Deviation() < best.Deviation() {
				best = other
			}
		}
		return best, nil
	}
	return Mechanism{}, fmt.Errorf("mechanism is %q; use auto, laplace or gaussian", noise)
}

func checkParameters(epsilon, delta float64, shape Shape) error {
	switch {
	case !(epsilon >= MinEpsilon && epsilon <= MaxEpsilon):
		return fmt.Errorf("epsilon is %v; it must be from %v to %v", epsilon, MinEpsilon, MaxEpsilon)
	case delta != 0 && !(delta >= MinDelta && delta <= MaxDelta):
		return fmt.Errorf("delta is %v; it must be 0, or from %v to %v", delta, MinDelta, MaxDelta)
	case shape.Groups < 1 || shape.Groups > MaxGroups:
		return fmt.Errorf("groups per device is %d; it must be from 1 to %d", shape.Groups, MaxGroups)
	case shape.Measures < 1 || shape.Measures > MaxMeasures:
		return fmt.Errorf("there are %d measures; a query takes from 1 to %d", shape.Measures, MaxMeasures)
	case shape.Selects && delta == 0:
		return errors.New("finding groups in the data needs a delta above 0; set delta or list the groups")
	}
	return nil
}

func calibrateLaplace(epsilon, delta float64, shape Shape) Mechanism {
	l1, _ := shape.Sensitivity()
	rest := epsilon * shape.Search.rest()
	scale := math.Ceil(roundUp * Unit * l1 / rest)
	m := Mechanism{noise: Laplace, scale: big.NewInt(int64(scale)), search: shape.Search}
	m.whole = &Mechanism{noise: Laplace, scale: big.NewInt(int64(math.Ceil(Unit / epsilon)))}
	// Each of the l1 measures that a device moves is (ε/l1)-private by itself,
	// and so (ε/l1)²/2-zCDP.
	m.cost = Cost{Epsilon: epsilon, Rho: rest * rest / (2 * l1)}
	if bounds := epsilon * shape.Search.BoundsShare; bounds > 0 {
		m.cost.Rho += bounds * bounds / float64(2*shape.Search.Bounds)
	}
	if shape.Selects {
		// P(X >= x) = exp(-x/scale) / (1 + exp(-1/scale)) for x >= 0.
		tail := delta / float64(shape.Groups)
		m.selectAbove(-scale*math.Log(tail*(1+math.Exp(-1/scale))), delta)
		m.cost.Delta = delta
	}
	return m
}

// smoothing carries the analytic bound, which is for continuous noise, over to
// the integers. Continuous noise of variance σ², rounded at random by a
// discrete Gaussian of variance 4², gives each integer its probability under a
// discrete Gaussian of variance σ²+4² to within a factor of 1±1e-136 (by Poisson
// summation). That rounding is post-processing, and roundUp absorbs the factor.
const smoothing = 4

func calibrateGaussian(epsilon, delta float64, shape Shape) Mechanism {
	selectionDelta := 0.0
	if shape.Selects {
		selectionDelta = delta / 2
	}
	_, l2 := shape.Sensitivity()
	unitSigma := AnalyticSigma(epsilon, delta-selectionDelta)
	sigma := math.Ceil(roundUp * math.Hypot(Unit*l2*unitSigma/math.Sqrt(shape.Search.rest()), smoothing))
	m := Mechanism{noise: Gaussian, scale: big.NewInt(int64(sigma)), search: shape.Search}
	m.whole = &Mechanism{noise: Gaussian, scale: big.NewInt(int64(math.Ceil(math.Hypot(Unit*unitSigma, smoothing))))}
	m.cost = Cost{Epsilon: epsilon, Delta: delta, Rho: 1 / (2 * unitSigma * unitSigma)}
	if shape.Selects {
		// The discrete tail from x is at most the continuous tail from x-1.
		m.selectAbove(1+sigma*normalQuantile(selectionDelta/float64(shape.MostGroups())), selectionDelta)
	}
	return m
}

// selectAbove sets the threshold. A device can lift at most Shape.MostGroups groups
// to MinDevices, and noise reaches margin in any of them with probability at
// most delta. Otherwise both neighbours release from the same set of groups,
// where thresholding is post-processing of the noisy counts.
func (m *Mechanism) selectAbove(margin, delta float64) {
	m.threshold = MinDevices*Unit + int64(math.Ceil(roundUp*margin))
	m.cost.SelectionDelta = delta
}

// Noise is the distribution in use, never Auto.
func (m Mechanism) Noise() Noise { return m.noise }

// Cost is what one release spends.
func (m Mechanism) Cost() Cost { return m.cost }

// Add returns total with fresh noise.
func (m Mechanism) Add(s *Sampler, total int64) int64 {
	if m.noise == Gaussian {
		return total + s.gaussian(m.scale).Int64()
	}
	return total + s.laplace(m.scale).Int64()
}

// Keeps says whether a group found in the data is released, given its noisy
// count of devices.
func (m Mechanism) Keeps(noisyDevices int64) bool { return noisyDevices >= m.threshold }

// Threshold is the number of devices at which a group found in the data is
// released half of the time. It is 0 for listed groups.
func (m Mechanism) Threshold() float64 { return float64(m.threshold) / Unit }

// Deviation is the standard deviation of the noise, in multiples of [Unit].
func (m Mechanism) Deviation() float64 {
	scale := float64(m.scale.Int64()) / Unit
	if m.noise == Gaussian {
		return scale
	}
	return math.Sqrt2 * scale
}

// Margin is the distance, in multiples of [Unit], that the noise of one total
// exceeds with probability miss. For miss <= 0.05 it also serves a weighted sum
// of totals, times the L2 norm of the weights, whose tails are lighter.
func (m Mechanism) Margin(miss float64) float64 {
	if m.noise == Gaussian {
		return m.Deviation() * normalQuantile(miss/2)
	}
	return -m.Deviation() / math.Sqrt2 * math.Log(miss)
}
