package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
)

func manifestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifest [FILE]",
		Short: "Write the signed manifest, to bundle in an app",
		Long: `Fetch the signed manifest from the edge, check it, and write it to FILE or to
standard output. An app that bundles it can report before it has reached the edge.
It needs only the project's device folder.`,
		Example: `  hushgram manifest app/manifest.bin`,
	}
	project := addProject(cmd, edgeClient)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && isTerminal(os.Stdout) {
			return errors.New("the manifest is binary; name a FILE for it, or read it with `hushgram metrics`")
		}
		home, err := project.home()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
		defer cancel()
		signed, manifest, err := fetchManifest(ctx, home)
		switch {
		case err != nil:
			return err
		case len(args) == 0:
			_, err = os.Stdout.Write(signed)
		default:
			err = os.WriteFile(args[0], signed, 0o644)
		}
		if err == nil {
			say("Wrote the manifest, which devices accept until %s.", manifest.Expires.Format(time.RFC3339))
		}
		return err
	}
	return cmd
}
