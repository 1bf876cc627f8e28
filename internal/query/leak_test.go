//go:build cgo

package query_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAViewThatCopiesOneDevicesValueToOthersIsRefused(t *testing.T) {
	s := newSite(t, eventsTable+`views:
  banded: {device: id, sql: "SELECT id, floor(10*x/max(x) OVER ())*max(x) OVER ()/10 AS os FROM events"}
  above: {device: id, sql: FROM banded}`, "id,os,x\n"+fleet(300, "linux")+"rich,linux,987654\n")
	const want = "dataset.yaml:5: views.banded.sql: the window of max(...) OVER spans different devices"
	for _, from := range []string{"banded", "above"} {
		if _, err := s.release(from, countByOS); err == nil || !strings.Contains(err.Error(), want) || len(s.charges()) > 0 {
			t.Errorf("%s gave %v, and the charges %+v", from, err, s.charges())
		}
	}
	if findings, _ := s.open().Check(t.Context()); strings.Count(fmt.Sprint(findings), want) != 2 {
		t.Errorf("check gave %v", findings)
	}
}

func TestASubqueryCannotCopyOneDevicesValueToOthers(t *testing.T) {
	s := newSite(t, eventsTable+`views:
  copied:
    device: id
    sql: SELECT id, z::TEXT AS os FROM (SELECT id, (9 - x::DOUBLE) * 0 AS zero FROM events), unnest([zero]) u(z)`,
		"id,os,x\nrich,linux,987654\na,linux,1\nb,linux,1\n")
	if got, _ := s.exact("copied", countByOS); got != "0.0, 3;" {
		t.Errorf("the groups are %q", got)
	}
}

func TestARowWithoutAnIDIsOneDeviceHoweverOftenItIsRead(t *testing.T) {
	for _, file := range []string{"events.csv", "events.parquet", "events.duckdb"} {
		s := newSite(t, "tables: {events: {file: "+file+", row_per_device: true}}\n"+`views:
  twice: {device: row_id, sql: FROM events UNION ALL FROM events}
  joined: {device: row_id, sql: "SELECT row_id, (a.os = b.os)::TEXT AS os FROM events a JOIN (FROM events WHERE os > '5') b USING (row_id)"}`,
			"os,x\n"+strings.Repeat("1,0\n9,0\n", 3))
		s.sql(`COPY (SELECT os::TEXT AS os FROM '@/events.csv') TO '@/events.parquet'; ATTACH '@/events.duckdb' AS f; CREATE TABLE f.events AS FROM '@/events.parquet'`)
		for view, want := range map[string]string{"twice": "1, 3;9, 3;", "joined": "true, 3;"} {
			if got, _ := s.exact(view, countByOS); got != want {
				t.Errorf("%s of %s gave %q, want %q", view, file, got, want)
			}
		}
	}
}

func TestOneObjectsSpellingCannotReorderTheColumnsOfAView(t *testing.T) {
	s := newSite(t, "tables: {events: {file: f.jsonl, device: id}}\nviews: {v: {device: id, sql: 'FROM events t(id, os)'}}", "")
	s.write("f.jsonl", `{"id":1,"os":"a","x":"b"}`+"\n"+`{"id":2,"os":"a","X":"b"}`)
	if _, err := s.prepare("v", countByOS); !strings.Contains(fmt.Sprint(err), "differ in their keys") {
		t.Errorf("got %v", err)
	}
}

func TestTheFirstRowOfAFileWithoutAHeaderCannotChooseBetweenDelimiters(t *testing.T) {
	const settings, rows = "device: id, header: false, columns: [id, x]", "a;1,5\nb;2,5\n"
	const sum = "columns: [{name: x, sum: x, min: 0, max: 10}]"
	if _, err := tableOf(t, settings, "part.csv", rows).prepare("events", sum); !strings.Contains(fmt.Sprint(err), "sep=;") {
		t.Errorf("got %v", err)
	}
	if got, _ := tableOf(t, settings, "part.csv", "sep=;\n"+rows).exact("events", sum); got != " 4;" {
		t.Errorf("with the delimiter declared, got %q", got)
	}
}

func TestATableIsPublicOnlyIfNothingShowsThatItHoldsDevices(t *testing.T) {
	for _, c := range []struct{ settings, header, sql, refusal string }{
		{"", "os,name", "FROM events LEFT JOIN other USING (os)", ""},
		{"", "id,name", "SELECT e.id, name AS os FROM events e JOIN other o ON e.os = o.id", "a join can pair"},
		{"public: true", "id,name", "SELECT e.id, name AS os FROM events e JOIN other o ON e.os = o.id", ""},
		{"", "machine,name", "FROM events JOIN other ON id = machine", ""},
		{"", "machine,name", "FROM events JOIN (SELECT machine, max(name) OVER () AS top FROM other) ON id = machine", "the window of max"},
		{"device: machine", "machine,name", "SELECT id, (SELECT max(name) FROM other) AS os FROM events", "a subquery reads"},
		{"types: {id: number}", "id,name", "FROM events JOIN other USING (id)", "the same type"},
	} {
		s := newSite(t, fmt.Sprintf("tables: {events: {file: events.csv}, other: {file: other.csv, %s}}\nviews: {v: {device: id, sql: '%s'}}", c.settings, c.sql), "id,os\n1,linux\n")
		s.write("other.csv", c.header+"\n1,Linux\n")
		if _, err := s.prepare("v", countByOS); (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestADuckDBFileBringsNoViewMacroCollationOrListOfValues(t *testing.T) {
	s := newSite(t, `tables: {a: {file: f.duckdb}, b: {file: f.duckdb}, stored: {file: f.duckdb, device: id}}
views:
  joined: {device: id, sql: "SELECT b.id, a.os FROM a JOIN b USING (id)"}
  macro: {device: id, sql: 'SELECT id, "file 0".lower(os) AS os FROM a'}
  mistyped: {device: id, sql: "SELECT id, abs(os) AS n, abs(seen) AS m FROM a"}
  nested: {device: id, sql: "SELECT id, abs(seen) AS m FROM a"}`, "")
	s.sql(`ATTACH '@/f.duckdb'; USE f; CREATE TABLE a (id VARCHAR COLLATE nocase, os ENUM('linux', 'it''s SECRET'), seen ENUM('SECRET')[]);
		INSERT INTO a VALUES ('x', 'linux', []), ('y', 'linux', []); CREATE TABLE b AS FROM (VALUES ('x'), ('X'), ('y'), ('Y')) t(id);
		CREATE VIEW stored AS SELECT id, max(os) OVER () AS os FROM a; CREATE MACRO lower(x) AS (SELECT max(os) FROM a)`)
	if got, _ := s.exact("joined", countByOS); got != "linux, 2;" {
		t.Errorf("the join gave %q", got)
	}
	for from, want := range map[string]string{"stored": "has a view of that name", "macro": "may call a macro", "mistyped": "abs(VARCHAR)", "nested": "abs(VARCHAR[])"} {
		if _, err := s.prepare(from, countByOS); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s gave %v", from, err)
		}
	}
}

func TestNoCellIsPrintedWhenANameMatchesARow(t *testing.T) {
	for _, rows := range []string{
		"id,os,note\n1,linux,SECRET\n2,linux,SECRET2\n", "1,linux,SECRET\n2,linux,other\n", "alice,linux,SECRET\nbob,bsd,other\n",
		"id,os,note\nalice,linux,SECRET\nbob,os2,other\n",
		"Export\n\nid,os,note\nalice,linux,SECRET\n", "id,os\nalice,linux,SECRET\n", "alice,linux,SECRET\nbob,os2,other\nbob,os2,SECRET\n1,2,3\n4,bsd,5\n",
	} {
		for _, tables := range []string{
			"tables: {events: {file: events.csv, device: linux}}",
			"tables: {events: {file: events.csv, device: 1, types: {x: number}}}",
			"tables: {events: {file: events.csv}}\nviews: {v: {device: linux, sql: FROM events}}",
			"tables: {events: {file: events.csv}}\nviews: {v: {device: linux, sql: 'SELECT linux, secre FROM events'}}",
			"tables: {events: {file: events.csv}}\nviews: {v: {device: linux, sql: 'SELECT * EXCLUDE (linux) FROM events GROUP BY linux'}}",
		} {
			s := newSite(t, tables, rows)
			d := s.open()
			views, viewsErr := d.Views(t.Context())
			findings, checkErr := d.Check(t.Context())
			_, err := d.Prepare(t.Context(), s.write("query.yaml", "epsilon: 1\nfrom: "+d.Spec.Queryable()[0]+"\n"+countByOS))
			if output := fmt.Sprint(views, viewsErr, findings, checkErr, err); strings.Contains(output, "SECRET") || strings.Contains(output, "alice") {
				t.Errorf("%q with %q printed %s", tables, rows, output)
			}
		}
	}
}

func TestAWrongDeviceNameIsRefusedAndARightOneShowsTheHeader(t *testing.T) {
	events := "id,os,x\n" + fleet(9, "linux")
	if _, err := newSite(t, "tables: {events: {file: events.csv, device: linux}}", events).open().Views(t.Context()); !strings.Contains(fmt.Sprint(err), "may be a value in a row") {
		t.Errorf("a wrong name gave %v", err)
	}
	views, err := newSite(t, "tables: {events: {file: events.csv, device: id}}", events).open().Views(t.Context())
	if err != nil || views[0].Columns[1].Name != "os" {
		t.Errorf("the right name gave %v, %v", views, err)
	}
}

// DuckDB has other code for text that it knows to be all ASCII, which gives other results.
func TestOneDevicesAccentCannotChangeHowOthersTextIsRead(t *testing.T) {
	for _, value := range []string{"substring(tags[1], -5, 3)", "(tags[1] ILIKE '\u212a%')::TEXT"} {
		var groups []string
		for _, other := range []string{"e", "é"} {
			s := newSite(t, `tables: {events: {file: f.duckdb, device: id}}
views: {v: {device: id, sql: "SELECT id, `+value+` AS os FROM events WHERE id < 3"}}`, "")
			s.sql(`ATTACH '@/f.duckdb'; CREATE TABLE f.events AS FROM (VALUES (1, ['kit']), (2, ['kit']), (3, ['` + other + `'])) t(id, tags)`)
			got, _ := s.exact("v", countByOS)
			groups = append(groups, got)
		}
		if groups[0] == "" || groups[0] != groups[1] {
			t.Errorf("%s gave %q", value, groups)
		}
	}
}

// A Parquet file's Bloom filter tells -0.0 from 0.0, and most writers leave NaN out of its
// minimum and maximum. A reader that trusts them skips a row unless another one matches.
func TestAParquetRowPassesAFilterWhateverOtherRowsHold(t *testing.T) {
	const placeholder = 2.125
	bits := func(x float64) string { return string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(x))) }
	for _, filter := range []string{"zero = 0", "small = 0", "nested.zero = 0", "x > 100", "nested.x > 100"} {
		s := newSite(t, `tables: {events: {file: f.parquet, device: id}}
views: {v: {device: id, sql: "SELECT id, 'linux' AS os FROM events WHERE `+filter+`"}}`, "")
		s.sql(fmt.Sprintf(`COPY (SELECT range AS id, CASE WHEN id < 2 THEN '-0.0' ELSE '1' END::DOUBLE AS zero, zero::FLOAT AS small,
			CASE WHEN id < 2 THEN %v ELSE id %% 9 END::DOUBLE AS x, {x: x, zero: zero} AS nested FROM range(200)) TO '@/f.parquet' (COMPRESSION uncompressed)`, placeholder))
		file, err := os.ReadFile(filepath.Join(s.folder, "f.parquet"))
		if err != nil {
			t.Fatal(err)
		}
		s.write("f.parquet", strings.ReplaceAll(string(file), bits(placeholder), bits(math.NaN())))
		if got, _ := s.exact("v", countByOS); got != "linux, 2;" {
			t.Errorf("%s gave %q", filter, got)
		}
	}
}

// DuckDB looks for bytes in a Bloom filter by their escaped spelling, so it finds them only if some row holds that text.
func TestAParquetRowsBytesAreFoundWhateverOtherRowsHold(t *testing.T) {
	for _, other := range []string{"a", `\xFF`} {
		s := newSite(t, `tables: {events: {file: f.parquet, device: id}}
views:
  v:
    device: id
    sql: SELECT id, 'linux' AS os, '\xFF'::BLOB AS wanted FROM events WHERE bytes = wanted`, "")
		s.sql(`COPY (SELECT range AS id, CASE WHEN id = 0 THEN encode('` + other + `') ELSE '\xFF'::BLOB END AS bytes FROM range(101)) TO '@/f.parquet'`)
		if got, _ := s.exact("v", countByOS); got != "linux, 100;" {
			t.Errorf("beside %s, the groups are %q", other, got)
		}
	}
}

// DuckDB can filter one side of a join by the range of all keys on the other side. It does so
// before a LIMIT or DISTINCT ON, which then picks other rows.
func TestOneDevicesJoinKeyCannotChangeWhichRowsOthersMatch(t *testing.T) {
	for _, join := range []string{"JOIN", "SEMI JOIN"} {
		for _, other := range []string{"0", "8"} {
			s := newSite(t, `tables: {events: {file: e.parquet, device: id}, history: {file: h.parquet, device: id}}
views: {v: {device: id, sql: "SELECT id FROM (SELECT DISTINCT ON (id) * FROM history ORDER BY k) `+join+` events USING (id, k)"}}`, "")
			s.sql(`COPY (FROM (VALUES (1, 7), (2, 7), (3, ` + other + `)) t(id, k)) TO '@/e.parquet';
				COPY (SELECT id, range::INT AS k FROM (VALUES (1), (2)) t(id), range(100)) TO '@/h.parquet'`)
			// The filter does not take effect in every run.
			for range 5 {
				if clipped, unclipped := s.exact("v", "columns: [{name: devices, count: devices}]"); clipped != " 0;" || unclipped != " 0;" {
					t.Fatalf("%s gave %q and %q when the third device's key is %s", join, clipped, unclipped, other)
				}
			}
		}
	}
}

// A file's writer may store one device's value as another's equal one, and these files stand for both outcomes.
func TestEqualValuesInAFileAreReadAlike(t *testing.T) {
	for _, file := range []string{"f.parquet", "f.duckdb"} {
		for _, values := range []string{"to_months(1), '-0.0'::DOUBLE, '-nan'::DOUBLE", "to_days(30), 0::DOUBLE, 'nan'::DOUBLE"} {
			s := newSite(t, "tables: {events: {file: "+file+", device: id}}\n"+`views:
  v: {device: id, sql: "SELECT id, concat_ws(' ', DATE '2027-02-01' + i, s.zero, 1 / s.zero, n) AS os FROM events"}
  whole: {device: id, sql: FROM events}
  rare: {device: id, sql: "SELECT id, waits::TEXT AS os FROM events"}`, "")
			s.sql(`ATTACH '@/f.duckdb'; CREATE TABLE f.events AS SELECT range AS id, i, {zero: z} AS s, n, z AS os, [i] AS waits FROM range(2), (VALUES (` + values + `)) t(i, z, n);
				COPY f.events TO '@/f.parquet'`)
			for view, want := range map[string]string{"v": "2027-03-03 00:00:00 0.0 inf nan, 2;", "whole": "0, 2;"} {
				if got, _ := s.exact(view, countByOS); got != want {
					t.Errorf("%s of %s in %s gave %q", view, values, file, got)
				}
			}
			if _, err := s.prepare("rare", countByOS); !strings.Contains(fmt.Sprint(err), "waits of events has a type that a view cannot use") {
				t.Errorf("a list of intervals gave %v", err)
			}
		}
	}
}

// With a collation, min would pick a or A by the order of a join, which one device with many rows can reverse.
func TestACollationInsideAStoredColumnNeverReachesAView(t *testing.T) {
	s := newSite(t, `tables: {events: {file: f.duckdb, device: id, types: {printed: text}}}
views:
  field: {device: id, sql: "SELECT id, md5(min(s.f)) AS os FROM events GROUP BY id"}
  item: {device: id, sql: "SELECT id, md5(min(l[1])) AS os FROM events GROUP BY id"}
  others: {device: id, sql: "SELECT id, concat(name = 'a', printed = '[a]', plain.f) AS os FROM events"}`, "")
	s.sql(`ATTACH '@/f.duckdb'; CREATE TABLE f.events AS SELECT range AS id, 'A' COLLATE nocase AS name, {f: name} AS s, [name] AS l, l AS printed, {f: '!'} AS plain FROM range(2)`)
	for _, view := range []string{"field", "item"} {
		if _, err := s.prepare(view, countByOS); !strings.Contains(fmt.Sprint(err), "has a type that a view cannot use") {
			t.Errorf("%s gave %v", view, err)
		}
	}
	if got, _ := s.exact("others", countByOS); got != "falsefalse!, 2;" {
		t.Errorf("the other columns gave %q", got)
	}
}

func TestAKeyOfMinusZeroIsPrintedOneWay(t *testing.T) {
	s := newSite(t, eventsTable+"views: {v: {device: id, sql: 'SELECT id, x * 0 AS os FROM events'}}", "id,os,x\na,,-1\nb,,-2\nc,,3\n")
	if got, _ := s.exact("v", countByOS); got != "0, 3;" {
		t.Errorf("the groups are %q", got)
	}
}

// DuckDB may compute a function once for a file's whole dictionary of values, and then one bad value fails for every row.
func TestOneDevicesExtremeValueMakesNoOtherRowMissing(t *testing.T) {
	for _, file := range []string{"f.parquet", "f.duckdb"} {
		s := newSite(t, "tables: {events: {file: "+file+", device: id}}\n"+`views:
  stored: {device: id, sql: "SELECT id, epoch(wait)::INTEGER AS os FROM events"}
  computed: {device: id, sql: "SELECT id, epoch_us(day) AS os FROM events"}`, "")
		s.sql(`ATTACH '@/f.duckdb'; CREATE TABLE f.events AS SELECT range AS id, to_months(CASE WHEN id = 5 THEN 2000000000 ELSE 0 END) AS wait,
			CASE WHEN id = 5 THEN DATE '5877642-06-25 (BC)' ELSE DATE '1970-01-01' END AS day FROM range(5000); COPY f.events TO '@/f.parquet'`)
		for _, view := range []string{"stored", "computed"} {
			if got, _ := s.exact(view, countByOS); got != "0, 4999;" {
				t.Errorf("%s of %s gave %q", view, file, got)
			}
		}
		const byMonth = "group_by: day\nperiods: {day: {by: month}}\nmax_groups: 1\ncolumns: [{name: n, count: devices}]"
		if got, _ := s.exact("events", byMonth); got != "1970-01-01, 4999;" {
			t.Errorf("the months of %s are %q", file, got)
		}
	}
}

// DuckDB ignores the case of names, so the filter's own column could take the place of the device.
func TestAColumnMayHaveANameThatTheQueryUses(t *testing.T) {
	for _, name := range []string{"keep", "Keep", "DEVICE", "K0", "r0"} {
		s := newSite(t, eventsTable+fmt.Sprintf("views: {named: {device: %[1]s, sql: 'SELECT id AS %[1]s, os FROM events'}}", name), "id,os,x\n"+fleet(5, "linux"))
		if got, _ := s.exact("named", countByOS+"where: [{column: os, is: linux}]"); got != "linux, 5;" {
			t.Errorf("with the device in %s, the groups are %q", name, got)
		}
	}
}

// DuckDB prints 2^81 as it prints 2^82, so one device's group could replace the other.
func TestTwoNumbersNeverShareAKey(t *testing.T) {
	const low, high = "2417851639229258300000000", "4835703278458517000000000"
	s := newSite(t, eventsTable+`views: {powers: {device: id, sql: "SELECT id, pow(2, CASE WHEN os = 'rare' THEN 81 ELSE 82 END) AS os FROM events"}}`,
		"id,os,x\n"+fleet(5, "linux")+fleet(1, "rare"))
	if got, _ := s.exact("powers", countByOS+"groups: {os: ["+low+", "+high+"]}"); got != low+", 1;"+high+", 5;" {
		t.Errorf("the groups are %q", got)
	}
}

// DuckDB would choose the type of a column such as build=7 by the values in all folders' names.
func TestOneDevicesFolderChangesNoOtherDevicesValue(t *testing.T) {
	for _, rare := range []string{"8", "beta"} {
		s := newSite(t, "tables: {events: {file: 'f/*/*.parquet', device: id}}\n"+
			`views: {v: {device: id, sql: "SELECT id, build < '10' AS os FROM events WHERE id < 5"}}`, "")
		s.sql("COPY (SELECT range AS id, CASE WHEN id = 5 THEN '" + rare + "' ELSE '7' END AS build FROM range(6)) TO '@/f' (FORMAT parquet, PARTITION_BY build)")
		if got, _ := s.exact("v", countByOS); got != "false, 5;" {
			t.Errorf("beside the build %s, the groups are %q", rare, got)
		}
	}
}

// A file keeps one of two equal values for all rows, and orders a VARIANT's keys by what most rows hold. Text would show both.
func TestAColumnReadAsTextShowsNothingOfOtherRows(t *testing.T) {
	const tables = "tables: {events: {file: f.parquet, device: id, types: {os: text}}}"
	for _, kind := range []string{"FLOAT", "DOUBLE"} {
		s := newSite(t, tables, "")
		s.sql("COPY (SELECT range AS id, CASE WHEN id = 0 THEN '-nan' ELSE 'nan' END::" + kind + " AS os FROM range(100)) TO '@/f.parquet'")
		if got, _ := s.exact("events", countByOS); got != "nan, 100;" {
			t.Errorf("a %s gave %q", kind, got)
		}
	}
	for value, refused := range map[string]bool{
		"[0e0]": true, "{f: 0::FLOAT, g: 1}": true, "MAP {1: to_days(30)}": true, "1::VARIANT": true, "[1]": false, "{DOUBLE: 1}": false, "to_days(30)": false,
	} {
		s := newSite(t, tables, "")
		s.sql("COPY (SELECT 1 AS id, " + value + " AS os) TO '@/f.parquet'")
		if _, err := s.prepare("events", countByOS); refused && !strings.Contains(fmt.Sprint(err), "could depend on other devices' rows") || !refused && err != nil {
			t.Errorf("%s gave %v", value, err)
		}
	}
}
