package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/projectfile"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

type export struct {
	format         render.Format
	from, to       time.Time
	last           string
	sum, finalOnly bool
	list           bool
	candidatesFile string
	options        histogram.Options
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export METRIC",
		Short: "Print a metric's windows, or their sum",
		Long: `Print the histogram of each of a metric's windows, oldest first, or their sum.
A window that is not final yet says so, and may still grow. Times are UTC unless
they name a zone. It needs only the project's analyst folder.`,
		Example: `  hushgram export activity --format csv > activity.csv
  hushgram export activity --last 7d --sum
  hushgram export activity --from 2027-01-01 --to 2027-02-01 --final
  hushgram export homepage --candidates sites.txt
  hushgram export crashes --last 30d --list > signatures.txt`,
	}
	e, project, flags := new(export), addProject(cmd, coreClient), cmd.Flags()
	addFormat(cmd, &e.format)
	flags.Var(timeFlag(&e.from), "from", "only windows that end after this date or time")
	flags.Var(timeFlag(&e.to), "to", "only windows that start before this date or time")
	flags.StringVar(&e.last, "last", "", "only the last `span`, such as 7d or 12h, or a number of windows")
	flags.BoolVar(&e.sum, "sum", false, "add the windows up into one histogram")
	flags.BoolVar(&e.finalOnly, "final", false, "leave out windows that are not final")
	flags.StringVar(&e.candidatesFile, "candidates", "", "`file` of strings to estimate, one a line, for a string metric")
	flags.Var(parsed(&e.options.Version, "hex", config.ParseFingerprint), "fingerprint", "count only this version of the metric")
	flags.BoolVar(&e.list, "list", false, "print only the values found in those windows, one a line, as a values_file or candidates_file")
	exclusive(cmd, "last", "from")
	exclusive(cmd, "list", "format")
	cmd.ValidArgsFunction = project.completeMetric
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		analyst, manifest, err := project.analyst(cmd.Context())
		if err != nil {
			return err
		}
		defer analyst.Close()
		metric, unknownErr := newestVersion(manifest, args[0])
		if err := e.readCandidates(metric); err != nil {
			return err
		}
		windows, err := e.chooseWindows(cmd.Context(), analyst, args[0])
		switch {
		case err != nil:
			return err
		// A metric that has left the manifest may still have results.
		case len(windows) == 0 && unknownErr != nil:
			return unknownErr
		case len(windows) == 0 && metric.Crowd != nil:
			say("%s has no such window with a histogram. A crowd's window gets one when it is final, if it found a value or was closed by hand.", metric.Name)
		case len(windows) == 0:
			say("%s has no such window with a histogram. A window gets one with %d reports, or when it is final.", metric.Name, metric.MinBatch)
		}
		if e.list {
			return e.printList(cmd.Context(), analyst, windows)
		}
		return e.print(cmd.Context(), analyst, windows)
	}
	return cmd
}

func (e *export) readCandidates(metric *config.Version) (err error) {
	if e.candidatesFile == "" {
		return nil
	}
	if metric != nil && metric.Crowd != nil {
		return fmt.Errorf("%s is a crowd, which finds its own values; leave out --candidates", metric.Name)
	}
	if metric != nil && metric.Type != config.TypeString {
		return fmt.Errorf("%s is of type %s, and only a string metric takes candidates; leave out --candidates", metric.Name, metric.Type)
	}
	e.options.Candidates, err = table.ReadList(e.candidatesFile)
	return err
}

func (e *export) chooseWindows(ctx context.Context, analyst *streams.Client, metric string) ([]streams.Window, error) {
	most, countErr := strconv.Atoi(e.last)
	if e.last != "" && most < 1 {
		length, err := projectfile.ParseDuration(e.last)
		if err != nil || countErr == nil {
			return nil, fmt.Errorf("--last is %.70q; give a span such as 7d or 12h, or a number of windows", e.last)
		}
		e.from = cmp.Or(e.to, time.Now()).Add(-length)
	}
	if !e.to.IsZero() && !e.from.Before(e.to) {
		return nil, errors.New("--to is not after --from; the range ends just before --to, so for one day give the next as --to")
	}
	windows, err := analyst.Windows(ctx, metric, e.from, e.to)
	if err == nil && e.finalOnly {
		windows, err = finalWindows(ctx, analyst, windows)
	}
	if most > 0 && len(windows) > most {
		windows = windows[len(windows)-most:]
	}
	return windows, err
}

func finalWindows(ctx context.Context, analyst *streams.Client, windows []streams.Window) (final []streams.Window, _ error) {
	for _, window := range windows {
		h, err := analyst.Histogram(ctx, window)
		if err != nil {
			return nil, err
		}
		if h.Final {
			final = append(final, window)
		}
	}
	return final, nil
}

func (e *export) print(ctx context.Context, analyst *streams.Client, windows []streams.Window) error {
	out, step := render.NewWriter(os.Stdout, e.format), 1
	if e.sum {
		step = len(windows)
	}
	work := startProgress("Windows", int64(len(windows)))
	defer work.end()
	for first := 0; first < len(windows); first += step {
		h, err := e.read(ctx, analyst, windows[first:first+step])
		if err == nil {
			err = work.withoutBar(func() error { return out.Write(h) })
		}
		if err != nil {
			return err
		}
		work.done.Add(int64(step))
	}
	// A CSV without rows still has its header.
	return out.Write()
}

// printList prints the values that the sum of the windows detects.
func (e *export) printList(ctx context.Context, analyst *streams.Client, windows []streams.Window) error {
	if len(windows) == 0 {
		return nil
	}
	h, err := e.read(ctx, analyst, windows)
	if err != nil {
		return err
	}
	for _, version := range h.Omitted {
		say("Version %s does not fit the others and is left out; list it with --fingerprint.", version.Fingerprint)
	}
	leftOut, err := render.WriteList(os.Stdout, h)
	if leftOut > 0 {
		say("Values left out for control characters, or for spaces at an end: %d. --format json shows them.", leftOut)
	}
	return err
}

// read returns the published histogram where that will do, and otherwise estimates from the tallies.
func (e *export) read(ctx context.Context, analyst *streams.Client, windows []streams.Window) (*histogram.Histogram, error) {
	if len(windows) == 1 && e.options.Candidates == nil && e.options.Version == (config.Fingerprint{}) {
		return analyst.Histogram(ctx, windows[0])
	}
	return analyst.Estimate(ctx, windows, e.options)
}
