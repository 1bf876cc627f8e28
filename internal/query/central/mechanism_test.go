package central

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func mustCalibrate(t rapid.TB, noise Noise, epsilon, delta float64, shape Shape) Mechanism {
	t.Helper()
	m, err := Calibrate(noise, epsilon, delta, shape)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAnalyticSigmaMatchesNumericalIntegration(t *testing.T) {
	for epsilon, sigmas := range map[float64][3]float64{
		0.01: {243.785438, 306.350376, 362.018348},
		0.05: {57.770695, 69.271217, 79.623440},
		0.1:  {30.749566, 36.304690, 41.329452},
		0.5:  {7.031827, 8.057618, 8.995682},
		1:    {3.730632, 4.224679, 4.678663},
		2.25: {1.794628, 2.003305, 2.196213},
		10:   {0.499889, 0.541087, 0.579577},
	} {
		for i, delta := range []float64{1e-5, 1e-6, 1e-7} {
			if got := AnalyticSigma(epsilon, delta); math.Abs(got/sigmas[i]-1) > 2e-6 {
				t.Errorf("σ(%v, %v) = %.6f, want %.6f", epsilon, delta, got, sigmas[i])
			}
		}
	}
}

// gaussianDelta integrates the part of one normal density that exceeds e^ε
// times its neighbour's, with no use of the formula under test.
func gaussianDelta(epsilon, sigma float64) (delta float64) {
	const step = 1e-3
	start := epsilon*sigma - 1/(2*sigma)
	for z := step / 2; z < 30; z += step {
		delta += step * math.Exp(-(start+z)*(start+z)/2) / math.Sqrt(2*math.Pi) * -math.Expm1(-z/sigma)
	}
	return delta
}

// laplaceDivergence is the Rényi divergence between Laplace distributions of
// scale 1 that lie shift apart. It uses the series where the closed form cancels.
func laplaceDivergence(order, shift float64) float64 {
	if order*shift < 1e-3 {
		return order * shift * shift / 2 * (1 - shift/3)
	}
	return shift + math.Log1p((order-1)/(2*order-1)*math.Expm1(-(2*order-1)*shift))/(order-1)
}

func TestEveryCalibrationKeepsItsGuarantee(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		epsilon := math.Pow(10, rapid.Float64Range(-2.99, 1.99).Draw(t, "log epsilon"))
		delta := math.Pow(10, rapid.Float64Range(-29.9, -3.1).Draw(t, "log delta"))
		shape := Shape{Groups: rapid.IntRange(1, MaxGroups).Draw(t, "groups"), Measures: rapid.IntRange(1, MaxMeasures).Draw(t, "measures"), Selects: true}
		l1, l2 := shape.Sensitivity()

		m := mustCalibrate(t, Laplace, epsilon, delta, shape)
		scale, margin := float64(m.scale.Int64()), float64(m.threshold-MinDevices*Unit)
		if loss := l1 * Unit / scale; loss > epsilon || loss < 0.999*epsilon {
			t.Errorf("Laplace loses ε = %v", loss)
		}
		if exposed := float64(shape.Groups) * math.Exp(-margin/scale) / (1 + math.Exp(-1/scale)); exposed > delta || exposed < 0.99*delta {
			t.Errorf("Laplace selection exposes a device with probability %v", exposed)
		}
		order := 1 + math.Pow(10, rapid.Float64Range(-2, 3).Draw(t, "log order"))
		if divergence := l1 * laplaceDivergence(order, Unit/scale); divergence > order*m.cost.Rho {
			t.Errorf("Laplace has Rényi divergence %v at order %v, and ρ = %v is charged", divergence, order, m.cost.Rho)
		}

		m = mustCalibrate(t, Gaussian, epsilon, delta, shape)
		sigma, margin := float64(m.scale.Int64()), float64(m.threshold-MinDevices*Unit)
		exposed := float64(shape.Groups) * normalTail((margin-1)/sigma)
		if all := exposed + gaussianDelta(epsilon, sigma/Unit/l2); exposed > m.cost.SelectionDelta || math.Abs(all/delta-1) > 1e-3 {
			t.Errorf("Gaussian noise has δ = %v, of which %v from selection", all, exposed)
		}
		if rho := l1 * Unit * Unit / (2 * sigma * sigma); rho > m.cost.Rho {
			t.Errorf("ρ is %v, and %v is charged", rho, m.cost.Rho)
		}
	})
}

func TestAutoChoosesTheSmallerNoise(t *testing.T) {
	for _, c := range []struct {
		measures int
		delta    float64
		want     Noise
	}{{1, 1e-6, Laplace}, {8, 1e-6, Laplace}, {9, 1e-6, Gaussian}, {60, 0, Laplace}} {
		if got := mustCalibrate(t, Auto, 1, c.delta, Shape{Groups: 1, Measures: c.measures}).Noise(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestCalibrateRefusesWhatIsNotPrivate(t *testing.T) {
	one := Shape{Groups: 1, Measures: 1}
	for _, c := range []struct {
		noise          Noise
		epsilon, delta float64
		shape          Shape
	}{
		{Auto, math.Inf(1), 0, one}, {Auto, math.NaN(), 0, one}, {Auto, -1, 0, one}, {Auto, 1, 1, one}, {Auto, 1, math.NaN(), one},
		{Auto, 1, 0, Shape{Groups: 1, Measures: 1, Selects: true}}, {Auto, 1, 0, Shape{Measures: 1}}, {Auto, 1, 0, Shape{Groups: 1}}, {Gaussian, 1, 0, one}, {"none", 1, 0, one},
	} {
		if _, err := Calibrate(c.noise, c.epsilon, c.delta, c.shape); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
}

func TestDecimalChargesFillTheBudgetExactly(t *testing.T) {
	budget, costs := Budget{Epsilon: 0.3}, slices.Repeat([]Cost{{Epsilon: 0.1, Rho: 0.005}}, 3)
	if !budget.Account(costs).Fits() || budget.Account(append(costs, Cost{Epsilon: 1e-12})).Fits() {
		t.Errorf("three charges of 0.1 give %+v", budget.Account(costs))
	}
}

func TestZCDPAllowsMoreSmallQueries(t *testing.T) {
	budget := Budget{Epsilon: 5, Delta: 1e-6}
	cost := mustCalibrate(t, Gaussian, 0.5, budget.DefaultDelta(), Shape{Groups: 1, Measures: 1, Selects: true}).Cost()
	if best := budget.Account([]Cost{cost}).Best(); best.Method != "zcdp" && best.Epsilon != 0.5 {
		t.Errorf("one query: %+v", best)
	}
	if account := budget.Account(slices.Repeat([]Cost{cost}, 50)); account.Basic.Fits || account.Best().Method != "zcdp" {
		t.Errorf("fifty queries: %+v", account)
	}
	if account := budget.Account(slices.Repeat([]Cost{{Epsilon: 0.001, Delta: 3e-7, Rho: 1e-6, SelectionDelta: 3e-7}}, 2)); account.Fits() {
		t.Errorf("δ is overspent: %+v", account)
	}
}

// The Gaussian mechanism attains ρ-zCDP, so no valid conversion may promise more
// than its exact curve; and this one must beat the textbook ρ + 2√(ρ ln(1/δ)).
func TestZCDPConversionIsValidAndTight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rho := math.Pow(10, rapid.Float64Range(-5, 1).Draw(t, "log rho"))
		delta := math.Pow(10, rapid.Float64Range(-12, -4).Draw(t, "log delta"))
		epsilon := zcdpEpsilon(rho, delta)
		if exact := gaussianDelta(epsilon, 1/math.Sqrt(2*rho)); exact > delta || epsilon > rho+2*math.Sqrt(-rho*math.Log(delta)) {
			t.Errorf("ε = %v has δ = %v", epsilon, exact)
		}
	})
}
