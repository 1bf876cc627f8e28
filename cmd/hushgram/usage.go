package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/usage"
	"github.com/hushgram/hushgram/streams/histogram"
)

func usageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Print active and new devices, retention and the crash-free share",
		Long: `Print what the ready-made metrics say. They need "usage_metrics: true" in
hushgram.yaml, and the option UsageMetrics in the app. Without --from, it shows the
last 14 days, and the weeks and months of the last 13 weeks.`,
		Example: `  hushgram usage
  hushgram usage --from 2027-01-01 --format csv > usage.csv`,
	}
	var format render.Format
	var from, to time.Time
	project := addProject(cmd, coreClient)
	addFormat(cmd, &format)
	cmd.Flags().Var(timeFlag(&from), "from", "only periods that end after this date")
	cmd.Flags().Var(timeFlag(&to), "to", "only periods that start before this date")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkRange(from, to, "--from", "--to"); err != nil {
			return err
		}
		analyst, _, err := project.analyst(cmd.Context())
		if err != nil {
			return err
		}
		defer analyst.Close()
		published := 0
		summary, err := analysis.UsageOf(func(metric string) (all []*histogram.Histogram, _ error) {
			windows, err := analyst.Windows(cmd.Context(), metric, usage.ShownFrom(metric, from, to), to)
			if err != nil {
				return nil, err
			}
			for _, window := range windows {
				h, err := analyst.Histogram(cmd.Context(), window)
				if err != nil {
					return nil, err
				}
				all = append(all, h)
			}
			published += len(all)
			return all, nil
		})
		if err != nil {
			return err
		}
		if published == 0 {
			say("No ready-made metric has a result in this range. A first one needs 200 devices, \"usage_metrics: true\" in hushgram.yaml, and the option UsageMetrics in the app.")
		}
		return render.Usage(os.Stdout, format, summary)
	}
	return cmd
}
