package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/textfile"
	"github.com/hushgram/hushgram/producers"
	"github.com/hushgram/hushgram/producers/transport"
)

// deviceState is where `send` keeps its ledger unless told otherwise.
const deviceState system.File = "device/state"

type send struct {
	metric, value string
	format        render.Format
	newDevice     bool
	timeout       time.Duration
	options       producers.Options

	via, manifestFile, pinFile, signInFile     string
	longitudinal, allowCrowd, allowPublicLabel bool
	publicDimensions                           []string
}

func sendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send METRIC VALUE",
		Short: "Report a value as a device does",
		Long: `Randomize a value, seal it and send it to the edge, as an app does with the SDK.
It obeys DO_NOT_TRACK, and needs only the project's device folder.

It fails unless the edge acknowledges. The report then waits for the next send,
unless the device has never had a manifest and so could not make one.

A device gives one report for each metric and window, and keeps count in its
state folder. To play many devices, pass --new-device.

VALUE is a word or any text, true or false, a number, or flags between commas.
A breakdown adds its dimensions after semicolons. A public one is sent without
noise, and so needs --allow-public-dimension.

A crowd metric gets the true value, encrypted, and so needs --allow-crowd.

With --via, a program of yours carries the sealed report, as over MQTT. It gets the
topic as its argument and the report as its input. It must publish and exit with 0
within --timeout, and within 15 s. Otherwise the next send gives it the same report,
which counts once. The manifest comes from a file that ` + "`hushgram manifest`" + ` writes.`,
		Example: `  hushgram send activity walking
  for i in $(seq 200); do hushgram send activity walking --new-device; done
  hushgram send flags verbose,force
  hushgram send startup_ms '412.5;os=linux;version=2'
  hushgram send crashes SIGSEGV --allow-crowd
  hushgram send temperature 21.5 --longitudinal --via ./publish --manifest manifest.bin`,
		Args: arguments,
	}
	s, project, flags := &send{timeout: 10 * time.Second}, addProject(cmd, only("edge-url", "tls-ca", "issuer-url")), cmd.Flags()
	addFormat(cmd, &s.format)
	flags.StringVar(&s.options.Dir, "state", "", "the device's state `folder` (default: "+string(deviceState)+" in the project)")
	flags.BoolVar(&s.newDevice, "new-device", false, "be a device that has never reported, and keep no state")
	flags.Var(durationFlag(&s.timeout), "timeout", "how long to wait for the edge (default 10s)")
	flags.Float64Var(&s.options.Caps.Report, "report-cap", producers.DefaultReportCap, "the most `ε` that the device spends on one report")
	flags.Float64Var(&s.options.Caps.Daily, "daily-cap", producers.DefaultDailyCap, "the most `ε` that it spends in any 24 hours")
	flags.Float64Var(&s.options.Caps.Lifetime, "lifetime-cap", producers.DefaultLifetimeCap, "the most `ε` that a metric's memoized answers ever reveal about an unchanging value")
	flags.Float64Var(&s.options.Caps.Delta, "delta-cap", producers.DefaultDeltaCap, "the greatest `δ` that it accepts of a crowd")
	flags.BoolVar(&s.allowCrowd, "allow-crowd", false, "allow METRIC to be a crowd, which has no local noise")
	flags.BoolVar(&s.allowPublicLabel, "allow-public-label", false, "also allow it to be a crowd whose value the edge can learn")
	flags.StringSliceVar(&s.publicDimensions, "allow-public-dimension", nil, "allow the dimension with this `name` to be sent without noise")
	flags.BoolVar(&s.longitudinal, "longitudinal", false, "refuse any version of METRIC that has no lifetime bound")
	flags.StringVar(&s.pinFile, "pin", "", "refuse what this `file`, written by \"hushgram pin\", does not cover")
	flags.StringVar(&s.signInFile, "signin-token", "", "the `file` of a sign-in token, to get a pass from the issuer if passes are on")
	flags.StringVar(&s.via, "via", "", "`program` that publishes each sealed report, in place of a connection to the edge")
	flags.StringVar(&s.manifestFile, "manifest", "", "the signed manifest's `file`, for --via")
	cmd.MarkFlagsRequiredTogether("via", "manifest")
	exclusive(cmd, "state", "new-device")
	cmd.ValidArgsFunction = project.completeMetric
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s.metric, s.value = args[0], args[1]
		home, err := project.home()
		if err != nil {
			return err
		}
		return s.run(cmd.Context(), home)
	}
	return cmd
}

// protectNegativeValue keeps the -5 of `send temperature -5` from being read as a flag.
func protectNegativeValue(root *cobra.Command, args []string) []string {
	at := slices.IndexFunc(args, func(arg string) bool {
		number, _, _ := strings.Cut(arg, ";")
		_, err := strconv.ParseFloat(number, 64)
		return err == nil && arg[0] == '-'
	})
	if cmd, _, err := root.Find(args); err != nil || cmd.Name() != "send" || at < 1 || slices.Contains(args, "--") || strings.HasSuffix(args[at-1], "-cap") {
		return args
	}
	return slices.Concat(args[:at], args[at+1:], []string{"--", args[at]})
}

func (s *send) run(ctx context.Context, home system.Home) (err error) {
	signer, err := home.SignerKey(system.DeviceSignerKey)
	if err != nil {
		return err
	}
	if s.options.Edge, err = s.edge(home); err != nil {
		return err
	}
	if s.pinFile != "" {
		s.options.Pin, err = textfile.ReadFile(s.pinFile, policy.MaxPinBytes)
		if err != nil {
			return err
		}
	}
	s.options.PublicDimensions = map[string]string{}
	for _, name := range s.publicDimensions {
		s.options.PublicDimensions[name] = "" // VALUE gives the group.
	}
	if s.signInFile != "" {
		s.options.Passes = producers.PassesFrom(home.IssuerURL(), func(context.Context) (string, error) { return textfile.ReadKeyText(s.signInFile) })
	}
	if s.longitudinal {
		s.options.Longitudinal = []string{s.metric}
	}
	if s.options.Crowds, err = s.crowds(home); err != nil {
		return err
	}
	switch {
	case s.newDevice:
		if s.options.Dir, err = os.MkdirTemp("", "hushgram-device-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(s.options.Dir)) }()
	case s.options.Dir == "":
		s.options.Dir = home.Path(deviceState)
	}
	// Whoever types the command consents, in CI too.
	s.options.Signer, s.options.Consent, s.options.AllowCI, s.options.Linger = signer.String(), producers.On, true, -1
	device, err := producers.Open(s.options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	if device.Consent() != producers.On {
		return errors.New("nothing was sent, because DO_NOT_TRACK is set or this device's user has opted out; unset it, or use another --state")
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	record, err := s.deliver(ctx, device)
	if err != nil {
		return err
	}
	// The report is stored, so a manifest that cannot be fetched again only costs the hint.
	if _, manifest, err := manifestFrom(ctx, s.options.Edge, signer); err == nil {
		s.pointOutSurprises(manifest)
	}
	return s.print(record)
}

// crowds allows the one metric, and pins the shufflers' keys from the device folder.
func (s *send) crowds(home system.Home) (allowed producers.Crowds, _ error) {
	if !s.allowCrowd && !s.allowPublicLabel {
		return allowed, nil
	}
	keys, err := home.Shufflers()
	allowed = producers.Crowds{Metrics: []string{s.metric}, FirstShuffler: keys.First.String(), SecondShuffler: keys.Second.String()}
	if s.allowPublicLabel {
		allowed.PublicLabels = allowed.Metrics
	}
	return allowed, cmp.Or(err, config.CheckName(s.metric))
}

func (s *send) deliver(ctx context.Context, device *producers.Device) (record producers.Record, _ error) {
	// With the edge away, a manifest from an earlier run still lets the report be queued.
	value, unreached := producers.Written(s.value), s.refresh(ctx, device)
	if err := device.Check(s.metric, value); errors.Is(err, producers.ErrNoManifest) && unreached != nil {
		if s.via != "" {
			return record, fmt.Errorf("nothing was sent: %w; write %s again with `hushgram manifest`", unreached, s.manifestFile)
		}
		return record, fmt.Errorf("nothing was sent: %w; check that `hushgram serve` runs, and --edge-url", unreached)
	} else if err != nil {
		return record, s.refused(err)
	}
	receipt, refusal := device.Report(s.metric, value)
	// What an earlier run left queued goes too, even if this value is refused.
	unsent := device.Flush(ctx)
	if refusal != nil {
		return record, s.refused(refusal)
	}
	record, err := receipt.Record()
	// The receipt follows only the first of a crowd's fragments.
	if unsent != nil && record.Outcome == producers.Acknowledged && len(s.options.Crowds.Metrics) > 0 {
		record.Outcome = producers.Queued
	}
	switch cause := cmp.Or(unsent, record.Cause); {
	case err != nil || record.Outcome == producers.Acknowledged:
		return record, err
	case record.Outcome != producers.Queued && record.Outcome != producers.Held:
		return record, fmt.Errorf("the report was %s: %w", record.Outcome, record.Cause)
	case s.newDevice:
		return record, fmt.Errorf("the edge has not acknowledged the report: %w", cause)
	default:
		return record, fmt.Errorf("the edge has not acknowledged the report: %w\nIt is %s in %s, and goes with the next `hushgram send`", cause, record.Outcome, s.options.Dir)
	}
}

// refresh fetches the manifest. If the value would be lost without one, as when `serve` is still
// starting, it tries until ctx ends.
func (s *send) refresh(ctx context.Context, device *producers.Device) error {
	const pause, quietTries = 100 * time.Millisecond, 10
	err := device.Refresh(ctx)
	if s.via != "" || errors.Is(err, transport.ErrUnauthorized) || errors.Is(err, config.ErrSignature) {
		return err
	}
	for tries := 1; err != nil && errors.Is(device.Check(s.metric, producers.Written(s.value)), producers.ErrNoManifest); tries++ {
		if tries == quietTries {
			say("Waiting up to %s for the edge: %v", s.timeout, err)
		}
		time.Sleep(pause)
		latest := device.Refresh(ctx)
		// The earlier error names the cause, where this one may only say that time is up.
		if latest != nil && ctx.Err() != nil {
			break
		}
		err = latest
	}
	return err
}
