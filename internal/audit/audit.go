// Package audit says what a project collects and what that can reveal, for a privacy review.
//
// Begin with [New], which takes the metrics of a project file, or [OfManifest].
package audit

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/crowd"
)

// Report is one page for a privacy review.
type Report struct {
	Metrics []Metric `json:"metrics"`
	// Totals add up the metrics that have not expired.
	Totals  Epsilons `json:"totals"`
	Caps    Caps     `json:"caps"`
	Parties []Party  `json:"who_learns_what"`
}

// Epsilons bound what someone learns who sees a device's reports and can link them.
type Epsilons struct {
	// Report is for one window by itself. Daily is the most that counts toward a device's daily cap,
	// and is a bound only for fresh noise.
	Report float64 `json:"report_epsilon"`
	Daily  float64 `json:"daily_epsilon"`
	// Unchanging is for a year of a value that never changes. If the metric memoizes, it holds for ever.
	Unchanging float64 `json:"unchanging_epsilon"`
	// Year is for a year of a value that may change in any way.
	Year float64 `json:"year_epsilon"`
}

// Metric is the entry of one version of a metric.
type Metric struct {
	Name string `json:"metric"`
	config.Review
	Expired   bool   `json:"expired,omitempty"`
	Type      string `json:"type"`
	Mechanism string `json:"mechanism"`
	Memoized  bool   `json:"memoized"`
	Epsilons
	// WithoutNoise says what leaves the device without local noise.
	WithoutNoise string `json:"without_noise"`
	// Reveals says what the bounds leave out.
	Reveals string `json:"reveals"`
}

// Caps are the limits that the app sets on each device.
type Caps struct {
	Report   float64 `json:"report"`
	Daily    float64 `json:"daily"`
	Lifetime float64 `json:"lifetime"`
	Delta    float64 `json:"delta"`
}

// Party says what one party learns.
type Party struct {
	Name   string `json:"party"`
	Learns string `json:"learns"`
}

// Deployment is what an audit needs to know besides the metrics.
type Deployment struct {
	// Apart says that the edge and the collector run as separate systems.
	Apart bool
	// Passes says that reports need passes.
	Passes bool
	Caps   Caps
}

// WindowsPerYear is the most windows that start within 365 days.
func WindowsPerYear(window time.Duration) int64 { return windowsIn(365*24*time.Hour, window) }

func windowsIn(period, window time.Duration) int64 {
	return int64(math.Ceil(float64(period) / float64(window)))
}

// New audits compiled metrics.
func New(versions []*config.Version, d Deployment, now time.Time) Report {
	r := Report{Caps: d.Caps, Parties: parties(d.Apart, config.HasCrowd(versions))}
	if d.Passes {
		r.Parties = append(r.Parties, Party{"The issuer of passes", "Which account takes part on which days, and from which address. " +
			"With the edge or the gateway, it can match an account to its reports by time or address."})
	}
	for _, v := range versions {
		m := describe(v, now)
		r.Metrics = append(r.Metrics, m)
		if !m.Expired {
			t := r.Totals
			r.Totals = Epsilons{t.Report + m.Report, t.Daily + m.Daily, t.Unchanging + m.Unchanging, t.Year + m.Year}
		}
	}
	return r
}

// OfManifest audits the current version of each metric that a manifest offers.
func OfManifest(m *config.Manifest, d Deployment, now time.Time) Report {
	var versions []*config.Version
	for _, name := range m.Metrics() {
		if offered := m.Offered(name); len(offered) > 0 {
			current := *offered[0].Version
			current.Review = m.Reviews[name]
			versions = append(versions, &current)
		}
	}
	return New(versions, d, now)
}

func describe(v *config.Version, now time.Time) Metric {
	m := Metric{
		Name: v.Name, Review: v.Review, Expired: v.Review.Expired(now),
		Type: v.Type, Mechanism: v.MechanismName(), Memoized: v.Longitudinal(),
		WithoutNoise: "That the device reported this metric, and for which window.",
	}
	for _, d := range v.PublicDimensions() {
		m.WithoutNoise += fmt.Sprintf(" Its %s, which the collector reads in each report, and by which analysts see counts.", d.Name)
	}
	windows := WindowsPerYear(v.Window)
	m.Report, m.Daily = v.Cost(), v.Cost()*float64(windowsIn(24*time.Hour, v.Window))
	if v.IsCrowd() {
		m.Unchanging, m.Year = v.Cost()*float64(windows), v.Cost()*float64(windows)
		m.WithoutNoise += " The value itself, which the shufflers drop unless many devices sent it."
		m.Reveals = fmt.Sprintf("Its ε is central, with δ = %g for adding or removing one report, and holds only while the shufflers are honest. It assumes %s.",
			v.Crowd.Delta, crowd.HonestSenders)
		if v.Crowd.PublicLabel {
			m.Reveals += " The edge can learn each sender's value."
		}
		return m
	}
	m.Unchanging, m.Year = v.Mechanism.UnchangingEpsilon(max(windows, 2)), v.Mechanism.HistoryEpsilon(windows)
	if v.Longitudinal() {
		m.Reveals = v.Mechanism.Reveals() + " Each edit of the metric's values, default or ε draws new answers, which adds the ε of an unchanging value again."
	} else {
		m.Unchanging = m.Year
		m.Reveals = "Noise is fresh in every window, so whoever can link enough reports of one device learns an unchanging value."
	}
	return m
}

func parties(apart, crowds bool) []Party {
	values := "randomized values"
	if crowds {
		values += " and the common values of crowd metrics"
	}
	analysts := Party{"Analysts", "Histograms and their counters, for at least min_batch reports at a time, and no sender. " +
		"If a metric has more possible answers than devices, its counters show single randomized reports, and when one repeats."}
	if !apart {
		learns := "The address and time of each report, with its randomized value. They can link a device's reports, so only the ε above protect it."
		if crowds {
			learns += " They hold the shufflers' keys too, so they can learn each sender's value of a crowd metric."
		}
		return []Party{{"Whoever runs `serve`", learns}, analysts}
	}
	return []Party{
		{"The edge", "The address, time and metric of each report, and no value unless a metric above says so."},
		{"The collector", "The " + values + ", without senders. It may link reports that repeat a rare memoized answer."},
		{"Edge and collector together", "Who sent each report. Only the ε of local metrics then protect a device."},
		analysts,
	}
}

// Limits are what `audit --check` holds a project to. A zero limit is not checked.
type Limits struct {
	// MaxEpsilon and MaxUnchangingEpsilon apply to each metric.
	MaxEpsilon           float64 `yaml:"max_epsilon"`
	MaxUnchangingEpsilon float64 `yaml:"max_unchanging_epsilon"`
	// MaxDailyEpsilon and MaxYearEpsilon apply to the totals.
	MaxDailyEpsilon float64 `yaml:"max_daily_epsilon"`
	MaxYearEpsilon  float64 `yaml:"max_year_epsilon"`
	// Require lists which of purpose, owner and expires every metric must have.
	Require []string `yaml:"require"`
}

// Check returns a sentence for each limit that the project passes, and for each expired metric.
func (r Report) Check(l Limits) (faults []string) {
	over := func(what string, amount float64, limit string, most float64) {
		// The tolerance forgives the rounding in a sum such as 0.1 + 0.2.
		if most != 0 && !(amount <= most*(1+1e-12)) {
			faults = append(faults, fmt.Sprintf("%s is ε = %.6g, and %s is %g", what, amount, limit, most))
		}
	}
	for _, name := range l.Require {
		if !slices.Contains([]string{"purpose", "owner", "expires"}, name) {
			faults = append(faults, fmt.Sprintf("audit.require lists %.70q; use purpose, owner or expires", name))
		}
	}
	for _, m := range r.Metrics {
		if m.Expired {
			faults = append(faults, fmt.Sprintf("%s expired on %s; remove it or move the date", m.Name, m.Expires))
			continue
		}
		over("a report of "+m.Name, m.Report, "max_epsilon", l.MaxEpsilon)
		over("an unchanging value of "+m.Name, m.Unchanging, "max_unchanging_epsilon", l.MaxUnchangingEpsilon)
		for _, field := range [][2]string{{"purpose", m.Purpose}, {"owner", m.Owner}, {"expires", m.Expires}} {
			if field[1] == "" && slices.Contains(l.Require, field[0]) {
				faults = append(faults, fmt.Sprintf("%s has no %s", m.Name, field[0]))
			}
		}
	}
	over("a day of all metrics", r.Totals.Daily, "max_daily_epsilon", l.MaxDailyEpsilon)
	over("a year of all metrics", r.Totals.Year, "max_year_epsilon", l.MaxYearEpsilon)
	return faults
}
