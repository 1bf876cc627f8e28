package config

import (
	"github.com/hushgram/hushgram/internal/testbed"
)

func enum(name string, values ...string) *Version {
	return testbed.Must(Compile(Metric{Name: name, Values: values, Epsilon: 2}))
}
