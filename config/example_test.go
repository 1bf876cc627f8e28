package config_test

import (
	"fmt"
	"log"

	"github.com/hushgram/hushgram/config"
)

func ExampleCompile() {
	version, err := config.Compile(config.Metric{Name: "startup_ms", Buckets: &config.Buckets{Min: 0, Max: 200, Count: 2}, Epsilon: 2})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(version.Type, version.Window, version.Labels())
	// Output: number 24h0m0s [<0 [0, 100) [100, 200) >=200]
}
