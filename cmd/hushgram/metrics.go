package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/system"
)

func metricsCommand() *cobra.Command {
	return listCommand(printVersions, &cobra.Command{
		Use:   "metrics",
		Short: "List the published versions of each metric",
		Long: `List the published versions of each metric. Devices use the "current" one, or an
"offered" one if their caps refuse it. A "retired" one still counts reports from
devices that hold an older manifest, for windows that start by LISTED_UNTIL. An
edited crowd metric is "next" until all devices can switch to it together.`,
		Example: `  hushgram metrics
  hushgram metrics --format json`,
	})
}

// listCommand prints a part of the current manifest.
func listCommand(list func(render.Format, *config.Manifest) error, cmd *cobra.Command) *cobra.Command {
	var format render.Format
	project := addProject(cmd, only("core-url", "edge-url", "tls-ca"))
	addFormat(cmd, &format)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		manifest, err := project.manifest(cmd.Context())
		if err != nil {
			return err
		}
		return list(format, manifest)
	}
	return cmd
}

func printVersions(format render.Format, manifest *config.Manifest) error {
	type record struct {
		Metric      string             `json:"metric"`
		Fingerprint config.Fingerprint `json:"fingerprint"`
		State       string             `json:"state"`
		Type        string             `json:"type"`
		Values      int                `json:"values"`
		Mechanism   string             `json:"mechanism"`
		Epsilon     float64            `json:"epsilon"`
		Window      string             `json:"window"`
		Until       string             `json:"listed_until"`
	}
	var records []record
	now := time.Now()
	for _, v := range slices.Backward(manifest.Versions) {
		state := "offered"
		switch {
		case !v.Offered:
			state = "retired"
		case v.Fingerprint == manifest.OfferedAt(v.Name, now)[0].Fingerprint:
			state = "current"
		case v.Fingerprint == manifest.Offered(v.Name)[0].Fingerprint:
			state = "next"
		}
		window := cmp.Or(v.Calendar, strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(v.Window.String()))
		records = append(records, record{v.Name, v.Fingerprint, state, v.Type, len(v.Labels()), v.MechanismName(), v.Epsilon(), window, v.Until.Format(time.RFC3339)})
	}
	slices.SortStableFunc(records, func(a, b record) int { return strings.Compare(a.Metric, b.Metric) })
	return render.Records(os.Stdout, format, records...)
}

func publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "publish",
		Short: "Publish the metrics of hushgram.yaml to a running system",
		Long: `Sign and publish the metrics of hushgram.yaml. An edited metric gets a new version,
and the older ones stay offered until they are retired. A metric that the file no
longer declares is retired. No report is lost. It refuses a metric or an edit that
devices would refuse under the app's caps, which ` + "`caps:`" + ` in hushgram.yaml repeats.
It needs the collector folder.`,
		Example: `  hushgram publish`,
	}
	var format render.Format
	project := addProject(cmd, coreClient)
	addFormat(cmd, &format)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := project.declared()
		if err != nil {
			return err
		}
		return project.asCollector(func(c collector) error {
			before, err := c.manifest(cmd.Context())
			if err != nil && !errors.Is(err, bus.ErrNoManifest) {
				return err
			}
			if err := file.checkBeforePublishing(cmd.Context(), c.authority, before); err != nil {
				return fmt.Errorf("nothing was published, because %w", err)
			}
			after, err := c.authority.Publish(cmd.Context(), file.versions)
			if err != nil {
				return err
			}
			if before != nil && before.Serial == after.Serial {
				say("Nothing has changed.")
			} else {
				say("Published. Devices fetch the manifest about once a day.")
			}
			for _, notice := range system.DelayedEdits(after, time.Now()) {
				say("%s", notice)
			}
			return printVersions(format, after)
		})
	}
	return cmd
}

func retireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire FINGERPRINT",
		Short: "Stop offering a version of a metric",
		Long: `Stop offering a version, named by the start of the fingerprint that "hushgram
metrics" shows. Reports from devices that hold an older manifest still count.
To retire a whole metric, remove it from hushgram.yaml and publish. It needs the
collector folder.`,
		Example: `  hushgram retire 3fa91c`,
	}
	var format render.Format
	project := addProject(cmd, coreClient)
	addFormat(cmd, &format)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return project.asCollector(func(c collector) error {
			manifest, err := c.manifest(cmd.Context())
			if err != nil {
				return err
			}
			retired, err := findVersion(manifest, args[0])
			if err != nil {
				return err
			}
			manifest, err = c.authority.Retire(cmd.Context(), retired.Fingerprint)
			if err != nil {
				return err
			}
			say("Retired version %s of %s. If hushgram.yaml still declares it, publishing offers it again.", retired.Fingerprint, retired.Name)
			return printVersions(format, manifest)
		})
	}
	return cmd
}

func findVersion(manifest *config.Manifest, prefix string) (*config.Version, error) {
	const fewestDigits = 4
	var found []*config.Version
	for _, listed := range manifest.Versions {
		if len(prefix) >= fewestDigits && strings.HasPrefix(listed.Fingerprint.String(), strings.ToLower(prefix)) {
			found = append(found, listed.Version)
		}
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("%.70q names %d versions; give at least %d digits of a fingerprint that `hushgram metrics` shows", prefix, len(found), fewestDigits)
	}
	return found[0], nil
}
