package query_test

import (
	"fmt"
	"strings"
	"testing"
)

const viewsOfOneTable = `tables: {events: {file: events.csv, device: id, types: {x: number, day: date}}}
views:
  a: {device: id, sql: 'SELECT * FROM events'}
  b: {device: id, sql: 'SELECT id, x FROM events WHERE x > 1'}
  c: {device: id, sql: 'SELECT id, CAST(os AS INTEGER) AS n FROM a'}
`

func TestCheckCountsEachViewOfASharedTableAndKeepsNoCopy(t *testing.T) {
	s := newSite(t, viewsOfOneTable, "id,os,x,day\n1,4,2,2027-01-01\n2,linux,many,never\n,5,3,soon\n")
	d := s.open()
	findings, err := d.Check(t.Context())
	s.must(err)
	for i, want := range []string{
		"{events 3 [2 cells of day do not have its type, and count as missing 1 cells of x do not have its type, and count as missing 1 rows have no device",
		"{a 3 [1 rows have no device", "{b 2 [1 rows have no device", `{c 3 [an expression fails on some rows with "Conversion Error"`,
	} {
		if got := fmt.Sprint(findings[i]); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	s.write("events.csv", "id,os,x,day\n1,4,2,2027-01-01\n")
	findings, err = d.Check(t.Context())
	if got := fmt.Sprint(findings); err != nil || got != "[{events 1 []} {a 1 []} {b 1 []} {c 1 []}]" {
		t.Errorf("after the file changed, check gave %s, %v", got, err)
	}
}

func TestEachViewOfADamagedTableNamesTheLine(t *testing.T) {
	findings, err := newSite(t, viewsOfOneTable, "id,os,x,day\n1,4,2,2027-01-01\n1,2,3,4,5,6\n").open().Check(t.Context())
	if got := fmt.Sprint(findings); err != nil || strings.Count(got, "line 3: the row has 6 cells") != 4 {
		t.Errorf("check gave %s, %v", got, err)
	}
}
