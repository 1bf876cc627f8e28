//go:build cgo

package engine

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

const awkward = `['NaN', 'inf', '-inf', NULL, '1e308', '-1e308', '1e-320', '0', '-0', '0.1', '3', '-7.25', '99', '1e9', '1e19']::DOUBLE[]`

// rowsOf is SQL for rows whose values are picked from the awkward ones, or from
// a run of them, so that a device can also push every total the same way.
func rowsOf(device string, rows, groups int, seed, first, count int) string {
	pick := func(salt int) string {
		return fmt.Sprintf("(%s)[1 + (%d + (hash(range + %d) & 1023::UBIGINT)::INTEGER %% %d) %% 15]", awkward, first, seed*7919+salt<<24, count)
	}
	return fmt.Sprintf("SELECT %s AS device, range %% %d AS app, %s AS x, %s AS y, coalesce(TRY_CAST(y AS BIGINT), 9223372036854775807) AS n FROM range(%d)",
		device, groups, pick(1), pick(2), rows)
}

type fixture struct {
	*Database
	folder string
}

func newFixture(t *testing.T) fixture {
	db, err := Start(t.Context(), "1GB")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return fixture{db, t.TempDir()}
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f fixture) exec(t rapid.TB, text string) {
	t.Helper()
	_, err := f.Exec(text)
	must(t, err)
}

func (f fixture) compile(t rapid.TB, from, text string) *Statement {
	t.Helper()
	path := filepath.Join(f.folder, "query.yaml")
	must(t, os.WriteFile(path, []byte("from: any\nepsilon: 1\n"+text), 0o600))
	q, err := spec.LoadQuery(path)
	must(t, err)
	plan, err := answer.NewPlan(q, central.Budget{Epsilon: 1, Delta: 1e-6})
	must(t, err)
	columns, err := f.describe(context.Background(), from)
	must(t, err)
	s, err := (&View{Name: from, Device: columns[0], Columns: columns, db: f.Database, relation: &relation{}}).Compile(plan)
	must(t, err)
	return s
}

// groups reads the groups before noise, under a fixed choice of each device's groups.
func groups(t rapid.TB, s *Statement, salt string) map[string]answer.Group[int64] {
	t.Helper()
	found := map[string]answer.Group[int64]{}
	must(t, read(context.Background(), s, s.clippedSQL(salt), func(g answer.Group[int64]) {
		g.Quantiles = nil // They follow from the distributions, and may be NaN.
		found[g.Key.ID()] = g
	}))
	return found
}

// distance is the L1 distance. A short list is padded with zeros.
func distance(was, now []int64) (moved int64) {
	was = slices.Concat(was, make([]int64, len(now)))
	for i := range now {
		moved += max(now[i]-was[i], was[i]-now[i])
	}
	return moved
}

// movement is how far a measure moved in a group. The queries here have at most one quantile.
func movement(m answer.Measure, was, now answer.Group[int64]) int64 {
	if m.Width > 0 {
		return distance(slices.Concat(was.Totals, make([]int64, len(now.Totals)))[m.First:], now.Totals[m.First:][:m.Width])
	}
	weights := func(g answer.Group[int64]) []int64 {
		all := make([]int64, m.Grid().Last()+1)
		for _, d := range g.Distributions {
			for _, p := range d.Points {
				all[p.Position] = p.Weight
			}
		}
		return all
	}
	return distance(weights(was), weights(now))
}

var anyQuery = rapid.Custom(func(t *rapid.T) string {
	size := math.Pow(10, float64(rapid.SampledFrom([]int{0, 1, 2, -20, 20}).Draw(t, "size")))
	low := size * float64(rapid.IntRange(-9, 9).Draw(t, "low")) / 3
	bounds := fmt.Sprintf("min: %e, max: %e", low, low+size*float64(rapid.IntRange(1, 30).Draw(t, "width"))/7)
	most := fmt.Sprintf("max: %e", size*3.3)
	columns := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{
		"{name: a, count: rows, " + most + "}",
		"{name: b, sum: x, " + bounds + "}", "{name: c, sum: n, " + bounds + "}",
		"{name: d, mean: x, " + bounds + "}", "{name: e, mean: n, " + bounds + "}",
		"{name: f, mean: x, weight: y, " + bounds + "}", "{name: g, mean: x, weight: n, " + bounds + "}",
		"{name: h, shares: [x, y, n], " + most + "}", "{name: i, variance: x, " + bounds + "}",
		"{name: j, quantile: x, weight: n, at: 0.9, " + bounds + "}", fmt.Sprintf("{name: k, histogram: x, edges: [%e, %e]}", low, low+size),
	}), 3, 8, rapid.ID).Draw(t, "columns")
	listed := rapid.SampledFrom([]string{"", "", "groups: {app: [0, 1, 2, 3, 999]}\n"}).Draw(t, "listed")
	return fmt.Sprintf("group_by: [app]\n%smax_groups: %d\ncolumns: [{name: devices, count: devices}, %s]",
		listed, rapid.SampledFrom([]int{1, 2, 3, 5, 1000}).Draw(t, "max_groups"), strings.Join(columns, ", "))
})

// checkNeighbours compares the tables fleet and neighbour, which has one more device.
func (f fixture) checkNeighbours(t rapid.TB, text, salt string) {
	t.Helper()
	s := f.compile(t, "neighbour", text)
	before, after, changed := groups(t, f.compile(t, "fleet", text), salt), groups(t, s, salt), 0
	for id := range before {
		if after[id].Totals == nil {
			t.Fatalf("adding a device removed the group %s", id)
		}
	}
	for id, now := range after {
		was := before[id]
		if reflect.DeepEqual(was, now) {
			continue
		}
		if changed++; was.Totals == nil && s.plan.Shape.Selects {
			if now.Totals[0] != central.MinDevices*central.Unit {
				t.Fatalf("the group %s appeared with %v devices", id, float64(now.Totals[0])/central.Unit)
			}
			continue
		}
		for _, m := range s.plan.Measures {
			moved := movement(m, was, now)
			if moved > central.Unit {
				t.Fatalf("%s moved by %d in the group %s, and a unit is %d\n%s", m.Name, moved, id, central.Unit, text)
			}
		}
	}
	if changed > s.plan.Shape.Groups {
		t.Fatalf("one device changed %d groups\n%s", changed, text)
	}
}

func TestOneDeviceMovesTotalsByAtMostTheSensitivity(t *testing.T) {
	f := newFixture(t)
	rapid.Check(t, func(t *rapid.T) {
		f.drawNeighbours(t, 40)
		f.checkNeighbours(t, anyQuery.Draw(t, "query"), rapid.StringMatching("[a-z]{4}").Draw(t, "salt"))
	})
}

func TestAMillionRowsInAThousandGroupsStayWithinTheSensitivity(t *testing.T) {
	f := newFixture(t)
	f.exec(t, "CREATE TABLE fleet AS "+rowsOf("range % 4999", 20_000, 900, 1, 0, 15))
	f.exec(t, "CREATE TABLE neighbour AS "+rowsOf("-1::BIGINT", 1_000_000, 1000, 2, 9, 6)+" UNION ALL FROM fleet")
	for seed := range 6 {
		f.checkNeighbours(t, anyQuery.Example(seed), fmt.Sprint(seed))
	}
}

func TestTotalsDoNotDependOnTheOrderOfRows(t *testing.T) {
	f := newFixture(t)
	f.exec(t, `CREATE TABLE up AS SELECT range % 50 AS device, range % 7 AS app, [1e16, 1, -1e16, 0.3][1 + range // 350 % 4] AS x,
		1 / (1 + range % 11) AS y, range AS n FROM range(14000); CREATE TABLE down AS FROM up ORDER BY x, y`)
	for seed := range 5 {
		text := anyQuery.Example(seed)
		if up, down := groups(t, f.compile(t, "up", text), ""), groups(t, f.compile(t, "down", text), ""); len(up) == 0 || !reflect.DeepEqual(up, down) {
			t.Errorf("the totals are %v and %v for\n%s", up, down, text)
		}
	}
}

func TestEachDeviceKeepsARandomChoiceOfItsGroups(t *testing.T) {
	const devices, apps = 20_000, 5
	f := newFixture(t)
	f.exec(t, fmt.Sprintf("CREATE TABLE fleet AS SELECT range // %d AS device, range %% %[1]d AS app FROM range(%d)", apps, devices*apps))
	s := f.compile(t, "fleet", "group_by: [app]\nmax_groups: 2\ncolumns: [{name: devices, count: devices}]")
	first, all := groups(t, s, "one"), 0.0
	tolerance := math.Sqrt(devices * math.Log(2*apps/1e-8) / 2) // Hoeffding's inequality.
	for id, group := range first {
		count := float64(group.Totals[0]) / central.Unit
		if all += count; math.Abs(count-devices*2/apps) > tolerance {
			t.Errorf("the group %s kept %v devices", id, count)
		}
	}
	if all != 2*devices || reflect.DeepEqual(first, groups(t, s, "two")) {
		t.Errorf("%v contributions were kept, or the salt changes nothing", all)
	}
}

func TestNoDeviceChoosesTheSpellingOfAGroup(t *testing.T) {
	f := newFixture(t)
	f.exec(t, `CREATE TABLE fleet (device INTEGER, os VARCHAR COLLATE NOCASE, x DOUBLE);
		INSERT INTO fleet VALUES (1, 'LiNuX', 1), (2, 'linux', '-0'), (3, 'linux', 0), (4, NULL, 'NaN'), (5, NULL, NULL)`)
	s := f.compile(t, "fleet", "group_by: [os, x]\nmax_groups: 1\ncolumns: [{name: devices, count: devices}]")
	if got := slices.Sorted(maps.Keys(groups(t, s, ""))); !slices.Equal(got, []string{`"linux","0",`, ",,"}) {
		t.Errorf("the groups are %q", got)
	}
}
