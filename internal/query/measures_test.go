//go:build cgo

package query_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestMeasuresOfADistributionComputeWhatTheySay(t *testing.T) {
	s := newSite(t, eventsTable, "id,x\n1,0.1\n2,1\n2,3\n3,4\n4,50\n5,\n6,-1\n")
	for column, want := range map[string][2]string{
		"median: x, min: 0, max: 10":             {" 2;", " 2;"},
		"quantile: x, at: 0.9, min: 0, max: 10":  {" 10;", " 50;"},
		"quantile: x, at: 0.3, min: -9, max: 10": {" 0.1;", " 0.1;"},
		"variance: x, min: 0, max: 10":           {" 13.6336;", " 382.7616;"},
		"histogram: x, edges: [0.1, 4, 10, 20]":  {" 1 2 1 0 1;", " 1 2 1 0 1;"},
	} {
		if clipped, unclipped := s.exact("events", "columns: [{name: c, "+column+"}]"); clipped != want[0] || unclipped != want[1] {
			t.Errorf("%s gave %q and %q, want %q", column, clipped, unclipped, want)
		}
	}
}

func TestListedPeriodsShowEvenWhenEmpty(t *testing.T) {
	s := newSite(t, "tables: {events: {file: events.parquet, device: id}}", "")
	s.sql(`COPY (SELECT id, t::TIMESTAMP AS seen, t::DATE AS day FROM (VALUES (1, '2027-01-03 23:59:59'), (2, '2027-01-04'), (3, '2027-01-10'),
		(4, '2027-01-18'), (5, '2027-03-31'), (6, NULL), (7, 'infinity'), (8, '294246-12-31')) v(id, t)) TO '@/events.parquet'`)
	for period, want := range map[string]string{
		"by: day, from: 2027-01-03, to: 2027-01-05":   "2027-01-03, 1;2027-01-04, 1;2027-01-05, 0;",
		"by: week, from: 2027-01-01, to: 2027-01-18":  "2026-12-28, 1;2027-01-04, 2;2027-01-11, 0;2027-01-18, 1;",
		"by: month, from: 2027-01-31, to: 2027-03-01": "2027-01-01, 4;2027-02-01, 0;2027-03-01, 1;",
		"by: month": "2027-01-01, 4;",
	} {
		for _, key := range []string{"seen", "day"} {
			text := fmt.Sprintf("group_by: %s\nperiods: {%[1]s: {%s}}\nmax_groups: 1\ncolumns: [{name: n, count: devices}]", key, period)
			if got, _ := s.exact("events", text); got != want {
				t.Errorf("%s %s gave %q, want %q", key, period, got, want)
			}
		}
	}
}

func TestFoundBoundsIgnoreAnOutlierAndAreStoredWithTheAnswer(t *testing.T) {
	s := newSite(t, eventsTable, "id,os,x\n"+fleet(4000, "linux")+"rich,linux,987654321\n")
	const text = "bounds_share: 0.2\ncolumns: [{name: mean, mean: x}, {name: median, median: x, min: -1}]"
	first, err := s.release("events", text)
	s.must(err)
	// The values 0 to 9 need the bound 16. Noise widens it by each further step with a chance of 1 in 40.
	for i, m := range first.Plan.Unbounded() {
		if low, high := m.Bounds(); m.LacksBounds() || high < 16 || i == 1 && low != -1 {
			t.Errorf("%s has the bounds %v and %v", m.Name, low, high)
		}
	}
	if median := first.Rows[0].Cells[1]; median.Value < 3 || median.Value > 6 {
		t.Errorf("the median is %+v", median)
	}
	again, err := s.release("events", text)
	s.must(err)
	if !again.Stored || !reflect.DeepEqual(again.Table, first.Table) || len(s.charges()) != 1 || s.charges()[0].Epsilon != 1 {
		t.Errorf("the answer was %+v and is %+v, with the charges %+v", first.Table, again, s.charges())
	}
}

func TestAColumnWhoseBoundsAreNotFoundIsUndefined(t *testing.T) {
	s := newSite(t, eventsTable, "id,os,x\n"+fleet(3, "linux"))
	r, err := s.release("events", "columns: [{name: total, sum: x, min: 1e20}, {name: part, share: total}, {name: n, count: devices}]")
	s.must(err)
	if cells := r.Rows[0].Cells; !math.IsNaN(cells[0].Value) || !math.IsNaN(cells[1].Value) || math.IsNaN(cells[2].Value) {
		t.Errorf("the cells are %+v", cells)
	}
}

func TestQueriesThatDifferInALevelOrABoundAreChargedApart(t *testing.T) {
	s := newSite(t, eventsTable, "id,os,x\n"+fleet(3, "linux"))
	columns := []string{"median: x", "median: x, min: 0", "median: x, max: 1", "median: x, min: 0, max: 1", "quantile: x, at: 0.6, min: 0, max: 1"}
	for _, column := range append(columns, "quantile: x, at: 0.5") {
		_, err := s.release("events", "columns: [{name: c, "+column+"}]")
		s.must(err)
	}
	if got := len(s.charges()); got != len(columns) {
		t.Errorf("there are %d charges", got)
	}
}

func TestASearchForGroupsCountsEachDeviceOfOneGroupInFull(t *testing.T) {
	s := newSite(t, eventsTable, "id,os,x\n"+fleet(5000, "linux")+fleet(1500, "macos")+fleet(1, "plan9"))
	r, err := s.release("events", "group_by: os\ncolumns: [{name: devices, count: devices}]")
	s.must(err)
	if len(r.Rows) != 2 {
		t.Fatalf("the rows are %+v", r.Rows)
	}
	for i, want := range []float64{5000, 1500} { // Twice an interval's width is 7.8 standard deviations.
		if c := r.Rows[i].Cells[0]; math.Abs(c.Value-want) > 2*(c.High-c.Low) || c.High-c.Low > 400 {
			t.Errorf("%+v should be near %v", c, want)
		}
	}
}

func TestASearchForGroupsReleasesMoreWordsThanAnyFixedLimit(t *testing.T) {
	data := os.Getenv("HUSHGRAM_DATA")
	if data == "" {
		t.Skip("HUSHGRAM_DATA is not set")
	}
	s := newSite(t, "tables: {words: {file: words.parquet, device: id}}", "")
	s.sql(strings.ReplaceAll(`COPY (SELECT id, word FROM (SELECT id, hash(id, unnest(range(1 + (hash(id) % 200)::INTEGER)) || 'word') / 2 ^ 64 AS draw FROM range(10000) u(id))
		ASOF JOIN (SELECT value AS word, (sum(count) OVER (ORDER BY count, value) - count) / sum(count) OVER () AS start FROM 'WORDS') ON draw >= start)
		TO '@/words.parquet'`, "WORDS", filepath.Join(data, "words_en.csv")))
	released := func(limit string) int {
		r, err := s.release("words", limit+"group_by: word\ncolumns: [{name: users, count: devices}]")
		s.must(err)
		return len(r.Rows)
	}
	// The counts are near 440 and 225 and vary by less than 10, so 1.5 is over six deviations away.
	found, fixed := released(""), max(released("max_groups: 1\n"), released("max_groups: 90\n"), released("max_groups: 200\n"))
	if t.Log(found, fixed); float64(found) < 1.5*float64(fixed) {
		t.Errorf("the search released %d words, and a fixed limit %d", found, fixed)
	}
}
