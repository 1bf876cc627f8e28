package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/producers"
)

type crowdPlan struct {
	simulation.CrowdForecast
	projectTotal
}

var errCrowdGoal = errors.New("a crowd's ε is central already, and sets how many devices a value needs, not a margin; give --epsilon, such as 2.25")

func (p *plan) hasLocalGoal() bool { return p.question.Margin != 0 || p.question.CentralEpsilon != 0 }

func (p *plan) crowdFromFlags(m config.Metric) error {
	switch {
	case p.hasLocalGoal():
		return errCrowdGoal
	case p.question.Values != 0:
		return errors.New("a crowd has no dictionary; leave out --values")
	case m.Epsilon == 0:
		return errors.New("there is no goal; give --epsilon, such as 2.25")
	}
	forecast, err := p.planCrowd(m)
	if err != nil {
		return nameFlagInError(err)
	}
	return p.print([]answer{forecast}, false)
}

// planCrowd plans a crowd, with the flags overriding its fields.
func (p *plan) planCrowd(m config.Metric) (answer, error) {
	flags := p.question.Metric
	m.Delta, m.MinCrowd, m.PublicLabel = cmp.Or(flags.Delta, m.Delta), cmp.Or(flags.MinCrowd, m.MinCrowd), flags.PublicLabel || m.PublicLabel
	forecast, err := simulation.ForecastCrowd(m, p.question.KEM)
	return &crowdPlan{CrowdForecast: forecast}, err
}

func (f *crowdPlan) dailyEpsilon() float64 { return f.DailyEpsilon }

func (f *crowdPlan) describe() string {
	text := newSection(f.Metric, "open strings, crowd at ε = %g, δ = %s", f.Epsilon, fmt.Sprint(f.Delta))
	usual, always := prose.Sprintf("%d", f.UsuallyFrom), ""
	if f.Devices >= f.UsuallyFrom {
		usual += prose.Sprintf(" (%s%% of %d)", threeDigits(100*float64(f.UsuallyFrom)/float64(f.Devices)), f.Devices)
	}
	if f.AlwaysFrom > 0 {
		always = prose.Sprintf(", and always from %d", f.AlwaysFrom)
	}
	text.line("Found", "a value is never found with fewer than %d devices in a window, usually from %s%s", f.MinCrowd, usual, always)
	text.line("Margin", "each value loses %d reports on average, and a count of %d is then known to ±%s, 19 times in 20", f.MeanDrop, f.UsuallyFrom, threeDigits(f.CountMargin))
	trust := "the two shufflers and the collector do not collude"
	if f.PublicLabel {
		trust = "edge and collector do not collude; the edge can learn each sender's value"
	}
	text.line("Trust", "there is no local noise. The guarantee holds against analysts, and against the collector only if it runs apart and %s", trust)
	text.line("Guarantee", "ε = %g is for adding or removing one report. Changing one device's value costs ε = %.4g at δ = %s. Both assume %s",
		f.Epsilon, f.ChangeEpsilon, fmt.Sprintf("%.4g", f.ChangeDelta), f.Assumes)
	text.line("Spending", "at most ε = %.4g a day", f.DailyEpsilon)
	text.line("Report", "%d bytes sealed, %d for each device and window", f.ReportBytes, f.Reports)
	if f.Devices > 0 && f.Devices < f.UsuallyFrom {
		text.line("Warning", "a fleet of %d seldom finds anything: use more devices or a greater ε", f.Devices)
	}
	if f.ChangeEpsilon/float64(f.Reports) > producers.DefaultReportCap {
		text.line("Warning", "by default a device refuses a report whose change costs more than ε = %g", producers.DefaultReportCap)
	}
	return text.String()
}
