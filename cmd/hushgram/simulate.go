package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/interrupt"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/streams/histogram"
)

const defaultEpsilon = 2

type simulate struct {
	format                      render.Format
	metric, column, countColumn string
	file                        table.Options
	project                     *project
	devices                     int64
	options                     simulation.Options
}

func simulateCommand() *cobra.Command {
	s := new(simulate)
	cmd := &cobra.Command{
		Use:   "simulate FILE",
		Short: "Play a CSV file as a fleet, and show estimates beside the truth",
		Long: `Play a CSV file as a fleet through the real pipeline, in a temporary folder, and
show the estimates beside the truth. The file has a header row. The distinct
values of one column are the dictionary, and each row is one device unless
--count-column says how many. There is no catch-all. It needs no project.

FILE is an .xlsx workbook, a .jsonl file, or a table with commas, semicolons, tabs
or bars between cells. The last two may end in .gz. A title, blank rows, a repeated
header and a last row of totals are skipped. Column names may have any case.

With --metric it plays that metric of hushgram.yaml, of any type, and flags
override the file. Each cell is then written as for ` + "`send`" + `, such as 12.5,
"a,b" or true;os=linux. An empty cell says that nothing happened. A string metric
without candidates gets the file's values.

With --mechanism crowd there is no dictionary, and only the values found are listed.

The limits are a million distinct values of 1,024 bytes, and 100 million devices,
or 10 billion with --offline, or 20 million with --epsilon-inf. There may be 8,000
steps, a million trials, 64 relays and 64 aggregators. Without --offline, the steps
of all trials count together.`,
		Example: `  hushgram simulate users.csv --column browser --epsilon 2
  hushgram simulate drives.csv --column power_on_days --metric drive_age
  hushgram simulate words.csv --count-column count --devices 100000 --epsilon 4
  hushgram simulate hours.csv --count-column count --offline --trials 100 --format json
  hushgram simulate hours.csv --count-column count --epsilon-inf 2 --epsilon 1 --steps 30
  hushgram simulate words.csv --count-column count --mechanism crowd --epsilon 2.25 --delta 1e-6`,
		RunE: func(cmd *cobra.Command, args []string) error { return s.run(cmd.Context(), args[0]) },
	}
	flags := cmd.Flags()
	s.project = addProjectFile(cmd)
	flags.StringVar(&s.metric, "metric", "", "`name` of the project's metric to play (default: the file's values are the dictionary)")
	addFormat(cmd, &s.format)
	addPrivacy(cmd, &s.options.Metric, "what one report can reveal (default 2, or half of --epsilon-inf)")
	flags.StringVar(&s.column, "column", "", "`name` of the column of values (default: the first)")
	flags.StringVar(&s.countColumn, "count-column", "", "`name` of the column that counts devices (default: one device a row)")
	flags.BoolVar(&s.file.NoHeader, "no-header", false, "the first row holds data, and the columns are named 1, 2 and so on")
	flags.StringVar(&s.file.Encoding, "encoding", "", "`name` of the file's encoding, such as windows-1252 (default: UTF-8)")
	flags.StringVar(&s.file.Sheet, "sheet", "", "`name` of the sheet, in a workbook that has several")
	flags.Var(countFlag(&s.devices), "devices", "draw N devices at random, with the file's shares (default: the file as it is)")
	flags.Var(countFlag(&s.options.Metric.MinBatch), "min-batch", "the fewest reports that are published (default 100)")
	flags.BoolVar(&s.options.Offline, "offline", false, "run the same randomizers and estimators without sealing or transport")
	flags.Var(countFlag(&s.options.Trials), "trials", "repeat with N fleets, one histogram each")
	flags.Var(countFlag(&s.options.Steps), "steps", "let each fleet report N times, with the values permuted among its devices")
	flags.StringVar(&s.options.Redis, "redis", "", "`URL` of a Redis for the sketches (default: the embedded store)")
	flags.Var(countFlag(&s.options.Relays), "relays", "number of relays (default 1)")
	flags.Var(countFlag(&s.options.Aggregators), "aggregators", "number of aggregators (default 1)")
	return cmd
}

func (s *simulate) run(ctx context.Context, path string) error {
	if err := s.chooseMetric(path); err != nil {
		return err
	}
	var work *progress
	s.options.Progress = func(reports int64) { work.done.Store(reports) }
	prepared, err := s.prepare(path)
	if err != nil {
		return err
	}
	work = startProgress("Reports", prepared.Reports())
	out, last := render.NewWriter(os.Stdout, s.format), new(histogram.Histogram)
	interrupt.AllowShutdown()
	err = prepared.Run(ctx, func(h *histogram.Histogram) error {
		last = h
		return work.withoutBar(func() error { return out.Write(h) })
	})
	work.end()
	if err == nil && last.TooSmall {
		say("Nothing is published for fewer than %d devices, and this fleet has %d. To see the estimates anyway, pass --min-batch 1, or draw a larger fleet with --devices 10000.",
			last.MinBatch, *last.Sent)
		if s.countColumn == "" {
			say("Each row was taken as one device. If a column counts the devices, name it with --count-column.")
		}
	}
	if err == nil && s.options.Metric.Mechanism == config.MechanismCrowd && len(last.Values) == 0 {
		say("No value had enough reports to be found. `hushgram plan --mechanism crowd --epsilon %s` says how many it takes.", threeDigits(last.Epsilon))
	}
	return err
}

// chooseMetric takes the project's metric under the flags, or makes one from the flags alone.
func (s *simulate) chooseMetric(path string) error {
	metric := &s.options.Metric
	if s.metric == "" {
		metric.Epsilon = cmp.Or(metric.Epsilon, metric.EpsilonInf/2, defaultEpsilon)
		if name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)); config.CheckName(name) == nil {
			metric.Name = name
		}
		return checkCrowdFlags(metric)
	}
	file, err := s.project.declared()
	if err != nil {
		return err
	}
	declared, err := s.project.findMetric(file.metrics, s.metric)
	s.options.Metric, s.options.Declared = withFlags(declared, *metric), true
	return err
}

func (s *simulate) prepare(path string) (*simulation.Simulation, error) {
	reading := startProgress("Reading the file", unknownTotal)
	defer reading.end()
	counts, err := s.file.ReadCounts(path, s.column, s.countColumn)
	if errors.Is(err, table.ErrEncoding) {
		return nil, fmt.Errorf("%w, or name its encoding, as with --encoding windows-1252", err)
	}
	if err == nil && s.devices > 0 {
		counts, err = simulation.Sample(counts, s.devices)
	}
	if err != nil {
		return nil, err
	}
	s.options.Log = newLog(zerolog.WarnLevel)
	prepared, err := simulation.New(counts, s.options)
	if errors.Is(err, simulation.ErrTooManyDevices) {
		return nil, fmt.Errorf("%s: %w; draw a smaller fleet with the same shares, as with --devices 100000", path, err)
	}
	if err != nil && s.options.Declared {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return prepared, nameFlagInError(err)
}
