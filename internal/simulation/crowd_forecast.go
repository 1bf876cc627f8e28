package simulation

import (
	"cmp"
	"math"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/report"
)

// CrowdForecast says what a crowd metric will find and cost. Counts are of devices that hold one
// value in one window, and do not depend on the size of the fleet.
type CrowdForecast struct {
	Metric      string  `json:"metric,omitempty"`
	Mechanism   string  `json:"mechanism"`
	Epsilon     float64 `json:"epsilon"`
	Delta       float64 `json:"delta"`
	Devices     int64   `json:"devices,omitempty"`
	PublicLabel bool    `json:"public_label"`
	// Epsilon and Delta are for adding or removing one report, and these for changing one device's value.
	ChangeEpsilon float64 `json:"change_epsilon"`
	ChangeDelta   float64 `json:"change_delta"`
	// Assumes is what both guarantees rest on, besides the operators.
	Assumes string `json:"assumes"`
	// A value with fewer than MinCrowd devices is never found. AlwaysFrom is zero if devices are sampled.
	MinCrowd    int64 `json:"min_crowd"`
	UsuallyFrom int64 `json:"usually_found_from"`
	AlwaysFrom  int64 `json:"always_found_from,omitempty"`
	MeanDrop    int64 `json:"mean_drop"`
	// CountMargin is half the 95% interval of a value that UsuallyFrom devices hold.
	CountMargin float64 `json:"count_margin"`
	// A device sends Reports in each window, of ReportBytes each.
	Reports      int     `json:"reports_per_device"`
	ReportBytes  int     `json:"report_bytes"`
	DailyEpsilon float64 `json:"daily_epsilon"`
}

// ForecastCrowd plans a metric whose mechanism is crowd. Its Devices may be zero.
func ForecastCrowd(metric config.Metric, kem config.KEM) (CrowdForecast, error) {
	name := metric.Name
	metric.Name = cmp.Or(name, "plan")
	v, err := config.Compile(metric)
	if err != nil {
		return CrowdForecast{}, err
	}
	rule, err := v.Crowd.Rule()
	if err != nil {
		return CrowdForecast{}, err
	}
	shape, err := report.NewShape(v, 0, config.PublicKey{KEM: cmp.Or(kem, config.X25519)})
	if err != nil {
		return CrowdForecast{}, err
	}
	usual, margin := rule.Estimate(rule.Floor, v.Crowd.Rate())
	f := CrowdForecast{
		Metric: name, Mechanism: v.MechanismName(), Epsilon: v.Crowd.Epsilon, Delta: v.Crowd.Delta, Devices: metric.Devices, PublicLabel: v.Crowd.PublicLabel,
		ChangeEpsilon: v.Cost(), ChangeDelta: crowd.ChangeCost(v.Crowd.Delta, v.Crowd.Fragments), Assumes: crowd.HonestSenders,
		MinCrowd: rule.Floor, UsuallyFrom: int64(math.Round(usual)), MeanDrop: rule.MeanDrop, CountMargin: margin,
		Reports: v.Crowd.Encoder().Reports, ReportBytes: shape.Size, DailyEpsilon: v.Cost() * windowsPerDay(metric),
	}
	if v.Crowd.Rate() == 1 {
		f.AlwaysFrom = rule.Floor + rule.MostDropped()
	}
	return f, nil
}
