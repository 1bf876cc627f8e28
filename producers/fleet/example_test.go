package fleet_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/fleet"
)

func ExampleFleet_Offline() {
	metric, err := config.Compile(config.Metric{Name: "activity", Values: []string{"walking", "running"}, Epsilon: 2})
	if err != nil {
		log.Fatal(err)
	}
	devices, err := fleet.New(metric, []fleet.Group{
		{Value: config.Value{Text: "walking"}, Count: 700},
		{Value: config.Value{Text: "running"}, Count: 300},
	})
	if err != nil {
		log.Fatal(err)
	}
	// Play would send the reports to an edge instead.
	tally, err := devices.Offline(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tally.Reports, "reports")
	// Output: 1000 reports
}
