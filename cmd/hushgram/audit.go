package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/audit"
	"github.com/hushgram/hushgram/internal/render"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Say what the project collects, and what that can reveal",
		Long: `Print one page for a privacy review of hushgram.yaml: each metric's purpose, owner
and expiry, what its reports can reveal over time, and who learns what. It takes the
edge and the collector to run apart if edge_url and core_url are set, or gateway_only.

The figures bound what someone learns who can link a device's reports:

  report_epsilon      from one window by itself
  daily_epsilon       a day's sum of that, which counts toward the device's daily
                      cap; it is a bound only for fresh noise
  unchanging_epsilon  about a value that never changes: for ever if the metric
                      memoizes, and otherwise in a year
  year_epsilon        in a year, however the value changes

With --check it fails if a metric has expired or passes a limit under "audit:":

  max_epsilon, max_unchanging_epsilon  for each metric
  max_daily_epsilon, max_year_epsilon  for all metrics together
  require                              which of purpose, owner and expires each needs`,
		Example: `  hushgram audit
  hushgram audit --format markdown > PRIVACY.md
  hushgram audit --check`,
	}
	var format render.Format
	var check bool
	project := addProject(cmd, only())
	cmd.Flags().Var(parsed(&format, "format", parseAuditFormat), "format", "table, json, markdown or csv")
	offer(cmd, "format", string(render.Table), string(render.JSON), string(render.Markdown), string(render.CSV))
	cmd.Flags().BoolVar(&check, "check", false, "fail if a metric has expired or a limit is passed")
	cmd.RunE = func(*cobra.Command, []string) error {
		file, err := project.declared()
		if err != nil {
			return err
		}
		_, content, err := project.open()
		if err != nil {
			return err
		}
		settings := file.home.Settings
		report := audit.New(file.versions, audit.Deployment{
			Apart:  settings.GatewayOnly || settings.EdgeURL != "" && settings.CoreURL != "",
			Passes: file.home.WantsPasses(),
			Caps:   audit.Caps(file.appCaps()),
		}, time.Now())
		if err := render.Audit(os.Stdout, format, report); err != nil {
			return err
		}
		if faults := report.Check(content.Audit); check && len(faults) > 0 {
			return fmt.Errorf("the audit failed; change the metrics, or the limits under `audit:` in %s\n%s", project.path(), strings.Join(faults, "\n"))
		}
		return nil
	}
	return cmd
}

func parseAuditFormat(name string) (render.Format, error) {
	if strings.EqualFold(name, string(render.Markdown)) || strings.EqualFold(name, "md") {
		return render.Markdown, nil
	}
	format, err := render.ParseFormat(name)
	if err != nil {
		return "", errors.New("use table, json, markdown or csv")
	}
	return format, nil
}
