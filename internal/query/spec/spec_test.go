package spec

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func written(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const (
	queryStart   = "from: events\nepsilon: 1\n"
	countDevices = "columns:\n  - {name: n, count: devices}\n"
	datasetStart = "name: fleet\nbudget: {epsilon: 1}\n"
)

var faultyQueries = map[string]string{
	"":                                           "is empty",
	"from: [a\n":                                 "not valid YAML",
	"version: 2\nnew_field: 1":                   ":1: version: is \"2\"",
	"from: events\n" + countDevices:              "epsilon: missing",
	queryStart + "seed: 42":                      ":3: unknown field seed",
	queryStart + "max_groups: many":              ":3: `many` is not a whole number",
	queryStart + "epsilon: 2":                    ":3: mapping key \"epsilon\" already defined",
	queryStart + "---\n" + queryStart:            ":3: a second document",
	queryStart + "where: {column: a}":            ":3: expected a list",
	queryStart + "where: [{column: a}]":          ":3: where[0]: a filter needs",
	queryStart + "group_by: os\ngroups: {os: a}": "max_groups: say how many",
	queryStart + "groups: {os: [a]}":             ":3: groups.os: \"os\" is not in group_by",
	queryStart + countDevices + "top: {}":        ":5: top.by",

	queryStart + countDevices + "  - {name: m, mean: x, at: 0.5}":            ":5: columns[1].at: only a quantile",
	queryStart + countDevices + "  - {name: m, quantile: x, at: 90}":         "between 0 and 1",
	queryStart + countDevices + "  - {name: m, histogram: x, edges: [2, 1]}": "rising edges",
	queryStart + countDevices + "bounds_share: 1":                            "from 0.01 to 0.5",
	queryStart + "group_by: d\nperiods: {d: {by: year}}":                     ":4: periods.d.by: ",
	queryStart + "group_by: d\nperiods: {d: {by: day, from: 2027-01-01}}":    "write two dates",
	queryStart + countDevices + "  - {name: m, sum: x, min: 5, max: 5}":      ":5: columns[1].max: the bounds",
	queryStart + countDevices + "  - {name: m, sum: x, min: 0, max: .inf}":   ":5: columns[1].max: the bounds",
	queryStart + countDevices + "  - {name: m, sum: x, min: .nan, max: 1}":   ":5: columns[1].max: the bounds",
	queryStart + countDevices + "  - {name: m, count: rows, max: 0}":         "max must be above min",
	queryStart + countDevices + "  - {name: N, count: devices}":              "used twice",
	queryStart + countDevices + "  - {name: m, rank: m}":                     "not the name of an earlier entry",
	queryStart + countDevices + "  - {name: m, rank: n, share: n}":           "exactly one of",
	queryStart + countDevices + "  - {name: m, sum: x, weight: w, max: 1}":   "only a mean takes a weight",
	queryStart + countDevices + "  - {name: m, sum: x, min: 0, max: 1,000}":  ":5: unknown field 000",

	queryStart + "group_by: os\nmax_groups: 1.5\n" + countDevices: ":4: max_groups: ",
	queryStart + "where: [{column: a, above: 0, below: }]\n":      ":3: where[0]: a test has no value",
}

func TestFaultsInAQueryAreNamedWithTheirLine(t *testing.T) {
	for text, want := range faultyQueries {
		if _, err := LoadQuery(written(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestFaultsInADatasetAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"name: ../up":                               ":1: name:",
		"name: fleet":                               "budget: missing",
		"name: fleet\nbudget: {epsilon: .inf}":      ":2: budget: epsilon is +Inf",
		datasetStart + "tables: {a: {file: a.csv}}": "nothing can be queried",
		datasetStart + "tables: {a: {file: a.csv, types: {x: real}}}":                ":3: tables.a.types.x: unknown type",
		datasetStart + "tables: {a: {file: a.csv}}\nviews: {v: {sql: FROM a}}":       ":4: views.v: a view needs",
		datasetStart + "tables: {a: {file: a.csv}}\nviews: {A: {sql: x, device: d}}": "used twice",
	} {
		if _, err := LoadDataset(written(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestValuesStayAsTyped(t *testing.T) {
	text := queryStart + countDevices + "where: [{column: a, is: [no, 1.10, 010, null, 2027-01-01], at_least: 1.10}]"
	q, err := LoadQuery(written(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	if f := q.Where[0]; !slices.Equal(f.Is, List{"no", "1.10", "010", "null", "2027-01-01"}) || *f.AtLeast != "1.10" {
		t.Errorf("got %q and %q", f.Is, *f.AtLeast)
	}
}

func TestALinkToADatasetSharesItsLedger(t *testing.T) {
	path, link := written(t, datasetStart+"tables: {a: {file: a.csv, device: id}}"), filepath.Join(t.TempDir(), "link.yaml")
	if err := os.Symlink(path, link); err != nil {
		t.Skip(err)
	}
	direct, err := LoadDataset(path)
	if err != nil {
		t.Fatal(err)
	}
	if linked, err := LoadDataset(link); err != nil || linked.Ledger != direct.Ledger {
		t.Errorf("got %+v, %v", linked, err)
	}
}

func FuzzLoad(f *testing.F) {
	for text := range faultyQueries {
		f.Add(text)
	}
	f.Add(queryStart + countDevices)
	f.Add(datasetStart + "tables: {a: {file: a.csv, device: id}}")
	f.Fuzz(func(t *testing.T, text string) {
		path := written(t, text)
		if q, err := LoadQuery(path); err == nil && (q.MaxGroups < 1 && !q.Selects() || len(q.Columns) == 0 || q.Columns[0].Kind() == "") {
			t.Errorf("accepted %+v", q)
		}
		if d, err := LoadDataset(path); err == nil && d.Budget.Check() != nil {
			t.Errorf("accepted %+v", d)
		}
	})
}
