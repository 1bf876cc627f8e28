package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

func closeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "close METRIC",
		Short: "End a window early, and print its final histogram",
		Long: `End a window early. Every report that the edge has acknowledged is counted, and
the result is printed once it is final. Reports that come later for that window
are not counted, and it cannot be opened again. It needs the collector folder.`,
		Example: `  hushgram close activity
  hushgram close activity --at 2027-01-31 --no-wait`,
	}
	var format render.Format
	var noWait bool
	at, project := time.Now(), addProject(cmd, coreClient)
	addFormat(cmd, &format)
	cmd.Flags().Var(timeFlag(&at), "at", "a date or time within the window (default: now)")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "exit without waiting for the result")
	cmd.ValidArgsFunction = project.completeMetric
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if at.After(time.Now()) {
			return errors.New("--at is in the future; name a window that has begun")
		}
		return project.asCollector(func(c collector) error {
			windows, err := c.authority.Close(cmd.Context(), args[0], at)
			for _, window := range windows {
				say("Closing %s, %s to %s.", window.Metric, window.StartTime().Format(time.RFC3339), window.EndTime().Format(time.RFC3339))
			}
			if err != nil || noWait {
				return err
			}
			results, err := awaitFinal(cmd.Context(), c.results, windows)
			if err != nil {
				return err
			}
			return render.Write(os.Stdout, format, results...)
		})
	}
	return cmd
}

func awaitFinal(ctx context.Context, client *streams.Client, windows []streams.Window) (results []*histogram.Histogram, _ error) {
	work := startProgress("Waiting for a relay and an aggregator to finish the window", unknownTotal)
	defer work.end()
	for _, window := range windows {
		h, err := client.AwaitFinal(ctx, window)
		if err != nil {
			return nil, err
		}
		results = append(results, h)
	}
	return results, nil
}
