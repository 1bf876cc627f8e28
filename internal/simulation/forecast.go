package simulation

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/audit"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
)

// Question asks what a metric will give and cost.
type Question struct {
	// Metric gives the privacy and the devices that report in one window.
	Metric config.Metric
	// Version is the compiled Metric. Without one, Values is the size of the dictionary, or 0 for open strings.
	Version *config.Version
	Values  int
	// Margin or CentralEpsilon, if set, is the goal from which the ε of a report follows.
	Margin, CentralEpsilon float64
	KEM                    config.KEM
	// Expected, if set, is the rate or the mean to plan for. GroupShare is a group's part of the fleet.
	// Difference is what an experiment must show, as a share or in the metric's units.
	Expected               *float64
	GroupShare, Difference float64
}

// Forecast is a plan, with what it costs in the pipeline.
type Forecast struct {
	Metric string `json:"metric,omitempty"`
	privacy.Plan
	Figures
	// ReportBytes is the length of a sealed report.
	ReportBytes int `json:"report_bytes"`
	// A window's reports stay in the core, and its counters and ids in the store, until it is final.
	CoreBytes  int64 `json:"core_bytes"`
	StoreBytes int64 `json:"store_bytes"`
	// BatchEpsilon is the central ε among the fewest reports that can be isolated: MinBatch of them,
	// or all if Release is final. With public dimensions, all are those of one public group.
	Release      string  `json:"release"`
	MinBatch     int     `json:"min_batch"`
	BatchEpsilon float64 `json:"batch_epsilon"`
	// DailyEpsilon is the most that a device counts toward its daily cap.
	DailyEpsilon float64 `json:"daily_epsilon"`
	// YearEpsilon bounds what a year of linked reports reveals about a value that may change.
	YearEpsilon float64 `json:"year_epsilon"`
}

// What a counter and a report's id take in Redis.
const (
	counterBytes = 4
	idBytes      = 18
)

// Answer returns a [*privacy.Impossible] for a margin that no meaningful ε reaches.
func (q Question) Answer() (Forecast, error) {
	m := q.Metric
	spec := privacy.Spec{Values: q.Values}
	if q.Version != nil {
		spec = q.Version.Spec()
	}
	plan, err := q.plan(m.WithPrivacy(spec))
	if err != nil {
		return Forecast{}, err
	}
	overhead, err := sealingOverhead(q.KEM)
	if err != nil {
		return Forecast{}, err
	}
	figures, err := q.figures(plan)
	if err != nil {
		return Forecast{}, err
	}
	together := q.shuffledTogether()
	if v := q.Version; v != nil && v.PublicGroups() > 1 {
		overhead += v.PayloadSize() - v.Mechanism.ReportSize()
		plan.Counters = v.PublicGroups() * (plan.Counters + 1)
		plan.ShuffledEpsilon = privacy.ShuffledEpsilon(plan.Epsilon, together, plan.Delta)
	}
	minBatch, size := cmp.Or(m.MinBatch, config.DefaultMinBatch), overhead+plan.PayloadBytes
	if together < int64(minBatch) {
		plan.Warning = fmt.Sprintf("nothing is published for fewer than min_batch = %d reports: use more devices or a longer window", minBatch)
	}
	isolated := min(int64(minBatch), together)
	if m.Release == config.ReleaseFinal {
		isolated = together
	}
	return Forecast{
		Release: cmp.Or(m.Release, config.ReleaseLive),
		Metric:  m.Name, Plan: plan, Figures: figures, ReportBytes: size,
		CoreBytes:  m.Devices * int64(size),
		StoreBytes: m.Devices*idBytes + int64(plan.Counters)*counterBytes*int64(cmp.Or(m.Shards, config.DefaultShards)),
		MinBatch:   minBatch, BatchEpsilon: privacy.ShuffledEpsilon(plan.Epsilon, isolated, plan.Delta),
		DailyEpsilon: plan.Epsilon * windowsPerDay(m),
		YearEpsilon:  plan.HistoryEpsilon(audit.WindowsPerYear(cmp.Or(m.Window, config.DefaultWindow))),
	}, nil
}

// shuffledTogether is how many reports hide each other: those of one public group, since the collector sees it.
func (q Question) shuffledTogether() int64 {
	return max(int64(math.Round(float64(q.Metric.Devices)*q.group().public)), 1)
}

func windowsPerDay(m config.Metric) float64 {
	return math.Ceil(float64(24*time.Hour) / float64(cmp.Or(m.Window, config.DefaultWindow)))
}

func (q Question) plan(spec privacy.Spec) (privacy.Plan, error) {
	devices := q.Metric.Devices
	if q.CentralEpsilon != 0 {
		local := privacy.LocalEpsilonFor(q.CentralEpsilon, q.shuffledTogether(), privacy.DefaultDelta)
		spec.Epsilon = max(math.Floor(local*100)/100, q.CentralEpsilon)
	}
	if q.Margin != 0 {
		return privacy.PlanMargin(spec, devices, q.Margin)
	}
	return privacy.PlanEpsilon(spec, devices)
}

// sealingOverhead measures what sealing adds to any payload.
func sealingOverhead(kem config.KEM) (int, error) {
	sample, err := config.Compile(config.Metric{Name: "sample", Type: config.TypeBoolean, Epsilon: 1})
	if err != nil {
		return 0, err
	}
	shape, err := report.NewShape(sample, 0, config.PublicKey{KEM: cmp.Or(kem, config.X25519)})
	if err != nil {
		return 0, err
	}
	return shape.Size - sample.Mechanism.ReportSize(), nil
}
