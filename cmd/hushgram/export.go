package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

type export struct {
	windowRange
	format         render.Format
	sum, list      bool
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
  hushgram export activity --sum --by os --add walking --add running
  hushgram export homepage --candidates sites.txt
  hushgram export crashes --last 30d --list > signatures.txt`,
	}
	e, project, flags := new(export), addProject(cmd, coreClient), cmd.Flags()
	addFormat(cmd, &e.format)
	e.addFlags(cmd)
	flags.BoolVar(&e.sum, "sum", false, "add the windows up into one histogram")
	flags.StringSliceVar(&e.options.By, "by", nil, "break down by only these `dimensions`, and add up over the others; --by= keeps none")
	flags.StringArrayVar(&e.options.Add, "add", nil, "also print the total of this `value` and the others given with --add")
	flags.StringVar(&e.candidatesFile, "candidates", "", "`file` of strings to estimate, one a line, for a string metric")
	flags.Var(parsed(&e.options.Version, "hex", config.ParseFingerprint), "fingerprint", "count only this version of the metric")
	flags.BoolVar(&e.list, "list", false, "print only the values found in those windows, for a values_file or candidates_file: one a line, or a JSON array if lines could be misread")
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
		case len(windows) == 0:
			say("%s.", whyNoWindow(metric))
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
	if len(windows) == 1 && e.options.Candidates == nil && e.options.By == nil && e.options.Add == nil && e.options.Version == (config.Fingerprint{}) {
		return analyst.Histogram(ctx, windows[0])
	}
	return analyst.Estimate(ctx, windows, e.options)
}
