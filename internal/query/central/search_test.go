package central

import (
	"math"
	"testing"
)

func TestASearchAndItsMeasuresTogetherKeepTheBudget(t *testing.T) {
	const epsilon, delta = 0.7, 1e-7
	moved := func(m Mechanism) float64 { return Unit / float64(m.scale.Int64()) }
	shape := Shape{Groups: 3, Measures: 4, Selects: true, Search: Search{Bounds: 2, BoundsShare: 0.3}}

	m := mustCalibrate(t, Laplace, epsilon, delta, shape)
	measure, bound := moved(m), moved(m.whole.part(0.3/2))
	if loss, rho := 12*measure+2*bound, (12*measure*measure+2*bound*bound)/2; loss > epsilon || loss < 0.999*epsilon || rho > m.cost.Rho {
		t.Errorf("Laplace loses ε = %v and ρ = %v, and charges %+v", loss, rho, m.cost)
	}

	shape.Search.Groups = true
	m = mustCalibrate(t, Auto, epsilon, delta, shape)
	squares := 12 * moved(m) * moved(m)
	for _, share := range []float64{0.3 / 2, 0.3 / 2, weightsShare, limitShare} {
		squares += math.Pow(moved(m.whole.part(share)), 2)
	}
	if lost := gaussianDelta(epsilon, 1/math.Sqrt(squares)); math.Abs(lost/(delta/2)-1) > 1e-3 || squares/2 > m.cost.Rho {
		t.Errorf("Gaussian noise loses δ = %v and ρ = %v, and charges %+v", lost, squares/2, m.cost)
	}
	shape.Groups = 50
	if other := mustCalibrate(t, Auto, epsilon, delta, shape); other.cost != m.cost {
		t.Errorf("the limit that is found changes the charge from %+v to %+v", m.cost, other.cost)
	}
}

// The two noises of a group are independent normals, so a half-plane at the
// distance r from their centre has the chance normalTail(r).
func TestAGroupThatOneDeviceLiftsPassesBothStepsRarely(t *testing.T) {
	m := mustCalibrate(t, Auto, 1, 1e-7, Shape{Groups: 4, Measures: 1, Selects: true, Search: Search{Groups: true}})
	keptWithin := func(distance float64) (kept bool) {
		for angle := 0.0; angle < 2*math.Pi; angle += 0.01 {
			c := Candidate{evidence: MinDevices/m.whole.part(weightsShare).Deviation() + distance*math.Cos(angle)}
			kept = kept || m.KeepsCandidate(c, int64(Unit*(MinDevices+distance*math.Sin(angle)*m.Deviation())))
		}
		return kept
	}
	if distance := normalQuantile(m.cost.SelectionDelta / MaxGroups); keptWithin(distance) || !keptWithin(1.001*distance) {
		t.Errorf("the threshold is not at %v standard deviations", distance)
	}
}
