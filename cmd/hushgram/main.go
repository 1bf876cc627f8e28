// Command hushgram runs, feeds and reads a private telemetry pipeline. It holds flags and output;
// the work is in internal, producers and streams. Begin with newRoot, which lists the commands.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/interrupt"
	"github.com/hushgram/hushgram/internal/render"
)

// version is set with -ldflags "-X main.version=v1.2.3".
var version string

func main() {
	ctx := interrupt.Context("hushgram")
	// A reader that stops early, such as head, must not keep temporary folders from being removed.
	signal.Ignore(syscall.SIGPIPE)
	root := newRoot()
	root.SetArgs(protectNegativeValue(root, os.Args[1:]))
	err := root.ExecuteContext(ctx)
	if err == nil {
		return
	}
	if errors.Is(err, syscall.EPIPE) {
		os.Exit(1)
	}
	render.Error(os.Stderr, "hushgram", interrupt.Explain(ctx, err))
	os.Exit(1)
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "unknown")
	}
	return cmp.Or(version, "unknown")
}

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "hushgram",
		Short: "Learn what a fleet does, without anyone learning what one device did",
		Long: `Hushgram tells a team what its fleet of devices does, as live histograms with
error bars, without anyone learning what one device did.

Settings come from flags, then variables, then hushgram.yaml. Each flag has a
variable: --edge-url is HUSHGRAM_EDGE_URL. An empty variable counts as unset.`,
		Example: `  hushgram demo
  hushgram plan --devices 50000 --values 20 --epsilon 2
  hushgram init myproject && cd myproject && hushgram serve`,
		Version:           buildVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return applyVariables(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Try it:", []*cobra.Command{demoCommand(), simulateCommand(), planCommand(), auditCommand()}},
		{"Run it:", append([]*cobra.Command{initCommand(), serveCommand()}, partCommands()...)},
		{"Report and read:", []*cobra.Command{sendCommand(), watchCommand(), exportCommand(), compareCommand(), usageCommand()}},
		{"Change a running system:", []*cobra.Command{metricsCommand(), publishCommand(), retireCommand(), closeCommand(), manifestCommand(), pinCommand(), generateCommand(), keysCommand(), backupCommand(), restoreCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			if cmd.Args == nil {
				cmd.Args = arguments
			}
			root.AddCommand(cmd)
		}
	}
	return root
}

// arguments checks a command's arguments against its usage line. One in brackets may be left out.
func arguments(cmd *cobra.Command, args []string) error {
	most := len(strings.Fields(cmd.Use)) - 1
	least := most - strings.Count(cmd.Use, "[")
	switch {
	case len(args) < least:
		return fmt.Errorf("%s is missing; the usage is `%s`", strings.Fields(cmd.Use)[len(args)+1], cmd.UseLine())
	case len(args) > most:
		return fmt.Errorf("%.70q is one argument too many; the usage is `%s`", args[most], cmd.UseLine())
	}
	return nil
}

// offer completes a flag with fixed choices.
func offer(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}
