package deploy_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/producers"
)

// An app's test can report through the real pipeline, and check what the collector publishes.
func ExampleStartSandbox() {
	ctx := context.Background()
	// The small MinBatch lets a few devices be enough for a result.
	activity, err := config.Compile(config.Metric{Name: "activity", Values: []string{"walking", "running"}, Epsilon: 2, MinBatch: 3})
	check(err)
	sandbox, err := deploy.StartSandbox(ctx, deploy.SandboxOptions{Versions: []*config.Version{activity}})
	check(err)
	defer func() { check(sandbox.Stop()) }()
	edge, err := sandbox.Home.Device()
	check(err)
	dir, err := os.MkdirTemp("", "devices")
	check(err)
	defer os.RemoveAll(dir)

	// Start well before the window ends, so that all reports fall into it.
	window := activity.WindowAt(time.Now().Add(time.Minute))
	time.Sleep(time.Until(activity.Start(window)))

	for number := range 3 {
		device, err := producers.Open(producers.Options{
			Dir:     filepath.Join(dir, strconv.Itoa(number)),
			Edge:    producers.Edge{URL: edge.URL, Token: edge.Token},
			Signer:  sandbox.SignerKey.String(),
			Consent: producers.On,
		})
		check(err)
		_, err = device.Report("activity", producers.Text("walking")) // Your app's own code goes here.
		check(err)
		check(device.Flush(ctx))
		check(device.Close())
	}

	result, err := sandbox.Finish(ctx, activity, window)
	check(err)
	fmt.Println(result.Metric, "has", result.Reports, "reports")
	// Output: activity has 3 reports
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
