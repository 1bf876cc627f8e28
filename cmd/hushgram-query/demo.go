package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/query/example"
	"github.com/hushgram/hushgram/internal/render"
)

func (a *app) demoCommand() *cobra.Command {
	var devices int
	var hardware string
	cmd := &cobra.Command{
		Use:   "demo [FOLDER]",
		Short: "Write an example data set, and release its queries",
		Long: `Generate a synthetic fleet in a new folder (default: query-demo), and release twelve queries on it.
The folder keeps the data set file and the queries, to read and to change.`,
		Example: `  hushgram-query demo
  hushgram-query demo fleet --devices 1000000
  hushgram-query demo bsd --hardware ~/bsd-hardware`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if a.out.format == render.CSV {
				return errOneCSV
			}
			folder, files := append(args, "query-demo")[0], example.Files{}
			if hardware != "" {
				files, err = example.Hardware(folder, hardware)
			} else {
				a.out.logf("Generating %d synthetic devices in %s", devices, folder)
				files, err = example.Synthetic(cmd.Context(), folder, devices, a.memory)
			}
			if err != nil {
				return err
			}
			a.dataset = files.Dataset
			err = a.withQueries(cmd.Context(), files.Queries, func(dataset *query.Dataset, queries []*query.Query) error {
				return a.release(cmd.Context(), dataset, queries, true)
			})
			if err != nil {
				return err
			}
			a.out.logf("Next, in %s:", folder)
			a.out.logf("  hushgram-query release %s", filepath.Join("queries", filepath.Base(files.Queries[0])))
			a.out.logf("  hushgram-query budget")
			a.out.logf("  hushgram-query evaluate queries --plots plots")
			return nil
		},
	}
	cmd.Flags().IntVar(&devices, "devices", 100_000, "size of the synthetic fleet")
	cmd.Flags().StringVar(&hardware, "hardware", "", "release five queries on the real probes.csv, components.csv and drives.csv in this `folder`")
	cmd.MarkFlagsMutuallyExclusive("devices", "hardware")
	return cmd
}
