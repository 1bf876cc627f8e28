package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/projectfile"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/privacy"
)

type plan struct {
	format  render.Format
	strings bool
	// question holds the flags, which override what hushgram.yaml says.
	question simulation.Question
}

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [METRIC]",
		Short: "Say beforehand what margin an ε gives, or what ε a margin needs",
		Long: `Say beforehand how accurate a metric will be, and what it will cost in privacy,
traffic and storage. With --values, --strings or --mechanism crowd it plans from
flags alone. Otherwise it plans every metric of hushgram.yaml, or METRIC, and
flags override the file. For a crowd it says how many devices a value needs.

For a metric of hushgram.yaml it also gives the margin of a group's rate, a mean
and a median. It takes numbers to be spread evenly around --expect, as widely as
their range allows. With --difference it says how many devices an experiment needs
in one window to show that difference four times in five, despite noise and sampling.

If no ε up to 8 reaches --margin, it fails and says what fleet would do.
--central-epsilon is at δ = 1e-6, and holds against analysts and the collector for
a metric with "release: final". Neither flag changes a project's crowds.`,
		Example: `  hushgram plan --devices 50000 --values 20 --epsilon 2
  hushgram plan --devices 50000 --values 20 --margin 0.02
  hushgram plan --devices 1000000 --values 1000 --central-epsilon 0.5
  hushgram plan --devices 50000 --values 96 --epsilon-inf 2 --epsilon 1
  hushgram plan --mechanism crowd --epsilon 2.25 --delta 1e-6
  hushgram plan crashed --devices 50000 --expect 0.05 --difference 0.01
  hushgram plan --devices 50000`,
	}
	p, project, flags := new(plan), addProject(cmd, only()), cmd.Flags()
	addFormat(cmd, &p.format)
	addPrivacy(cmd, &p.question.Metric, "what one report can reveal")
	addKEM(cmd, &p.question.KEM, "(default x25519)")
	flags.Var(countFlag(&p.question.Metric.Devices), "devices", "devices that report in one window")
	flags.Var(countFlag(&p.question.Values), "values", "size of the dictionary")
	flags.BoolVar(&p.strings, "strings", false, "plan for open strings, in place of --values")
	flags.Var(parsed(&p.question.Margin, "share", parseMargin), "margin", "find the least ε for this margin: 0.02 or 2% is ±2 points")
	flags.Var(parsed(&p.question.CentralEpsilon, "E", parseEpsilon), "central-epsilon", "find the greatest ε that shuffling the whole fleet turns into this one")
	flags.Var(countFlag(&p.question.Metric.MinBatch), "min-batch", "the fewest reports between two updates (default 100)")
	flags.Func("window", "how often a device reports: day (the default), week, month or a `duration`", func(text string) error {
		return projectfile.SetWindow(&p.question.Metric, text)
	})
	flags.Var(parsed(&p.question.Expected, "X", parseExpected), "expect", "the rate or the mean to plan for (default: an even share, or the middle of the range)")
	flags.Var(parsed(&p.question.GroupShare, "share", parseMargin), "group-share", "a group's part of the fleet (default: listed values are equally common)")
	flags.Var(parsed(&p.question.Difference, "X", parseDifference), "difference", "find the fleet that shows this difference between two groups' rates or means")
	exclusive(cmd, "epsilon", "margin", "central-epsilon")
	exclusive(cmd, "values", "strings")
	cmd.ValidArgsFunction = project.completeMetric
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if p.question.Values == 0 && !p.strings && (len(args) > 0 || p.question.Metric.Mechanism != config.MechanismCrowd) {
			return p.fromProject(project, args)
		}
		if len(args) > 0 {
			return errors.New("METRIC has its values in hushgram.yaml; leave out either METRIC, or --values and --strings")
		}
		return p.fromFlags()
	}
	return cmd
}

// parseNumber reads a finite number, or a percentage.
func parseNumber(text string) (float64, error) {
	digits, isPercent := strings.CutSuffix(text, "%")
	x, err := strconv.ParseFloat(digits, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, errors.New("give a number, such as 0.05, 5% or 120")
	}
	if isPercent {
		x /= 100
	}
	return x, nil
}

func parseExpected(text string) (*float64, error) {
	x, err := parseNumber(text)
	return &x, err
}

func parseDifference(text string) (float64, error) {
	x, err := parseNumber(text)
	if err == nil && x <= 0 {
		return 0, errors.New("give a difference above 0, such as 0.01 for one point")
	}
	return x, err
}

func parseMargin(text string) (float64, error) {
	margin, err := parseNumber(text)
	if err != nil || !(margin > 0 && margin < 1) {
		return 0, errors.New("give a share between 0 and 1, such as 0.02 for ±2 points")
	}
	return margin, nil
}

func (p *plan) fromFlags() error {
	q := p.question
	if err := checkCrowdFlags(&q.Metric); err != nil {
		return err
	}
	if q.Metric.Mechanism == config.MechanismCrowd {
		return p.crowdFromFlags(q.Metric)
	}
	q.Metric.Epsilon = cmp.Or(q.Metric.Epsilon, q.Metric.EpsilonInf/2)
	switch {
	case q.Metric.Devices == 0:
		return errors.New("--devices is missing; give the number of devices that report in one window")
	case cmp.Or(q.Metric.Epsilon, q.Margin, q.CentralEpsilon) == 0:
		return errors.New("there is no goal; give --epsilon, such as 2, or --margin, such as 0.02")
	}
	forecast, err := p.answer(q)
	if err != nil {
		return err
	}
	return p.print([]answer{forecast}, false)
}

func (p *plan) fromProject(project *project, names []string) error {
	file, err := project.declared()
	if errors.Is(err, errNoProject) {
		return fmt.Errorf("give --values, the size of the dictionary, since %w", err)
	} else if err != nil {
		return err
	}
	if len(names) > 0 {
		named, err := project.findMetric(file.metrics, names[0])
		if err != nil {
			return err
		}
		file.metrics = []config.Metric{named}
	}
	var forecasts []answer
	for _, metric := range file.metrics {
		if metric.Mechanism == config.MechanismCrowd && len(names) > 0 && p.hasLocalGoal() {
			return errCrowdGoal
		}
		forecast, err := p.planDeclared(metric)
		if err != nil {
			return fmt.Errorf("%s: %w", metric.Name, err)
		}
		forecasts = append(forecasts, forecast)
	}
	return p.print(forecasts, len(names) == 0)
}

// planDeclared plans a metric of hushgram.yaml, with the flags overriding its fields.
func (p *plan) planDeclared(m config.Metric) (_ answer, err error) {
	q, flags := p.question, p.question.Metric
	if m.EpsilonInf != 0 && m.Devices == 0 && m.Memoize == nil {
		m.Memoize = new(true) // --devices must not change which mechanism auto picks
	}
	m.Devices, m.Epsilon = cmp.Or(flags.Devices, m.Devices), cmp.Or(flags.Epsilon, m.Epsilon)
	if flags.Window != 0 {
		m.Window, m.Calendar = flags.Window, flags.Calendar
	}
	switch {
	case m.Mechanism == config.MechanismCrowd:
		return p.planCrowd(m)
	case flags.Mechanism == config.MechanismCrowd:
		return nil, errors.New("it is no crowd; leave out METRIC to plan one from flags")
	}
	m = withFlags(m, flags)
	if m.Devices == 0 {
		return nil, errors.New("the size of the fleet is unknown; pass --devices, or add `devices:` to the metric")
	}
	q.Metric = m
	q.Version, err = config.Compile(m)
	if err != nil {
		return nil, err
	}
	return p.answer(q)
}

// answer plans a local metric. If the goal is out of reach, JSON and CSV say what would reach it.
func (p *plan) answer(q simulation.Question) (answer, error) {
	forecast, err := q.Answer()
	if impossible, ok := errors.AsType[*privacy.Impossible](err); ok && p.format != "" && p.format != render.Table {
		err = errors.Join(err, render.Records(os.Stdout, p.format, struct {
			Possible bool `json:"possible"`
			privacy.Impossible
		}{false, *impossible}))
	}
	return &localPlan{Forecast: forecast, version: q.Version}, err
}
