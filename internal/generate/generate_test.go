package generate

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/testbed"
)

// awkward has names that collide, are keywords or are no identifiers, and values that try to end their string.
var awkward = []config.Metric{
	{Name: "activity", Values: []string{"walking", "Walking", "走る", "", "name", "\"\n`*/ panic()"}, Epsilon: 2},
	{Name: "report-activity", Type: config.TypeString, Epsilon: 2},
	{Name: "pin", Type: config.TypeSet, Values: []string{"wifi", "gps"}, Epsilon: 2},
	{Name: "404s", Buckets: &config.Buckets{Edges: []float64{1, 2, 5}}, Epsilon: 2},
	{Name: "crashed", Type: config.TypeBoolean, Epsilon: 2, Dimensions: []config.Dimension{
		{Name: "class", Values: []string{"1.10", "11.0"}}, {Name: "value", Values: []string{"a"}}, {Name: "arm", Values: []string{"a"}, Public: true},
	}},
}

func TestAGoAppBuildsOnlyWithListedNames(t *testing.T) {
	var versions []*config.Version
	for _, m := range awkward {
		versions = append(versions, testbed.Must(config.Compile(m)))
	}
	dir := t.TempDir()
	generated, app := filepath.Join(dir, "metrics.go"), filepath.Join(dir, "app.go")
	testbed.Check(t, os.WriteFile(generated, testbed.Must(Source("go", "app", versions)), 0o600))
	for calls, fault := range map[string]string{
		`ObserveActivity(nil, Activity走る); ObserveCrashed(nil, true, CrashedClass1_10, CrashedValueA); ObservePin_2(nil, []Pin_2{Pin_2Wifi}); ObserveMetric404s(nil, 3)`: "",
		`ObserveActivty(nil, ActivityWalking)`: "undefined: ObserveActivty",
		`ObserveActivity(nil, Pin_2Wifi)`:      "cannot use Pin_2Wifi",
	} {
		testbed.Check(t, os.WriteFile(app, []byte("package app\nfunc _() {"+calls+"}\n"), 0o600))
		output, err := exec.Command("go", "build", generated, app).CombinedOutput()
		if (err != nil) != (fault != "") || !strings.Contains(string(output), fault) {
			t.Errorf("%s: %v\n%s", calls, err, output)
		}
	}
}

func TestAnUnknownLanguageOrPackageIsRefused(t *testing.T) {
	for _, arguments := range [][2]string{{"rust", "metrics"}, {"goList", "metrics"}, {"go", "my-app"}} {
		if _, err := Source(arguments[0], arguments[1], nil); err == nil {
			t.Errorf("%q was accepted", arguments)
		}
	}
}
