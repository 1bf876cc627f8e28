package producers_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/producers"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// collector stands in for a real collector and edge. An app gets these options from whoever runs
// them, and usually sets Edge.URL and Edge.Token instead of a Carrier.
func collector(metric config.Metric) (options producers.Options, stop func()) {
	version, err := config.Compile(metric)
	check(err)
	signer, err := keystore.GenerateSigner()
	check(err)
	key, err := keystore.GenerateKey(1, config.X25519)
	check(err)
	manifest, err := signer.Sign(config.NewManifest(time.Now(), []*config.Version{version}, key.Public()))
	check(err)
	options.Signer = signer.Public().String()
	options.Edge.Carrier = &producers.Carrier{
		Manifest: func(context.Context) ([]byte, error) { return manifest, nil },
		Publish:  func(context.Context, string, []byte) error { return nil },
	}
	options.Dir, err = os.MkdirTemp("", "telemetry")
	check(err)
	return options, func() { check(os.RemoveAll(options.Dir)) }
}

func Example() {
	options, stop := collector(config.Metric{Name: "activity", Values: []string{"walking", "running"}, Epsilon: 2})
	defer stop()

	device, err := producers.Open(options)
	check(err)
	defer device.Close()
	check(device.SetConsent(producers.On)) // Do this once the user has agreed.

	receipt, err := device.Report("activity", producers.Text("walking"))
	check(err)
	check(device.Flush(context.Background()))

	record, err := receipt.Record()
	check(err)
	fmt.Println(record.Outcome, "at ε =", record.Epsilon)
	// Output: acknowledged at ε = 2
}

func ExampleDevice_Observe() {
	options, stop := collector(config.Metric{Name: "exported", Type: config.TypeBoolean, Epsilon: 2})
	defer stop()

	options.Consent = producers.On
	options.Observed = map[string]producers.Rule{"exported": producers.Any}
	device, err := producers.Open(options)
	check(err)
	defer device.Close()

	device.Observe("exported", producers.Bool(true))

	// The value waits until its window is over.
	status, err := device.Status()
	check(err)
	fmt.Println(status.Records[0].Metric, "=", status.Records[0].Value, "is", status.Records[0].Outcome)
	// Output: exported = true is held
}
