package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

type watch struct {
	format render.Format
	once   bool
	count  int
}

func watchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch METRIC",
		Short: "Follow a metric's live histogram",
		Long: `Show a metric's latest histogram, and then each update: as bars in a terminal,
and otherwise in --format. A crowd, or a metric with "release: final", shows nothing
until its window is final. It needs only the project's analyst folder.`,
		Example: `  hushgram watch activity
  hushgram watch activity --once --format json`,
	}
	w, project := new(watch), addProject(cmd, coreClient)
	addFormat(cmd, &w.format)
	cmd.Flags().BoolVar(&w.once, "once", false, "show how things stand now, and exit")
	cmd.Flags().Var(countFlag(&w.count), "count", "exit after N histograms, waiting for them if need be")
	cmd.ValidArgsFunction = project.completeMetric
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		analyst, manifest, err := project.analyst(cmd.Context())
		if err != nil {
			return err
		}
		defer analyst.Close()
		metric, err := newestVersion(manifest, args[0])
		if err != nil {
			return err
		}
		// An interrupt is how watching ends.
		if err := w.run(cmd.Context(), analyst, metric); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
	return cmd
}

func (w *watch) run(ctx context.Context, analyst *streams.Client, metric *config.Version) error {
	windows, err := analyst.Windows(ctx, metric.Name, time.Time{}, time.Time{})
	if err != nil {
		return err
	}
	show := liveOutput(w.format)
	if !slices.ContainsFunc(windows, func(window streams.Window) bool { return window.EndTime().After(time.Now()) }) {
		explainNoResult(metric)
	}
	if w.once {
		w.count = 1
		if len(windows) == 0 {
			return show(unpublished(metric))
		}
	}
	updates, err := analyst.Subscribe(ctx, metric.Name)
	if err != nil {
		return err
	}
	defer updates.Stop()
	for shown := 0; w.count == 0 || shown < w.count; shown++ {
		h, err := updates.Next(ctx)
		if err != nil {
			return err
		}
		// Late reports and older versions also update other windows, which would make the bars jump about.
		latest := updates.Latest()
		if drawsBars(w.format) && (h.WindowStart.Unix() != latest.Start || h.WindowEnd.Unix() != latest.End) {
			continue
		}
		if err := show(h); err != nil {
			return err
		}
	}
	return nil
}

func explainNoResult(metric *config.Version) {
	if metric.Release == config.ReleaseFinal {
		say("%s is published once a window is final, which the current one will be after %s.",
			metric.Name, metric.Deadline(metric.WindowAt(time.Now())).Format(time.RFC3339))
		return
	}
	say("%s has too few reports in its current window to publish: a final result needs %d, and a live one %d.",
		metric.Name, metric.MinBatch, int64(metric.MinBatch)+metric.HeldBack())
}

// unpublished stands for the current window while it has no histogram.
func unpublished(metric *config.Version) *histogram.Histogram {
	window := metric.WindowAt(time.Now())
	h := &histogram.Histogram{
		Metric: metric.Name, Type: metric.Type, WindowStart: metric.Start(window), WindowEnd: metric.End(window),
		TooSmall: true, MinBatch: metric.MinBatch, Mechanism: metric.MechanismName(), Epsilon: metric.Epsilon(),
	}
	if metric.Crowd != nil {
		h.MinBatch = 0
	}
	return h
}
