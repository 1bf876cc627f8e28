package main

import (
	"encoding/json"
	"os"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/policy"
)

func pinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pin [FILE]",
		Short: "Write the list of metrics that an app allows, to bundle in it",
		Long: `Write the name, type and ε of each metric in hushgram.yaml to FILE or to standard
output. An app that bundles this pin as Options.Pin refuses any other metric, another
type, a larger ε, a new public dimension, and fresh noise in place of memoized answers.
A metric's values can still be edited. It needs no running system.`,
		Example: `  hushgram pin app/pin.json`,
	}
	project := addProject(cmd, only())
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		file, err := project.declared()
		if err != nil {
			return err
		}
		pin, err := json.MarshalIndent(policy.NewPin(file.versions), "", "  ")
		if err != nil {
			return err
		}
		pin = append(pin, '\n')
		if len(args) == 0 {
			_, err = os.Stdout.Write(pin)
			return err
		}
		return os.WriteFile(args[0], pin, 0o644)
	}
	return cmd
}
