// Package names uses each Go name that the release's docs show, with what a program needs in
// order to use it. It is compiled, and never run.
package names

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/producers"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

// These are from sdk.md, crowds.md and ingress.md.
func options(gatewayKeys, manifest []byte) producers.Options {
	options := producers.Options{Dir: "telemetry", Signer: "ed25519:…", Manifest: manifest, Outbox: 4096, Linger: -time.Second}
	options.Edge = producers.Edge{URL: "ohttp+https://relay.example.com/hushgram", GatewayKeys: gatewayKeys}
	options.Edge = producers.Edge{Token: "token", AllowPlaintext: true, CAFile: "ca.pem", TLS: &tls.Config{}}
	options.Edge.Carrier = &producers.Carrier{
		Publish:  func(context.Context, string, []byte) error { return nil },
		Manifest: func(context.Context) ([]byte, error) { return manifest, nil },
	}
	options.Consent = []producers.Consent{producers.Off, producers.Local, producers.On}[0]
	options.Caps = producers.Caps{Report: 8.0, Delta: 1e-5, Daily: 16.5, Lifetime: 64.5}
	options.Observed = map[string]producers.Rule{"exported": producers.Any, "searches": producers.Sum, "theme": producers.Latest, "tabs": producers.Max}
	options.Longitudinal = []string{"activity"}
	options.Crowds = producers.Crowds{
		Metrics:        []string{"crashes"},
		PublicLabels:   []string{"country"},
		FirstShuffler:  "shuffler:…",
		SecondShuffler: "shuffler:…",
	}
	return options
}

// These are from sdk.md.
func device(ctx context.Context, device *producers.Device) error {
	for _, value := range []producers.Value{
		producers.Text("walking"), producers.Bool(true), producers.Number(12.5), producers.Flags("wifi", "gps"),
		producers.Bool(true).By("os", runtime.GOOS), producers.Value{}.By("os", runtime.GOOS), producers.Written("true;os=linux"),
	} {
		device.Observe("exported", value)
	}
	value := producers.Text("walking")
	receipt, err := device.Report("activity", value)
	err = device.Flush(ctx)
	record, err := receipt.Record()
	switch record.Outcome {
	case producers.Acknowledged, producers.Queued, producers.Held, producers.KeptLocally, producers.Refused, producers.Dropped:
	}
	for _, cause := range []error{
		producers.ErrNoManifest, producers.ErrClock,
		producers.ErrNoConsent, producers.ErrUnknownMetric, producers.ErrAlreadyReported, producers.ErrOverBudget, producers.ErrOverCap, producers.ErrNotAllowed,
		producers.ErrTooLate, producers.ErrOutboxFull, producers.ErrRejected, producers.ErrStorage,
	} {
		fmt.Println(errors.Is(record.Cause, cause))
	}
	status, err := device.Status()
	fmt.Print(status, status.Replaced > 0)
	var (
		_ producers.Receipt = receipt
		_ producers.Record  = record
		_ producers.Outcome = record.Outcome
		_ producers.Status  = status
	)
	return errors.Join(err, status.Problem, device.Check("activity", value), device.SetConsent(producers.On), device.Refresh(ctx), device.Close())
}

// metrics.md names config.Metric, and lists its fields.
var metric = config.Metric{
	Name: "activity", Description: "What the wearer did", Type: "enum", Mechanism: "auto", Default: "walking", Release: "final",
	Values: []string{"walking"}, Closed: true, Candidates: []string{"example.com"}, MaxBytes: 64, MaxFlags: 2,
	Buckets:    &config.Buckets{Scale: "exponential", Min: 0.5, Max: 99.5, Count: 10, Edges: []float64{1, 2}},
	Dimensions: []config.Dimension{{Name: "os", Values: []string{"linux"}}},
	Window:     24 * time.Hour, Late: 48 * time.Hour, MinBatch: 100, Shards: 16,
	Epsilon: 0.5, EpsilonInf: 1.5, Devices: 1000, HashRange: 2, Delta: 1e-6, MinCrowd: 5,
}

// sdk.md names deploy.StartSandbox for testing an app.
func sandbox(ctx context.Context) error {
	version, err := config.Compile(metric)
	sandbox, err := deploy.StartSandbox(ctx, deploy.SandboxOptions{Versions: []*config.Version{version}})
	options := producers.Options{Signer: sandbox.SignerKey.String()}
	options.Edge, err = sandbox.Home.Device()
	result, err := sandbox.Finish(ctx, version, version.WindowAt(time.Now()))
	fmt.Println(result.Reports)
	return errors.Join(err, sandbox.Stop())
}

// sdk.md names the package fleet, whose comment names these.
func simulatedFleet(version *config.Version) error {
	groups := []fleet.Group{{Value: config.Value{Text: "walking"}, Count: 100}}
	devices, err := fleet.New(version, groups)
	devices, err = fleet.NewLongitudinal(version, groups)
	_, _, _ = devices.Play, devices.Seal, devices.Offline
	return err
}

// analysts.md names the package streams, and results.md names histogram.Options.Version.
func analyst(ctx context.Context, version *config.Version) error {
	client, err := streams.Dial(streams.Options{URL: "nats://127.0.0.1:4223", Token: "token"})
	defer client.Close()
	subscription, err := client.Subscribe(ctx, "activity")
	defer subscription.Stop()
	var result *histogram.Histogram
	result, err = subscription.Next(ctx)
	windows, err := client.Windows(ctx, "activity", time.Time{}, time.Now())
	result, err = client.Estimate(ctx, windows, histogram.Options{Version: version.Fingerprint})
	for _, value := range result.Values {
		fmt.Println(result.Reports, result.Final, value.Value, value.Estimate, value.Unbiased, value.Low, value.High, value.Detected)
	}
	return err
}
