//go:build unix

package released

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"
)

const dataset = `
name: fleet
budget: {epsilon: 2.5, delta: 1e-6}
tables:
  battery: {file: battery.csv, device: device_id, types: {minutes: number}}
  machines: {file: machines.csv, device: device_id}
views:
  battery_by_model:
    device: device_id
    sql: SELECT * FROM battery JOIN machines USING (device_id)
`

const queryFormat = `
from: %s
epsilon: 1
group_by: [%s]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: minutes, mean: minutes, min: 0, max: 600}
`

type answer struct {
	Stored bool
	Rows   []struct {
		Group  map[string]string
		Values map[string]struct{ Estimate, Low, High float64 }
	}
}

func TestStoredQueryLedgerOpensWhole(t *testing.T) {
	t.Parallel()
	releasedProgram, todayProgram := programs(t, "hushgram-query")
	dir := t.TempDir()
	released, today := user{t, releasedProgram, dir}, user{t, todayProgram, dir}

	battery, machines := "device_id,country,minutes\n", "device_id,model\n"
	for device := range 1000 {
		battery += fmt.Sprintf("d%d,%s,%d\n", device, []string{"DE", "NO"}[device%2], device%500)
		machines += fmt.Sprintf("d%d,%s\n", device, []string{"small", "large"}[device/500])
	}
	for name, content := range map[string]string{
		"dataset.yaml": dataset, "battery.csv": battery, "machines.csv": machines,
		"table.yaml":  fmt.Sprintf(queryFormat, "battery", "country"),
		"view.yaml":   fmt.Sprintf(queryFormat, "battery_by_model", "model"),
		"unpaid.yaml": fmt.Sprintf(queryFormat, "battery_by_model", "country, model"),
	} {
		writeFile(t, filepath.Join(dir, name), content)
	}

	want := records[answer](released, "release", "table.yaml", "view.yaml")
	for i := range want {
		if len(want[i].Rows) != 2 || want[i].Rows[0].Values["devices"].Estimate < 400 {
			t.Fatalf("the release answered %+v, want two groups of about 500 devices", want[i])
		}
		want[i].Stored = true
	}
	if got := records[answer](today, "release", "table.yaml", "view.yaml"); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want the stored answers %+v", got, want)
	}
	// Both charges still count, so a third query does not fit.
	_, err := today.try("release", "unpaid.yaml")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 {
		t.Errorf("a query beyond the budget gave %v, want exit status 3", err)
	}
}
