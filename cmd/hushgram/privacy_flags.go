package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/privacy"
)

// addPrivacy adds the flags that choose a metric's randomizer.
func addPrivacy(cmd *cobra.Command, metric *config.Metric, epsilonUsage string) {
	flags, mechanisms := cmd.Flags(), append(privacy.Mechanisms(), config.MechanismCrowd)
	flags.Var(parsed(&metric.Epsilon, "E", parseEpsilon), "epsilon", epsilonUsage)
	flags.Var(parsed(&metric.EpsilonInf, "E", parseEpsilon), "epsilon-inf", "what any number of reports of an unchanging value can reveal")
	flags.Var(parsed(&metric.Mechanism, "name", func(name string) (string, error) { return strings.ToLower(name), nil }),
		"mechanism", "`name` of the mechanism: "+strings.Join(mechanisms, ", ")+" (default auto)")
	flags.Var(countFlag(&metric.HashRange), "hash-range", "loloha's g: 2 for the fewest memoized answers (default: the most accurate)")
	flags.Var(parsed(&metric.Delta, "D", parseDelta), "delta", "a crowd's δ (default 1e-6)")
	flags.Var(countFlag(&metric.MinCrowd), "min-crowd", "the fewest reports of a value that must remain after a crowd's drop (default 5)")
	flags.BoolVar(&metric.PublicLabel, "public-label", false, "let the edge learn a crowd's values, so that one stage does all")
	offer(cmd, "mechanism", mechanisms...)
}

// withFlags overrides the fields of a declared metric with the flags that were given.
func withFlags(m, flags config.Metric) config.Metric {
	m.Epsilon, m.EpsilonInf = cmp.Or(flags.Epsilon, m.Epsilon), cmp.Or(flags.EpsilonInf, m.EpsilonInf)
	m.Mechanism, m.HashRange = cmp.Or(flags.Mechanism, m.Mechanism), cmp.Or(flags.HashRange, m.HashRange)
	m.Delta, m.MinCrowd = cmp.Or(flags.Delta, m.Delta), cmp.Or(flags.MinCrowd, m.MinCrowd)
	m.MinBatch, m.Memoize = cmp.Or(flags.MinBatch, m.MinBatch), cmp.Or(flags.Memoize, m.Memoize)
	m.PublicLabel = m.PublicLabel || flags.PublicLabel
	return m
}

func (p *project) findMetric(metrics []config.Metric, name string) (config.Metric, error) {
	var known []string
	for _, metric := range metrics {
		if metric.Name == name {
			return metric, nil
		}
		known = append(known, metric.Name)
	}
	return config.Metric{}, fmt.Errorf("there is no metric %.70q; %s declares: %s", name, p.path(), strings.Join(known, ", "))
}

// checkCrowdFlags gives a crowd its default δ, and refuses flags that the mechanism would ignore.
func checkCrowdFlags(metric *config.Metric) error {
	switch isCrowd := metric.Mechanism == config.MechanismCrowd; {
	case !isCrowd && (metric.Delta != 0 || metric.MinCrowd != 0 || metric.PublicLabel):
		return errors.New("--delta, --min-crowd and --public-label apply only to a crowd; add --mechanism crowd, or leave them out")
	case isCrowd && (metric.EpsilonInf != 0 || metric.HashRange != 0):
		return errors.New("a crowd has no memoized answer; leave out --epsilon-inf and --hash-range")
	case isCrowd && metric.MinBatch != 0:
		return errors.New("--min-batch does not apply to a crowd; use --min-crowd")
	case isCrowd:
		metric.Delta = cmp.Or(metric.Delta, privacy.DefaultDelta)
	}
	return nil
}

// nameFlagInError replaces the name of a metric's field with that of the flag which set it.
func nameFlagInError(err error) error {
	if fault, ok := errors.AsType[*config.FieldError](err); ok && !strings.HasPrefix(fault.Field, "values") {
		return fmt.Errorf("--%s: %w", strings.ReplaceAll(fault.Field, "_", "-"), fault.Err)
	}
	return err
}

func parseDelta(text string) (float64, error) {
	delta, err := strconv.ParseFloat(text, 64)
	if err != nil || !(delta >= crowd.MinDelta && delta < 1) {
		return 0, fmt.Errorf("give a δ from %v to below 1, such as 1e-6", crowd.MinDelta)
	}
	return delta, nil
}

func parseEpsilon(text string) (float64, error) {
	epsilon, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errors.New("ε is not a number; give one such as 2 or 0.5")
	}
	return epsilon, privacy.CheckEpsilon("ε", epsilon)
}
