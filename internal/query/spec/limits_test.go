package spec

import (
	"strings"
	"testing"
)

func TestCostlyYAMLIsRefusedBeforeItIsDecoded(t *testing.T) {
	for text, want := range map[string]string{
		"groups: {" + strings.Repeat("a,", 100_000) + "}":                                              ":3: there are more than 10000 fields",
		"groups: {" + strings.Repeat("a,", 10_000) + "}":                                               `:3: mapping key "a" already defined; remove one`,
		"title: &a " + strings.Repeat("x", 1<<20) + "\ngroup_by: [" + strings.Repeat("*a,", 100) + "]": ":4: aliases add more than",
	} {
		if _, err := LoadQuery(written(t, queryStart+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q gave %v, want %q", text, err, want)
		}
	}
}
