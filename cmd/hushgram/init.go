package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/system"
)

func initCommand() *cobra.Command {
	var dir string
	var kem config.KEM
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Make a project: hushgram.yaml, keys and credentials",
		Long: `Make a project: a commented hushgram.yaml, and keys and credentials in a folder
for each party. It keeps a hushgram.yaml that is there, and never replaces a key.`,
		Example: `  hushgram init myproject
  hushgram init --kem xwing`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				dir = args[0]
			}
			if err := system.Init(dir, kem); err != nil {
				return err
			}
			there := ""
			if filepath.Clean(dir) != "." {
				there = ", in that folder"
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), initDone, dir, there)
			return err
		},
	}
	cmd.Flags().StringVarP(&dir, "dir", "C", ".", "the project's `folder`, in place of DIR")
	addKEM(cmd, &kem, "(default x25519)")
	return cmd
}

const initDone = `Made a project in %s

  hushgram.yaml  what to collect; edit it
  edge/          for whoever runs the edge and the relays
  shuffler/      for whoever runs the second shuffler of crowd metrics
  collector/     for whoever runs the core and the aggregators; back it up
  device/        for the app
  analyst/       for whoever reads the results

Next%s:

  hushgram serve
  hushgram send activity walking
  hushgram watch activity
`
