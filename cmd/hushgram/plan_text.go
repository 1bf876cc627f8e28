package main

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/numfmt"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/producers"
)

// answer is the plan of one metric. Its fields are what JSON and CSV print.
type answer interface {
	describe() string
	dailyEpsilon() float64
	setTotal(dailyEpsilon float64)
}

type projectTotal struct {
	Total float64 `json:"total_daily_epsilon"`
}

func (t *projectTotal) setTotal(dailyEpsilon float64) { t.Total = dailyEpsilon }

type localPlan struct {
	simulation.Forecast
	projectTotal
	// version is nil for a plan from flags alone.
	version *config.Version
}

// print shows the plans and, for a whole project, what they spend together.
func (p *plan) print(answers []answer, wholeProject bool) error {
	var daily float64
	for _, a := range answers {
		daily += a.dailyEpsilon()
	}
	var sections []string
	for _, a := range answers {
		a.setTotal(daily)
		sections = append(sections, a.describe())
	}
	if p.format == render.JSON || p.format == render.CSV {
		return render.Records(os.Stdout, p.format, answers...)
	}
	if wholeProject {
		sections = append(sections, fmt.Sprintf("Over all metrics, a device spends at most ε = %.4g a day of its cap.\n", daily))
	}
	if daily > producers.DefaultDailyCap {
		sections = append(sections, fmt.Sprintf("Warning: by default a device spends at most ε = %g a day, so some reports would be late or lost. Lower ε, lengthen a window, or raise the app's cap.\n", producers.DefaultDailyCap))
	}
	_, err := os.Stdout.WriteString(strings.Join(sections, "\n"))
	return err
}

// section is a plan in words: a title, and labelled lines.
type section struct{ strings.Builder }

func newSection(metric, format string, args ...any) *section {
	s := new(section)
	if metric != "" {
		s.WriteString(metric + ": ")
	}
	s.WriteString(prose.Sprintf(format, args...) + "\n\n")
	return s
}

func (s *section) line(label, format string, args ...any) {
	s.WriteString(render.Wrap(fmt.Sprintf("  %-12s", label), prose.Sprintf(format, args...), 80))
}

func (f *localPlan) dailyEpsilon() float64 { return f.DailyEpsilon }

func (f *localPlan) describe() string {
	values := prose.Sprintf("%d values", f.Values)
	if f.Values == 0 {
		values = "open strings"
	}
	if f.isMean() {
		values = fmt.Sprintf("a mean from %g to %g", f.version.Min, f.version.Max)
	}
	text := newSection(f.Metric, "%d devices, %s, %s at ε = %g", f.Devices, values, f.Mechanism, f.Epsilon)
	line := text.line
	if !f.isMean() {
		f.describeShares(text)
	}
	f.describeFigures(text)
	line("Odds", "one report alone makes any value at most %s times as likely as before against another: a guess of 50%% rises to %s%% at most",
		threeDigits(f.Odds), strconv.FormatFloat(math.Ceil(1e4*f.Odds/(1+f.Odds))/100, 'f', -1, 64))
	line("Spending", "at most ε = %.4g a day toward the device's cap", f.DailyEpsilon)
	if f.EpsilonInf > 0 {
		line("Over time", "at most ε = %g for a value that never changes, and that again after each edit of the metric's values, default or ε; at most %s in a year for one that changes",
			f.EpsilonInf, numfmt.RoundUp(f.YearEpsilon))
	} else {
		line("Over time", "noise is fresh, so linked reports add up, to at most ε = %s in a year", numfmt.RoundUp(f.YearEpsilon))
	}
	if f.Reveals != "" {
		line("Reveals", "%s", f.Reveals)
	}
	among := "all devices"
	if f.version != nil && f.version.PublicGroups() > 1 {
		among = "the devices of a public group, which the collector sees without noise"
	}
	shuffling := prose.Sprintf("a central ε of %s at δ = %s among %s", threeDigits(f.ShuffledEpsilon), fmt.Sprint(f.Delta), among)
	if f.Release != config.ReleaseFinal {
		shuffling += prose.Sprintf(", but only with `release: final`; %s among the %d that a live update may add",
			threeDigits(f.BatchEpsilon), min(int64(f.MinBatch), f.Devices))
	}
	if f.EpsilonInf > 0 {
		shuffling += ". That covers one window's reports alone: memoized answers repeat, so other windows can undo it"
	}
	line("Shuffling", "%s. That assumes honest, distinct senders. It holds against the collector only with `release: final` and an edge that runs apart and does not collude, so never in `serve`", shuffling)
	line("Report", "%d bytes sealed, of which the randomized value takes %d", f.ReportBytes, f.PayloadBytes)
	line("Storage", "about %s in the core and %s in the store until a window is final, then %d counters", byteSize(f.CoreBytes), byteSize(f.StoreBytes), f.Counters)
	if f.Warning != "" {
		line("Warning", "%s", f.Warning)
	}
	if f.Epsilon > producers.DefaultReportCap {
		line("Warning", "by default a device refuses a report above ε = %g", producers.DefaultReportCap)
	}
	return text.String()
}

func (f *localPlan) isMean() bool { return f.version != nil && f.version.Type == config.TypeMean }

func (f *localPlan) describeShares(text *section) {
	text.line("Margin", "±%s points on a typical value's share and ±%s at worst, 19 times in 20", threeDigits(100*f.Margin), threeDigits(100*f.WorstMargin))
	if f.Detectable < 1 {
		text.line("Detectable", "a share of %s%% (%d devices) is told from zero 4 times in 5", threeDigits(100*f.Detectable), int64(math.Ceil(f.Detectable*float64(f.Devices))))
	} else {
		text.line("Detectable", "no share can be told from zero")
	}
}

func (f *localPlan) describeFigures(text *section) {
	var group string
	if f.version != nil && len(f.version.Dimensions) > 0 {
		group = " in a group with " + threeDigits(100*f.GroupShare) + "% of the devices"
	}
	expected, difference := threeDigits(100*f.Expected)+"%", threeDigits(100*f.Difference)+" in 100"
	if f.RateMargin > 0 {
		text.line("Rate", "±%s points on a rate of %s%s", threeDigits(100*f.RateMargin), expected, group)
	}
	if f.MeanMargin > 0 {
		expected, difference = fmt.Sprintf("a mean of %g", f.Expected), fmt.Sprint(f.Difference)
		text.line("Mean", "±%s%s, 19 times in 20, if numbers are spread evenly around %g", threeDigits(f.MeanMargin), group, f.Expected)
	}
	if f.BucketMargin > 0 {
		text.line("Median", "±%s%s. Of the mean's margin, ±%s is the buckets' width, which more devices do not narrow", threeDigits(f.QuantileMargin), group, threeDigits(f.BucketMargin))
	}
	if f.ExperimentDevices > 0 {
		text.line("Experiment", "%d devices in one window, with %s%% in each of two groups, show a difference of %s from %s 4 times in 5",
			f.ExperimentDevices, threeDigits(100*f.GroupShare), difference, expected)
	}
}

// threeDigits rounds to three significant digits, without an exponent.
func threeDigits(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func byteSize(bytes int64) string {
	amount, units := float64(bytes), []string{"bytes", "kB", "MB", "GB", "TB"}
	for amount >= 1000 && len(units) > 1 {
		amount, units = amount/1000, units[1:]
	}
	return threeDigits(amount) + " " + units[0]
}
