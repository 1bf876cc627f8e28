package privacy_test

import (
	"fmt"
	"log"

	"github.com/hushgram/hushgram/privacy"
)

// Of 100,000 devices, 30% hold the second of three values. Each sends a noisy
// report, and the collector estimates the share from the reports alone.
func Example() {
	params, err := privacy.Resolve(privacy.Spec{Epsilon: 2, Values: 3})
	if err != nil {
		log.Fatal(err)
	}
	mechanism, err := privacy.New(params)
	if err != nil {
		log.Fatal(err)
	}

	const devices = 100_000
	rng, counters := privacy.NewRand(), make([]int64, mechanism.Counters())
	for device := range devices {
		var item privacy.Item
		if device%10 < 3 {
			item.Index = 1
		}
		report, err := mechanism.Randomize(rng, item, nil)
		if err != nil {
			log.Fatal(err)
		}
		cells, err := mechanism.Cells(nil, report)
		if err != nil {
			log.Fatal(err)
		}
		for _, cell := range cells {
			counters[cell]++
		}
	}

	unbiased, err := mechanism.Estimate(counters, devices, nil)
	if err != nil {
		log.Fatal(err)
	}
	estimates := privacy.Refine(unbiased, devices, true)
	fmt.Printf("%s finds a share of %.1f\n", params.Mechanism, estimates[1].Estimate/devices)
	// Output: grr finds a share of 0.3
}
