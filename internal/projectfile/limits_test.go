package projectfile

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/testbed"
)

// allocatedMiB measures work in a way that a busy machine does not change.
func allocatedMiB(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) >> 20
}

// repeatNumbered writes a format once for each number below count.
func repeatNumbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestProjectLimitsComeBeforeTheWork(t *testing.T) {
	dir := t.TempDir()
	testbed.WriteFile(t, dir, "values.txt", repeatNumbered("%01000d\n", 1000))
	testbed.WriteFile(t, dir, "long.txt", repeatNumbered("%01000d\n", 40_000))
	for name, c := range map[string]struct {
		text, want string
		mostMiB    uint64
	}{
		"a list of 8 million": {
			"metrics: [{name: m, epsilon: 1, values: [" + strings.Repeat("a,", 8_000_000) + "]}]",
			"has more than 4000000 entries; move long lists", 100,
		},
		"too many metrics": {
			"metrics:\n" + repeatNumbered("- {name: m%d, type: boolean, epsilon: 1}\n", config.MaxVersions+1),
			":1: metrics: has 10001 entries; keep to 10000", 60,
		},
		"a long value, aliased": {
			"x-long: &long " + strings.Repeat("é", 1<<20) + "\nmetrics: [{name: m, epsilon: 1, values: [" + strings.Repeat("*long,", 1000) + "]}]",
			":2: aliases add more than", 60,
		},
		"a list file of long values": {
			"metrics: [{name: m, values_file: long.txt, epsilon: 1}]",
			"the values take more than 32 MiB", 150,
		},
		"one list file for every metric": {
			"metrics:\n" + repeatNumbered("- {name: m%d, values_file: values.txt, epsilon: 1}\n", 1000),
			":68: metrics[66]: the lists up to here take more than the 64 MiB", 600,
		},
	} {
		path := testbed.WriteFile(t, dir, "hushgram.yaml", c.text)
		if used := allocatedMiB(func() {
			_, err := loadVersions(path)
			testbed.WantError(t, err, c.want)
		}); used > c.mostMiB {
			t.Errorf("%s: the refusal allocated %d MiB, want at most %d", name, used, c.mostMiB)
		}
	}
}

func TestAMillionValuesLoadFromTheProjectFile(t *testing.T) {
	values := make([]string, config.MaxValues+1)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	load := func(values []string) (*Project, error) {
		return Load(testbed.WriteFile(t, t.TempDir(), "hushgram.yaml", "metrics: [{name: m, epsilon: 4, values: ["+strings.Join(values, ",")+"]}]"))
	}
	if got := testbed.Must(testbed.Must(load(values[:config.MaxValues])).Versions())[0].Values; len(got) != config.MaxValues {
		t.Errorf("got %d values, want %d", len(got), config.MaxValues)
	}
	_, err := load(values)
	testbed.WantError(t, err, ":1: metrics[0].values: has 1000001 entries")
}
