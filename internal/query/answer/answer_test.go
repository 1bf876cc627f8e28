package answer

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

func newPlan(t *testing.T, text string) *Plan {
	t.Helper()
	path := filepath.Join(t.TempDir(), "query.yaml")
	if err := os.WriteFile(path, []byte("from: any\ngroup_by: [os]\nmax_groups: 1\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	q, err := spec.LoadQuery(path)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := NewPlan(q, central.Budget{Epsilon: 1, Delta: 1e-6})
	if err != nil {
		t.Fatal(err)
	}
	plan.KeyTypes = []spec.Type{spec.Text}
	return plan
}

func group(name string, totals ...float64) Group[int64] {
	g := Group[int64]{Key: Key{&name}}
	for _, total := range totals {
		g.Totals = append(g.Totals, int64(total*central.Unit))
	}
	return g
}

func TestEveryIntervalCoversTheClippedAnswer(t *testing.T) {
	const trials = 1500
	exact := []Group[int64]{group("a", 900, 400, 300, 600, 100, 200, 400), group("b", 880, -50, 860, 20, 0, 30, 500), group("c", 4, 1, 1, 3, 1, 1, 1)}
	for i, more := range [][]float64{{300, 280, 320, 10, 890}, {870, 9, 1, 0, 880}, {1, 1, 2, 2, 2}} {
		d := central.Distribution{Last: 100_000}
		for device := range int(exact[i].Totals[0] / central.Unit) {
			d.Points = append(d.Points, central.Point{Position: device*device/9 + device, Weight: central.Unit})
		}
		exact[i].Totals = append(exact[i].Totals, group("", more...).Totals...)
		exact[i].Distributions, exact[i].Quantiles = []central.Distribution{d}, [][3]float64{{d.Quantile(0.7)}}
	}
	for _, noise := range []string{"laplace", "gaussian"} {
		plan := newPlan(t, "epsilon: 1\nmechanism: "+noise+`
groups: {os: [a, b, c]}
columns:
  - {name: devices, count: devices}
  - {name: total, sum: x, min: -5, max: 20}
  - {name: mean, mean: x, min: 10, max: 30}
  - {name: split, shares: [x, y, z], max: 9}
  - {name: spread, variance: x, min: 10, max: 30}
  - {name: sizes, histogram: x, edges: [5]}
  - {name: p70, quantile: x, at: 0.7, min: 0, max: 100}
  - {name: each, ratio: [total, devices]}
  - {name: part, share: devices}
  - {name: place, rank: devices}`)
		plan.Listed = []Key{exact[0].Key, exact[1].Key, exact[2].Key}
		truth, sampler, misses := plan.ExactTable(Floats(exact)), central.NewSampler(), map[string]float64{}
		for range trials {
			for i, row := range plan.Table(plan.Protect(sampler, slices.Values(exact))).Rows {
				for j, cell := range row.Cells {
					name := fmt.Sprint(noise, " ", *row.Key[0], " ", truth.Columns[j])
					if cell.Value < cell.Low || cell.Value > cell.High {
						t.Fatalf("%s: %+v lies outside its interval", name, cell)
					}
					if want := truth.Rows[i].Cells[j].Value; !(cell.Low <= want && want <= cell.High) {
						misses[name]++
					}
				}
			}
		}
		// By Bernstein's inequality, each rate passes this with probability below 1e-9.
		exponent := math.Log(1e9) / trials
		tolerance := math.Sqrt(2*intervalMiss*exponent) + 2*exponent/3
		for name, count := range misses {
			if count/trials > intervalMiss+tolerance {
				t.Errorf("%s: missed %v times of %d", name, count, trials)
			}
		}
		// At a rate of 3% or more, no miss at all has a probability below 1e-19.
		for _, column := range []string{"devices", "total", "mean", "split.y", "part"} {
			if misses[noise+" a "+column] == 0 {
				t.Errorf("%s: the interval of %s is too wide", noise, column)
			}
		}
	}
}

func TestSmallGroupsAreWithheldAndOrderComesFromKeys(t *testing.T) {
	plan := newPlan(t, "epsilon: 100\ncolumns: [{name: devices, count: devices}]")
	exact := []Group[int64]{group("z", 50), group("alone", 1), group("pair", 2), group("a", 40)}
	released := plan.Protect(central.NewSampler(), slices.Values(exact))
	if len(released) != 2 || *released[0].Key[0] != "a" || *released[1].Key[0] != "z" {
		t.Errorf("released %+v", released)
	}
}

func TestListedGroupsAllGetNoiseAndNoOthersAppear(t *testing.T) {
	plan := newPlan(t, "epsilon: 0.001\ngroups: {os: [empty]}\ncolumns: [{name: x, sum: x, min: 0, max: 1}]")
	plan.Listed = []Key{{new("empty")}}
	released := plan.Protect(central.NewSampler(), slices.Values([]Group[int64]{group("unlisted", 1e6)}))
	if len(released) != 1 || *released[0].Key[0] != "empty" || released[0].Totals[0] == 0 {
		t.Errorf("released %+v", released)
	}
}

func TestEveryMeasureTakesItsPartOfTheBudget(t *testing.T) {
	plan := newPlan(t, `epsilon: 1
columns:
  - {name: total, sum: x, min: 0, max: 1}
  - {name: mean, mean: x, min: 0, max: 1}
  - {name: place, rank: total}`)
	if want := (central.Shape{Groups: 1, Measures: 3, Selects: true}); plan.Shape != want {
		t.Errorf("the shape is %+v; a sum, a mean and the choice of groups make %+v", plan.Shape, want)
	}
}
