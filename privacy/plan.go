package privacy

import (
	"fmt"
	"math"
)

// MaxPlannedEpsilon is the greatest ε that [PlanMargin] proposes. At odds of
// 3,000 to 1, a report is hardly private any more.
const MaxPlannedEpsilon = 8.0

// Plan predicts a metric's accuracy and cost. Margins and shares
// are fractions of the fleet. The margins of a mean are fractions of its range.
type Plan struct {
	Mechanism  string  `json:"mechanism"`
	Epsilon    float64 `json:"epsilon"`
	EpsilonInf float64 `json:"epsilon_inf,omitempty"`
	Devices    int64   `json:"devices"`
	Values     int     `json:"values"`
	// Margin is half the width of the 95% interval of a value of average share.
	Margin float64 `json:"margin"`
	// WorstMargin is the margin of a value of any share.
	WorstMargin float64 `json:"worst_margin"`
	// Detectable is the smallest share that is detected four times in five,
	// even if no other value is.
	Detectable float64 `json:"detectable_share"`
	// PayloadBytes is the length of a report before it is sealed.
	PayloadBytes int `json:"payload_bytes"`
	Counters     int `json:"counters"`
	// Odds is e^ε: how much likelier one report can make any value than another.
	Odds float64 `json:"odds"`
	// ShuffledEpsilon is the central ε at Delta, if all devices' reports are
	// shuffled together and come from honest, distinct senders.
	ShuffledEpsilon float64 `json:"shuffled_epsilon"`
	Delta           float64 `json:"delta"`
	Reveals         string  `json:"reveals,omitempty"`
	Warning         string  `json:"warning,omitempty"`

	mechanism *Mechanism
}

// HistoryEpsilon is [Mechanism.HistoryEpsilon] for the planned mechanism.
func (p Plan) HistoryEpsilon(reports int64) float64 { return p.mechanism.HistoryEpsilon(reports) }

// Impossible is the error for a margin that no useful ε reaches. It gives the
// best margin for this fleet, and the fleet that would reach the wanted one.
type Impossible struct {
	Margin float64 `json:"margin"`
	// Epsilon is the ε that BestMargin and DevicesNeeded assume.
	Epsilon       float64 `json:"epsilon"`
	BestMargin    float64 `json:"best_margin"`
	Devices       int64   `json:"devices"`
	DevicesNeeded int64   `json:"devices_needed"` // zero if no fleet is enough
}

func (e *Impossible) Error() string {
	fleet := fmt.Sprintf("gather %d devices", e.DevicesNeeded)
	if e.DevicesNeeded == 0 {
		fleet = "choose another mechanism"
	}
	return fmt.Sprintf("not possible: a margin of ±%.3g points with %d devices needs an ε above %.3g; at that ε, accept ±%.3g points or %s",
		100*e.Margin, e.Devices, e.Epsilon, 100*e.BestMargin, fleet)
}

const (
	// Open strings are planned for this many candidates.
	plannedCandidates = 1000
	// Collisions in a sketch are planned for squared shares that sum to this,
	// as when one value has about 30% of the fleet.
	plannedSquares = 0.1
	// zPower is the normal quantile of four in five.
	zPower = 0.8416212335729143
)

// PlanEpsilon plans for a fleet that reports at spec.Epsilon.
func PlanEpsilon(spec Spec, devices int64) (Plan, error) {
	m, err := mechanismFor(spec, devices)
	if err != nil {
		return Plan{}, err
	}
	p, n := m.params, float64(devices)
	plan := Plan{
		Mechanism: p.Mechanism, Epsilon: p.Epsilon, EpsilonInf: p.EpsilonInf, Devices: devices, Values: p.Values,
		Margin: m.typicalMargin(n), WorstMargin: max(m.margin(0, n), m.margin(1, n)), Detectable: m.detectable(n),
		PayloadBytes: m.ReportSize(), Counters: m.Counters(), Odds: math.Exp(p.Epsilon),
		ShuffledEpsilon: ShuffledEpsilon(p.Epsilon, devices, DefaultDelta), Delta: DefaultDelta,
		Reveals: m.Reveals(), mechanism: m,
	}
	if p.IsMean() {
		plan.Detectable = 0
		return plan, nil
	}
	if even := m.evenShare(); p.Values > 0 && plan.Margin > even {
		plan.Warning = fmt.Sprintf("the margin of ±%.3g points is wider than an even share of %.3g%%, so only the commonest values will stand out: use more devices, fewer values or a higher ε",
			100*plan.Margin, 100*even)
	}
	return plan, nil
}

// PlanMargin plans with the least ε, in hundredths, that reaches a margin. It
// ignores spec.Epsilon, and returns an [*Impossible] if no ε up to
// [MaxPlannedEpsilon] and below spec.EpsilonInf does.
func PlanMargin(spec Spec, devices int64, margin float64) (Plan, error) {
	if !(margin > 0 && margin < 1) {
		return Plan{}, fmt.Errorf("margin is %v: give a share between 0 and 1, such as 0.02 for ±2 points", margin)
	}
	most := MaxPlannedEpsilon * 100
	if spec.EpsilonInf > 0 {
		most = max(1, min(most, math.Ceil(spec.EpsilonInf*100-1e-9)-1))
	}
	spec.Epsilon = most / 100
	loosest, err := mechanismFor(spec, devices)
	if err != nil {
		return Plan{}, err
	}
	if best := loosest.typicalMargin(float64(devices)); best > margin {
		return Plan{}, &Impossible{Margin: margin, Epsilon: spec.Epsilon, BestMargin: best, Devices: devices, DevicesNeeded: loosest.devicesFor(margin)}
	}
	spec.Epsilon = math.Ceil(bisect(most, 0.5, func(hundredths float64) bool {
		spec.Epsilon = math.Ceil(hundredths) / 100
		m, err := mechanismFor(spec, devices)
		return err == nil && m.typicalMargin(float64(devices)) <= margin
	})) / 100
	return PlanEpsilon(spec, devices)
}

func mechanismFor(spec Spec, devices int64) (*Mechanism, error) {
	if devices < 1 {
		return nil, fmt.Errorf("devices is %d: give the number of devices that report in one window", devices)
	}
	if spec.Devices == 0 {
		spec.Devices = devices
	}
	p, err := Resolve(spec)
	if err != nil {
		return nil, err
	}
	return New(p)
}

// plannedVariance is that of the count of a value with a share of n devices.
func (m *Mechanism) plannedVariance(share, n float64) float64 {
	variance := m.rates().Variance(share*n, n)
	if m.sketch != nil {
		variance += m.sketch.CollisionVariance(plannedSquares * n * n)
	}
	return variance
}

// margin is that of a value with a share of n devices. For a mean, it is that of one of
// equal groups whose numbers are all at that share of the range.
func (m *Mechanism) margin(share, n float64) float64 {
	if m.params.IsMean() {
		return Z95 * math.Sqrt(m.MeanVariance(share, 1/float64(m.params.Values), int64(n)))
	}
	if m.params.Values == 1 && !m.params.IsSet() {
		return 0
	}
	rates := m.rates()
	_, half := scoreInterval(m.plannedVariance(share, n), rates.Variance(1, 1)-rates.Variance(0, 1), 1/rates.Gap())
	return half / n
}

func (m *Mechanism) plannedValues() float64 {
	if m.params.Values == 0 {
		return plannedCandidates
	}
	return float64(m.params.Values)
}

// evenShare is the share of each value if all are equally common. A padded
// set's devices are taken to fill it, and any other's to hold half of the flags.
func (m *Mechanism) evenShare() float64 {
	if m.flags != nil {
		return 0.5
	}
	return float64(max(m.params.Padding, 1)) / m.plannedValues()
}

// typicalMargin is that of a value of even share. For a mean, it is that of one of equal
// groups whose numbers are evenly spread.
func (m *Mechanism) typicalMargin(n float64) float64 {
	if m.params.IsMean() {
		return Z95 * float64(m.params.Values) * math.Sqrt(m.evenSumVariance()/n) / 2
	}
	return m.margin(m.evenShare(), n)
}

func (m *Mechanism) detectable(n float64) float64 {
	null, step := m.plannedVariance(0, n), 1/m.rates().Gap()
	if m.sketch != nil {
		step = max(step, m.sketch.LargestCollision(plannedSquares*n*n))
	}
	return bisect(1, 0, func(share float64) bool {
		count := share*n - zPower*math.Sqrt(m.plannedVariance(share, n))
		return chanceUnderZero(count, null, step) <= FalseDiscoveryRate/m.plannedValues()
	})
}

func (m *Mechanism) devicesFor(margin float64) int64 {
	const mostDevices = 1e15
	reaches := func(n float64) bool { return m.typicalMargin(n) <= margin }
	if !reaches(mostDevices) {
		return 0
	}
	return int64(math.Ceil(bisect(mostDevices, 1, reaches)))
}
