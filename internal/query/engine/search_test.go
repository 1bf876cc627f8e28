//go:build cgo

package engine

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
)

// drawNeighbours makes the tables fleet and neighbour, which has one more device.
func (f fixture) drawNeighbours(t *rapid.T, mostGroups int) {
	draw := func(name string, low, high int) int { return rapid.IntRange(low, high).Draw(t, name) }
	f.exec(t, "CREATE OR REPLACE TABLE fleet AS "+rowsOf("range % 41", draw("rows", 0, 400), draw("groups", 1, 30), draw("seed", 0, 99), 0, 15))
	f.exec(t, "CREATE OR REPLACE TABLE neighbour AS "+
		rowsOf("-1::BIGINT", draw("its rows", 1, 8*mostGroups), draw("its groups", 1, mostGroups), 0, draw("first", 0, 14), draw("count", 1, 15))+" UNION ALL FROM fleet")
}

func TestOneDeviceMovesEachStepOfASearchByAtMostItsSensitivity(t *testing.T) {
	const text = `group_by: [app]
columns: [{name: a, count: rows}, {name: b, sum: x}, {name: c, median: x}, {name: d, variance: x, weight: y}, {name: e, shares: [x, n]}]`
	f, ctx := newFixture(t), context.Background()
	for seed := range 12 {
		rapid.Custom(func(t *rapid.T) bool { f.drawNeighbours(t, []int{40, 2000}[seed%2]); return true }).Example(seed)
		limit := 1 + seed%3
		var candidates []candidate
		for app := range 1500 {
			candidates = append(candidates, candidate{central.Candidate{Weight: []int{64, 8, 37}[app%3]}, fmt.Sprintf("%X", fmt.Sprint(app))})
		}
		weights, loads := map[string]int64{}, map[int]int64{}
		var histograms [2][][]int64
		var measured [2]map[string]answer.Group[int64]
		var plan *answer.Plan
		for i, table := range []string{"fleet", "neighbour"} {
			s, sign := f.compile(t, table, text), int64(2*i-1)
			s.salt = "same"
			var err error
			histograms[i], err = s.magnitudes(ctx)
			must(t, err)
			must(t, s.groupWeights(ctx, func(id string, total int64) { weights[id] += sign * total }))
			d, err := s.deviceLoads(ctx, candidates)
			must(t, err)
			for _, p := range d.Points {
				loads[p.Position] += sign * p.Weight
			}
			plan, err = s.plan.WithBounds(answer.Bounds{MaxGroups: limit, Ranges: slices.Repeat([]*answer.Range{{Min: 0, Max: 4}}, 5)})
			must(t, err)
			s, err = s.view.Compile(plan)
			must(t, err)
			s.candidates = candidates
			measured[i] = groups(t, s, "same")
		}
		for i := range histograms[0] {
			if moved := distance(histograms[0][i], histograms[1][i]); moved > central.Unit || i == 0 && moved == 0 {
				t.Errorf("histogram %d moved by %v", i, moved)
			}
		}
		var squares, devices float64
		for _, moved := range weights {
			squares += math.Pow(float64(moved)/central.Unit, 2)
		}
		for _, moved := range loads {
			devices += math.Abs(float64(moved)) / central.Unit
		}
		if squares > 1+1e-12 || squares < 0.999 || devices > 1 {
			t.Errorf("the weights moved by √%v, and the loads by %v", squares, devices)
		}
		for _, m := range plan.Measures {
			squares = 0
			for id, now := range measured[1] {
				if was, existed := measured[0][id]; existed {
					squares += math.Pow(float64(movement(m, was, now))/central.Unit, 2)
				} else if now.Totals[0] > central.MinDevices*central.Unit {
					t.Errorf("the group %s appeared with %v", id, now.Totals[0])
				}
			}
			if squares > float64(limit)+1e-9 {
				t.Errorf("%s moved by √%v, and the limit is %d", m.Name, squares, limit)
			}
		}
	}
}

func TestASearchTellsGroupsApartAsTheTotalsDo(t *testing.T) {
	f := newFixture(t)
	f.exec(t, `CREATE TABLE fleet AS FROM (VALUES (1, '', '-0'::DOUBLE), (2, '', 0), (3, NULL, 0), (4, '-', 0), (5, 'a,b', 'NaN'), (6, 'a,b', NULL)) t(device, os, x)`)
	var sizes []int64
	s := f.compile(t, "fleet", "group_by: [os, x]\ncolumns: [{name: devices, count: devices}]")
	must(t, s.groupWeights(t.Context(), func(_ string, total int64) { sizes = append(sizes, total/central.Unit) }))
	if slices.Sort(sizes); !slices.Equal(sizes, []int64{1, 1, 2, 2}) {
		t.Errorf("the groups have the sizes %v", sizes)
	}
}
