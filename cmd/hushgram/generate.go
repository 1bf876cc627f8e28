package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/generate"
)

func generateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "generate LANGUAGE [FILE]",
		Short: "Write the metrics and their pin as Go, TypeScript or Python",
		Long: `Write typed names and values for the metrics in hushgram.yaml, and their pin, to
FILE or to standard output. An app that uses them fails to build if it misspells a
metric or a value. LANGUAGE is go, typescript or python. It needs no running system.`,
		Example: `  hushgram generate go ../app/metrics/metrics.go
  hushgram generate typescript ../web/src/metrics.ts
  hushgram generate python ../tool/metrics.py`,
		ValidArgs: generate.Languages,
	}
	project := addProject(cmd, only())
	goPackage := cmd.Flags().String("package", "metrics", "the Go package's `name`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		file, err := project.declared()
		if err != nil {
			return err
		}
		source, err := generate.Source(args[0], *goPackage, file.versions)
		if err != nil {
			return err
		}
		if len(args) == 1 {
			_, err = os.Stdout.Write(source)
			return err
		}
		return os.WriteFile(args[1], source, 0o644)
	}
	return cmd
}
