package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/projectfile"
	"github.com/hushgram/hushgram/internal/render"
)

// applyVariables gives each flag that was not passed the value of its variable, if that has one.
func applyVariables(flags *pflag.FlagSet) (err error) {
	passed := map[string]bool{}
	flags.Visit(func(flag *pflag.Flag) { passed[flag.Name] = true })
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "HUSHGRAM_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(name)
		overruled := slices.ContainsFunc(flag.Annotations[exclusiveWith], func(other string) bool { return passed[other] })
		if value == "" || flag.Changed || overruled || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		if setErr := flags.Set(flag.Name, value); setErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, setErr))
		}
	})
	return err
}

// exclusiveWith is the annotation that lists the flags which exclude each other.
const exclusiveWith = "hushgram_exclusive_with"

// exclusive refuses two of the flags together, but lets one that is passed overrule the others' variables.
func exclusive(cmd *cobra.Command, flags ...string) {
	cmd.MarkFlagsMutuallyExclusive(flags...)
	for _, flag := range flags {
		cobra.CheckErr(cmd.Flags().SetAnnotation(flag, exclusiveWith, flags))
	}
}

// parsedFlag reads a flag with a function, so that a bad value is refused before any work begins.
type parsedFlag[T any] struct {
	target     *T
	parse      func(string) (T, error)
	kind, text string
}

func (f *parsedFlag[T]) Type() string   { return f.kind }
func (f *parsedFlag[T]) String() string { return f.text }

func (f *parsedFlag[T]) Set(text string) (err error) {
	*f.target, err = f.parse(text)
	f.text = text
	return err
}

func parsed[T any](target *T, kind string, parse func(string) (T, error)) pflag.Value {
	return &parsedFlag[T]{target: target, parse: parse, kind: kind}
}

func durationFlag(target *time.Duration) pflag.Value {
	return parsed(target, "duration", projectfile.ParseDuration)
}

var groupedDigits = regexp.MustCompile(`^\d{1,3}([,_]\d{3})+$`)

// countFlag takes a whole number from 1 up, also written as 1e6, 1_000_000 or 1,000,000.
func countFlag[T int | int64](target *T) pflag.Value {
	return parsed(target, "N", func(text string) (T, error) {
		if groupedDigits.MatchString(text) {
			text = strings.NewReplacer("_", "", ",", "").Replace(text)
		}
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || !(number >= 1 && number <= 1e15) || float64(T(number)) != number {
			return 0, errors.New("give a whole number from 1 to 1e15")
		}
		return T(number), nil
	})
}

// timeFlag takes a date or a time, in UTC unless it names a zone.
func timeFlag(target *time.Time) pflag.Value {
	return parsed(target, "time", func(text string) (time.Time, error) {
		for _, layout := range []string{time.DateOnly, time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04"} {
			if at, err := time.Parse(layout, text); err == nil {
				return at, nil
			}
		}
		return time.Time{}, errors.New("give a date such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z")
	})
}

// addFormat adds --format. The target stays empty, which prints as a table, unless it is given.
func addFormat(cmd *cobra.Command, target *render.Format) {
	cmd.Flags().Var(parsed(target, "format", render.ParseFormat), "format", "table, json or csv")
	offer(cmd, "format", string(render.Table), string(render.JSON), string(render.CSV))
}

func addKEM(cmd *cobra.Command, target *config.KEM, usage string) {
	cmd.Flags().Var(parsed(target, "name", config.ParseKEM), "kem", "x25519, or the post-quantum xwing "+usage)
	offer(cmd, "kem", "x25519", "xwing")
}
