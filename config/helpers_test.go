package config

import (
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
)

func enum(name string, values ...string) *Version {
	return testbed.Must(Compile(Metric{Name: name, Values: values, Epsilon: 2}))
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}
