package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

type comparison struct {
	windowRange
	baselineFrom, baselineTo time.Time
	previous                 bool
	format                   render.Format
	question                 histogram.Question
}

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare METRIC",
		Short: "Say whether two groups or two ranges differ",
		Long: `Compare a share, a mean or a quantile between a baseline, A, and another group or
range, B. It prints the difference and the ratio with 95% intervals, and a verdict.
The devices are taken as a sample of a population, which is what an experiment
needs. It needs only the project's analyst folder.`,
		Example: `  hushgram compare crashed --baseline arm=a --group arm=b --last 14d
  hushgram compare activity --value walking --value running --last 7 --previous
  hushgram compare startup_ms --statistic p95 --group os=linux --from 2027-02-01 --baseline-to 2027-02-01`,
	}
	c, project, flags := new(comparison), addProject(cmd, coreClient), cmd.Flags()
	addFormat(cmd, &c.format)
	c.addFlags(cmd)
	flags.StringArrayVar(&c.question.Values, "value", nil, "compare the share of this `value`; repeat it to add values up (default true, for a boolean)")
	flags.StringVar(&c.question.Statistic, "statistic", "", "compare the mean, or a quantile such as p95 (default mean, for a number or a mean)")
	flags.Var(parsed(&c.question.B, "group", parseGroup), "group", "the group of B, such as arm=b or 'arm=b;os=linux'")
	flags.Var(parsed(&c.question.A, "group", parseGroup), "baseline", "the group of A (default that of --group)")
	flags.Var(timeFlag(&c.baselineFrom), "baseline-from", "A has the windows that end after this date or time")
	flags.Var(timeFlag(&c.baselineTo), "baseline-to", "A has the windows that start before this date or time")
	flags.BoolVar(&c.previous, "previous", false, "A has as many windows as B, just before them")
	flags.BoolVar(&c.question.NoiseOnly, "noise-only", false, "ask about just the devices that reported, without allowing for sampling")
	flags.BoolVar(&c.question.Ongoing, "ongoing", false, "allow for asking again as windows are added, even if these are final")
	exclusive(cmd, "value", "statistic")
	exclusive(cmd, "previous", "baseline-from")
	cmd.MarkFlagsMutuallyExclusive("previous", "baseline-to")
	cmd.ValidArgsFunction = project.completeMetric
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if c.question.A == nil && !c.comparesRanges() {
			return errors.New("there is no baseline; give --baseline and --group for two groups, or --previous or --baseline-to for two ranges")
		}
		if c.question.A == nil {
			c.question.A = c.question.B
		}
		analyst, manifest, err := project.analyst(cmd.Context())
		if err != nil {
			return err
		}
		defer analyst.Close()
		a, b, err := c.chooseSides(cmd.Context(), analyst, args[0])
		if err != nil {
			return err
		}
		// A metric that has left the manifest may still have results.
		if len(b) == 0 {
			metric, err := newestVersion(manifest, args[0])
			if err != nil {
				return err
			}
			return errors.New(whyNoWindow(metric))
		}
		result, err := analyst.Compare(cmd.Context(), a, b, c.question)
		if err != nil {
			return err
		}
		return render.WriteComparison(os.Stdout, c.format, result)
	}
	return cmd
}

func (c *comparison) comparesRanges() bool {
	return c.previous || !c.baselineFrom.IsZero() || !c.baselineTo.IsZero()
}

func (c *comparison) chooseSides(ctx context.Context, analyst *streams.Client, metric string) (a, b []streams.Window, err error) {
	b, err = c.chooseWindows(ctx, analyst, metric)
	if err != nil || len(b) == 0 || !c.comparesRanges() {
		return b, b, err
	}
	baseline := windowRange{from: c.baselineFrom, to: c.baselineTo, finalOnly: c.finalOnly}
	if c.previous {
		baseline.to = b[0].StartTime()
	}
	if err := checkRange(baseline.from, baseline.to, "--baseline-from", "--baseline-to"); err != nil {
		return nil, nil, err
	}
	a, err = baseline.chooseWindows(ctx, analyst, metric)
	if c.previous {
		earlier := a
		a = bus.WindowsBefore(earlier, b[0], len(b))
		noteOverlapping(earlier, a)
	}
	return a, b, err
}

// parseGroup reads a group as tables print it.
func parseGroup(text string) (map[string]string, error) {
	group := map[string]string{}
	for pair := range strings.SplitSeq(text, ";") {
		name, value, found := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		if _, repeated := group[name]; !found || name == "" || repeated {
			return nil, errors.New("give each dimension once with its value, such as arm=b or 'arm=b;os=linux'")
		}
		group[name] = strings.TrimSpace(value)
	}
	return group, nil
}
