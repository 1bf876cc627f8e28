package streams_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
	"github.com/hushgram/hushgram/streams"
)

func ExampleClient_Subscribe() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	sandbox := pipelineWithReports(ctx)
	defer func() { _ = sandbox.Stop() }()

	// For a real system, give the core's URL and the analyst's token.
	client, err := streams.Dial(must(sandbox.AnalystOptions()))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	subscription, err := client.Subscribe(ctx, "activity")
	if err != nil {
		log.Panic(err)
	}
	// Call Next in a loop to follow the updates.
	histogram, err := subscription.Next(ctx)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(histogram.Reports, "reports")
	for _, value := range histogram.Values {
		fmt.Println(value.Value) // with value.Estimate, value.Low and value.High
	}
	// Output:
	// 100 reports
	// walking
	// running
}

// pipelineWithReports stands in for a running system. Live updates hold back 100 of its 200 reports.
func pipelineWithReports(ctx context.Context) *deploy.Sandbox {
	metric := must(config.Compile(config.Metric{Name: "activity", Values: []string{"walking", "running"}, Epsilon: 2}))
	sandbox := must(deploy.StartSandbox(ctx, deploy.SandboxOptions{Versions: []*config.Version{metric}}))
	edge := must(transport.Dial(ctx, must(sandbox.Home.Device())))
	defer edge.Close()
	devices := must(fleet.New(metric, []fleet.Group{{Value: config.Value{Text: "walking"}, Count: 200}}))
	must(devices.Play(ctx, edge, metric.WindowAt(time.Now()), sandbox.Key, fleet.Options{}))
	return sandbox
}

func must[Result any](result Result, err error) Result {
	if err != nil {
		log.Panic(err)
	}
	return result
}
