// Command hushgram-query releases differentially private answers from telemetry
// tables. It holds flags and output; the work is in internal/query.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/interrupt"
	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/render"
)

// version is set with -ldflags "-X main.version=v1.2.3".
var version string

const exitOverBudget = 3

func main() {
	ctx := interrupt.Context("hushgram-query")
	err := newRoot().ExecuteContext(ctx)
	if err == nil {
		return
	}
	err = interrupt.Explain(ctx, err)
	render.Error(os.Stderr, "hushgram-query", err)
	if errors.Is(err, query.ErrOverBudget) {
		os.Exit(exitOverBudget)
	}
	os.Exit(1)
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "unknown")
	}
	return cmp.Or(version, "unknown")
}

// app holds the settings that all commands share.
type app struct {
	dataset, memory string
	out             printer
}

func newRoot() *cobra.Command {
	a, format := new(app), ""
	root := &cobra.Command{
		Use:   "hushgram-query",
		Short: "Release private answers from telemetry tables",
		Long: `Release differentially private answers from CSV, Parquet and DuckDB files.

The data's owner describes it in dataset.yaml:

  name: fleet
  budget: {epsilon: 10, delta: 1e-6}
  tables:
    battery:
      file: battery.csv
      device: device_id           # whose privacy is protected
      types: {minutes: number}    # CSV columns are otherwise text

Each query is a file too, such as by-country.yaml:

  from: battery
  epsilon: 1
  group_by: [country]
  max_groups: 1                   # groups that one device may count in
  columns:
    - {name: devices, count: devices}
    - {name: minutes, mean: minutes, min: 0, max: 600}

"hushgram-query release --help" lists every field of a query, and "hushgram-query describe --help"
every field of a data set.`,
		Example: `  hushgram-query demo
  hushgram-query release by-country.yaml
  hushgram-query budget`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			for name, value := range map[string]*string{"dataset": &a.dataset, "memory": &a.memory, "format": &format} {
				if !cmd.Flags().Changed(name) {
					*value = cmp.Or(os.Getenv("HUSHGRAM_"+strings.ToUpper(name)), *value)
				}
			}
			a.out = printer{results: cmd.OutOrStdout(), progress: cmd.ErrOrStderr()}
			a.out.format, err = render.ParseFormat(format)
			return err
		},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringVarP(&a.dataset, "dataset", "d", "dataset.yaml", "the data set `file` [HUSHGRAM_DATASET]")
	flags.StringVar(&format, "format", "table", "table, json or csv [HUSHGRAM_FORMAT]")
	flags.StringVar(&a.memory, "memory", query.DefaultMemory, "`size` above which DuckDB spills to disk [HUSHGRAM_MEMORY]")
	cobra.CheckErr(errors.Join(
		root.MarkPersistentFlagFilename("dataset", "yaml", "yml"),
		root.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{"table", "json", "csv"}, cobra.ShellCompDirectiveNoFileComp)),
	))
	root.AddCommand(a.demoCommand(), a.describeCommand(), a.releaseCommand(), a.budgetCommand(), a.checkCommand(), a.evaluateCommand())
	return root
}

func (a *app) requireDataset() error {
	if _, err := os.Stat(a.dataset); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no data set file %s; name one with --dataset, write one as --help shows, or try hushgram-query demo", a.dataset)
	}
	return nil
}

func (a *app) withDataset(ctx context.Context, use func(*query.Dataset) error) error {
	if err := a.requireDataset(); err != nil {
		return err
	}
	dataset, err := query.Open(ctx, a.dataset, a.memory)
	if err != nil {
		return err
	}
	// Closing the data set removes the private rows in its temporary folder.
	interrupt.AllowShutdown()
	return errors.Join(use(dataset), dataset.Close())
}

// withQueries checks every query before any is used, so that a fault in the
// last one costs nothing. A folder stands for the YAML files in it.
func (a *app) withQueries(ctx context.Context, paths []string, use func(*query.Dataset, []*query.Query) error) error {
	return a.withDataset(ctx, func(dataset *query.Dataset) error {
		var queries []*query.Query
		var faults []error
		for _, path := range a.queryFiles(paths) {
			q, err := dataset.Prepare(ctx, path)
			queries, faults = append(queries, q), append(faults, err)
		}
		if len(queries) == 0 {
			return errors.New("no query was given; name a YAML file, or a folder of them")
		}
		if err := errors.Join(faults...); err != nil {
			return err
		}
		a.warnOfAssumedPublic(dataset)
		return use(dataset, queries)
	})
}

func (a *app) queryFiles(paths []string) (files []string) {
	dataset, _ := os.Stat(a.dataset)
	for _, path := range paths {
		entries, err := os.ReadDir(path)
		if err != nil {
			files = append(files, path)
		}
		for _, entry := range entries {
			file, extension := filepath.Join(path, entry.Name()), strings.ToLower(filepath.Ext(entry.Name()))
			info, _ := os.Stat(file)
			if (extension == ".yaml" || extension == ".yml") && !strings.HasPrefix(entry.Name(), ".") && !os.SameFile(info, dataset) {
				files = append(files, file)
			}
		}
	}
	return files
}

func completeYAML(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
}
