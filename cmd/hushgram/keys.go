package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/system"
)

func keysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "List or rotate the keys that reports are sealed to",
		Example: `  hushgram keys list
  hushgram keys rotate`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, sub := range []*cobra.Command{listKeysCommand(), rotateKeysCommand(), shufflerKeyCommand()} {
		sub.Args = arguments
		cmd.AddCommand(sub)
	}
	return cmd
}

func listKeysCommand() *cobra.Command {
	return listCommand(printKeys, &cobra.Command{
		Use:   "list",
		Short: "List the keys in the manifest",
		Long: `List the keys in the manifest. Devices seal to the "offered" one. A "staged" one
waits until every aggregator holds it. A "retired" one still opens reports for
windows that start by LISTED_UNTIL, and is destroyed when the last is final.`,
		Example: `  hushgram keys list`,
	})
}

func printKeys(format render.Format, manifest *config.Manifest) error {
	type record struct {
		ID    uint8  `json:"id"`
		KEM   string `json:"kem"`
		State string `json:"state"`
		Until string `json:"listed_until,omitempty"`
	}
	var records []record
	for _, key := range manifest.Keys {
		r := record{key.ID, key.KEM.String(), "retired", key.Until.Format(time.RFC3339)}
		if key.Offered {
			r.State = "offered"
		} else if key.Until.IsZero() {
			r.State, r.Until = "staged", ""
		}
		records = append(records, r)
	}
	return render.Records(os.Stdout, format, records...)
}

func rotateKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Make a new key, and offer it once every aggregator holds it",
		Long: `Make a new key in collector/keys, and wait until it is offered to devices. That
happens once every aggregator holds it, so copy the new file to any that has its
own folder. No report is lost. A crowd metric keeps the former key until all devices
can switch together. It needs the collector folder.`,
		Example: `  hushgram keys rotate
  hushgram keys rotate --kem xwing --no-wait`,
	}
	var format render.Format
	var kem config.KEM
	project := addProject(cmd, coreClient)
	addFormat(cmd, &format)
	addKEM(cmd, &kem, "(default: that of the offered key)")
	noWait := cmd.Flags().Bool("no-wait", false, "exit once the key is staged")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return project.asCollector(func(c collector) error {
			manifest, err := c.manifest(cmd.Context())
			if err != nil {
				return err
			}
			offered, _ := manifest.SealingKey(time.Now())
			key, err := c.authority.StageKey(cmd.Context(), cmp.Or(kem, offered.KEM))
			if err != nil {
				return err
			}
			say("Staged key %d. It is offered once every aggregator has it in collector/keys. No back-up holds it yet, so take one.", key.ID)
			manifest, err = awaitOffer(cmd.Context(), c, key.ID, *noWait)
			if err != nil {
				return err
			}
			return printKeys(format, manifest)
		})
	}
	return cmd
}

func awaitOffer(ctx context.Context, c collector, id uint8, noWait bool) (*config.Manifest, error) {
	work := startProgress("Waiting for the aggregators", unknownTotal)
	defer work.end()
	for {
		manifest, err := c.manifest(ctx)
		if err != nil {
			return nil, err
		}
		if key, listed := manifest.Key(id); noWait || !listed || !key.Until.IsZero() {
			return manifest, nil
		}
		if !bus.Sleep(ctx, 200*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

func shufflerKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shuffler",
		Short: "Make the second shuffler's key, and print the public key that apps pin",
		Long: `Make the second shuffler's key, and print the public key that apps pin. Its operator
runs this once, so that nobody has seen both shufflers' keys. It needs the project's
shuffler folder, without the shuffler.key that "hushgram init" made.`,
		Example: `  hushgram keys shuffler > second-shuffler.pub`,
	}
	project := addProjectFile(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		key, err := system.Home{Dir: project.folder()}.InitShuffler()
		if err != nil {
			return err
		}
		say("Made the key. Give this public key to the app, and put it in place of the project's %s.", system.DeviceSecondShuffler)
		_, err = fmt.Println(key)
		return err
	}
	return cmd
}
