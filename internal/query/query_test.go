//go:build cgo

package query_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/engine"
)

const (
	datasetStart = "name: fleet\nbudget: {epsilon: 10, delta: 1e-6}\n"
	eventsTable  = "tables: {events: {file: events.csv, device: id, types: {x: number}}}\n"
	countByOS    = "group_by: os\nmax_groups: 1\ncolumns: [{name: devices, count: devices}]\n"
)

// A site is a folder with a data set.
type site struct {
	*testing.T
	folder string
}

func newSite(t *testing.T, tables, events string) site {
	s := site{t, t.TempDir()}
	s.write("dataset.yaml", datasetStart+tables)
	s.write("events.csv", events)
	return s
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) write(name, text string) string {
	path := filepath.Join(s.folder, name)
	s.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// sql runs statements in which @ stands for the folder.
func (s site) sql(text string) {
	s.Helper()
	db, err := engine.Start(s.Context(), "1GB")
	s.must(err)
	_, err = db.Exec(strings.ReplaceAll(text, "@", s.folder))
	s.must(errors.Join(err, db.Close()))
}

func (s site) open() *query.Dataset {
	s.Helper()
	d, err := query.Open(s.Context(), filepath.Join(s.folder, "dataset.yaml"), "")
	s.must(err)
	s.Cleanup(func() { d.Close() })
	return d
}

func (s site) prepare(from, text string) (*query.Query, error) {
	return s.open().Prepare(s.Context(), s.write("query.yaml", "from: "+from+"\nepsilon: 1\n"+text))
}

func (s site) prepared(from, text string) *query.Query {
	s.Helper()
	q, err := s.prepare(from, text)
	s.must(err)
	return q
}

func (s site) release(from, text string) (query.Release, error) {
	q, err := s.prepare(from, text)
	if err != nil {
		return query.Release{}, err
	}
	return q.Release(s.Context())
}

func (s site) charges() []query.Charge {
	balance, err := query.ReadBalance(s.open().Spec)
	s.must(err)
	return balance.Charges
}

// exact returns the answers without noise, as "key: values" with four decimals.
func (s site) exact(from, text string) (clipped, unclipped string) {
	s.Helper()
	q := s.prepared(from, text)
	bounded, free, err := q.Totals(s.Context())
	s.must(err)
	show := func(t answer.Table) (text string) {
		for _, row := range t.Rows {
			text += strings.ReplaceAll(row.Key.ID(), `"`, "")
			for _, cell := range row.Cells {
				text += fmt.Sprint(" ", math.Round(cell.Value*1e4)/1e4)
			}
			text += ";"
		}
		return text
	}
	return show(q.Plan.ExactTable(answer.Floats(bounded))), show(q.Plan.ExactTable(free))
}

func fleet(devices int, os string) (rows string) {
	for i := range devices {
		rows += fmt.Sprintf("%s%d,%s,%d\n", os, i, os, i%10)
	}
	return rows
}

func TestEachKindOfColumnComputesWhatItSays(t *testing.T) {
	s := newSite(t, "tables: {events: {file: events.csv, device: id, types: {x: number, y: number}}}", `id,os,x,y
1,a,2,1
1,a,4,3
1,a,NaN,4
2,a,50,0
2,a,,
3,a,oops,-1
4,b,-8,2
5,b,6,2
,b,9,9
`)
	for column, want := range map[string][2]string{
		"count: devices":                       {"a, 3;b, 2;", "a, 3;b, 2;"},
		"count: rows, max: 2":                  {"a, 5;b, 2;", "a, 6;b, 2;"},
		"sum: x, min: 1, max: 10":              {"a, 16;b, 7;", "a, 56;b, -2;"},
		"sum: x, min: -5, max: 3":              {"a, 6;b, -2;", "a, 56;b, -2;"},
		"mean: x, min: 0, max: 10":             {"a, 6.5;b, 3;", "a, 26.5;b, -1;"},
		"mean: x, weight: y, min: -9, max: 10": {"a, 3.5;b, -1;", "a, 3.5;b, -1;"},
		"shares: [x, y], max: 14":              {"a, 0.7143 0.2857;b, 0.6 0.4;", "a, 0.875 0.125;b, 0.6 0.4;"},
		"count: devices}, {name: d, share: c}, {name: e, rank: c}, {name: f, ratio: [c, d]": {"a, 3 0.6 1 5;b, 2 0.4 2 5;", "a, 3 0.6 1 5;b, 2 0.4 2 5;"},
	} {
		clipped, unclipped := s.exact("events", "group_by: os\nmax_groups: 1\ncolumns: [{name: c, "+column+"}]")
		if clipped != want[0] || unclipped != want[1] {
			t.Errorf("%s: got %q and %q, want %q", column, clipped, unclipped, want)
		}
	}
}

func TestFiltersAndListsWorkOnEveryType(t *testing.T) {
	s := newSite(t, "tables: {events: {file: '*.parquet', device: id}, stored: {file: fleet.duckdb, table: t, device: id}}", "")
	s.sql(`ATTACH '@/fleet.duckdb'; CREATE TABLE fleet.t AS SELECT range AS id, range % 2 = 0 AS even, (range / 10)::FLOAT AS f, range::UBIGINT AS n,
		(range / 4)::DECIMAL(9, 2) AS d, DATE '2027-01-01' + range::INTEGER AS day, TIMESTAMPTZ '2027-01-01 02:00:00+02' + to_hours(range) AS at,
		['it''s', 'no', NULL][1 + range % 3] AS "odd ""name" FROM range(6);
		COPY (FROM fleet.t LIMIT 3) TO '@/a[1].parquet'; COPY (FROM fleet.t OFFSET 3) TO '@/b.parquet'`)
	for text, want := range map[string]string{
		"where: [{column: EVEN, is: yes}, {column: n, above: 0}]":         " 2;",
		"where: [{column: f, is: 0.1}]":                                   " 1;",
		"where: [{column: day, at_least: 2027-01-02, below: 2027-01-05}]": " 3;",
		"where: [{column: at, at_most: 2027-01-01T03:00:00+01:00}]":       " 3;",
		`where: [{column: odd "name, is_not: [no, "') OR true --"]}]`:     " 4;",
		`where: [{column: odd "name, missing: true}]`:                     " 2;",
		"where: [{column: n, is: 77}]":                                    " 0;",
		"group_by: [d]\ngroups: {d: [10, 0.50, 0.5, 1]}":                  "0.5, 1;1, 1;10, 0;",
		"group_by: [f, at]\ngroups: {f: 0.1, at: 2027-01-01 01:00:00}":    "0.1,2027-01-01 01:00:00, 1;",
		"group_by: ['odd \"name']":                                        "it's, 2;no, 2;, 2;",
	} {
		for _, from := range []string{"events", "stored"} {
			if got, _ := s.exact(from, text+"\nmax_groups: 1\ncolumns: [{name: devices, count: devices}]"); got != want {
				t.Errorf("%s from %s: got %q, want %q", text, from, got, want)
			}
		}
	}
}

func TestCSVAsPeopleSaveItGivesTheCleanResult(t *testing.T) {
	const clean = "id,os,x\n1,é,1234.5\n2,é,0.5\n"
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{
		clean, "\ufeff" + clean, little, big, strings.TrimSpace(clean), strings.Replace(clean, "é", "e\u0301", 1),
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), strings.ReplaceAll(clean, ",", "\t"),
		"Export, January\n\n" + clean, "\r\nExport,,\r\n,,\r\nid,os,x\r\n1,é,1234.5\r\n\r\n,,\r\n2,é,0.5\r\n\r\n",
		"ID;OS;X\n1;é;1.234,5\n2;é;0,5\n", "id , os , x,\n 1 , é ,\"1,234.5\",\n2,é\u00a0, 0.5,\n",
		"id,os,x,note\n1,é,1234.5,\"two\nlines\"\n2,é,0.5,13\" screen\n",
		"id,os,x\r\n1,é,1234.5\n2,é,0.5\r\n", "id,os,x\n1,é,1234.5\n \t \n2,é,0.5\n  ",
		"\"id\" ,  \"os\" ,  \"x\" \n\"1\" ,  \"é\" ,  \"1234.5\"\n2,é,0.5\n",
	} {
		got, _ := newSite(t, eventsTable, text).exact("events", "group_by: os\nmax_groups: 1\ncolumns: [{name: c, sum: x, min: 0, max: 2048}]")
		if got != "é, 1235;" {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestAmbiguousCellsStopTheQueryUntilTheTableExplainsThem(t *testing.T) {
	const events = "id;day;x\n1;03/01/2027;1.234\n2;2027-01-03;2,5\n"
	const text = "group_by: day\nmax_groups: 1\ncolumns: [{name: c, sum: x, min: 0, max: 2048}]"
	table := func(settings string) string {
		return "tables: {events: {file: events.csv, device: id, types: {x: number, day: date}, " + settings + "}}"
	}
	for settings, want := range map[string]string{`decimal: ","`: "set date_format", `date_format: "%d/%m/%Y"`: "set decimal"} {
		s := newSite(t, table(settings), events)
		if _, err := s.release("events", text+"\nwhere: [{column: x, below: 0}]"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the release gave %v", settings, err)
		}
		if findings, _ := s.open().Check(t.Context()); !strings.Contains(fmt.Sprint(findings), want) {
			t.Errorf("%s: check gave %v", settings, findings)
		}
	}
	if got, _ := newSite(t, table(`decimal: ",", date_format: "%d/%m/%Y"`), events).exact("events", text); got != "2027-01-03, 1236.5;" {
		t.Errorf("got %q", got)
	}
}

func TestARepeatedQueryIsFreeUntilTheDataChanges(t *testing.T) {
	events := "id,os,x\n" + fleet(300, "linux") + fleet(1, "plan9")
	s := newSite(t, eventsTable, events)
	first, err := s.release("events", countByOS)
	s.must(err)
	if len(first.Rows) != 1 || *first.Rows[0].Key[0] != "linux" || first.Stored {
		t.Fatalf("got %+v; the group of one device must be withheld", first)
	}
	s.write("events.csv", events)
	again, err := s.release("EVENTS", "title: Reworded\ngroup_by: [OS]\nmax_groups: 1\ncolumns: [{name: n, count: devices}, {name: place, rank: n}]")
	s.must(err)
	if !again.Stored || !reflect.DeepEqual(again.Rows[0].Cells[0], first.Rows[0].Cells[0]) || len(s.charges()) != 1 {
		t.Errorf("the repeat gave %+v, and the charges are %+v", again, s.charges())
	}
	s.write("events.csv", strings.Replace(events, "plan9,0", "plan9,1", 1))
	if changed, err := s.release("events", countByOS); err != nil || changed.Stored || len(s.charges()) != 2 {
		t.Errorf("new data gave %+v, %v", changed, err)
	}
}

func TestFaultyQueriesAreNamedAndCostNothing(t *testing.T) {
	s := newSite(t, eventsTable+`views:
  outside: {device: id, sql: "FROM read_csv('other.csv')"}
  two: {device: id, sql: "FROM events; DROP VIEW events"}
  quoted: {device: id, sql: "FROM 'events.csv'"}
  dotted: {device: id, sql: FROM events.csv}
  recent: {device: id, sql: FROM events WHERE year(current_date) > x}
  first: {device: id, sql: FROM events LIMIT 5}
  sampled: {device: id, sql: FROM events USING SAMPLE 5}
  loop: {device: id, sql: FROM loop}
  anonymous: {device: id, sql: SELECT os FROM events}`, "id,os,x\n1,linux,2\n")
	for _, c := range [][3]string{
		{"event", countByOS, `query.yaml:1: from: the data set has no view`},
		{"events", "columns: [{name: m, mean: z, min: 0, max: 1}]", `query.yaml:3: columns[0].mean: in events, there is no column "z"`},
		{"events", "columns: [{name: m, sum: os, min: 0, max: 1}]", "os is of type text, not a number"},
		{"events", countByOS + "where: [{column: x, above: ten}]", `query.yaml:6: where[0].above: "ten" does not suit x`},
		{"events", countByOS + "where: [{column: id, is: 1}]", "id identifies devices"},
		{"events", countByOS + "delta: 0", "needs a delta above 0"},
		{"outside", countByOS, "dataset.yaml:5: views.outside.sql: it reads from \"read_csv\""},
		{"quoted", countByOS, "declare each file under tables"},
		{"dotted", countByOS, "declare each file under tables"},
		{"recent", countByOS, "current_date would change the rows"},
		{"first", countByOS, "one device displace another"},
		{"sampled", countByOS, "one device displace another"},
		{"two", countByOS, "one SELECT statement"},
		{"loop", countByOS, "views.loop.sql"},
		{"anonymous", countByOS, `views.anonymous.device: there is no column "id"`},
	} {
		if _, err := s.release(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("got %v, want %q", err, c[2])
		}
	}
	if charges := s.charges(); len(charges) != 0 {
		t.Errorf("the charges are %+v", charges)
	}
}

func TestARowOnWhichAViewFailsIsMissingAndOnlyCheckSaysSo(t *testing.T) {
	const view = "views: {v: {device: id, sql: 'SELECT id, os, CAST(x AS INTEGER) AS n FROM events'}}"
	const total = "columns: [{name: total, sum: n, min: 0, max: 9}]"
	for cell, problems := range map[string]int{"SECRET": 1, "": 0} {
		s := newSite(t, "tables: {events: {file: events.csv}}\n"+view, "id,os,x\n1,linux,4\n7,plan9,"+cell+"\n")
		if _, err := s.release("v", total); err != nil {
			t.Errorf("%q gave %v", cell, err)
		}
		if got, _ := s.exact("v", total); got != " 4;" {
			t.Errorf("%q gave the total %q", cell, got)
		}
		findings, err := s.open().Check(t.Context())
		text := fmt.Sprint(findings)
		if err != nil || strings.Count(text, `fails on some rows with "Conversion Error"`) != problems || strings.Contains(text, "SECRET") {
			t.Errorf("for %q, check gave %s, %v", cell, text, err)
		}
	}
}

func TestAReleaseThatFailedIsPaidForOnceUntilTheDataChanges(t *testing.T) {
	events := "id,os,x\n" + strings.Repeat(fleet(50, "linux"), 1000) // The first rows are tried at no cost.
	s := newSite(t, eventsTable, events+"7,SECRET,1,2,3\n")
	for range 2 {
		if _, err := s.release("events", countByOS); err == nil || strings.Contains(err.Error(), "SECRET") || len(s.charges()) != 1 {
			t.Fatalf("got %v, and the charges %+v", err, s.charges())
		}
	}
	if findings, _ := s.open().Check(t.Context()); !strings.Contains(fmt.Sprint(findings), "line 50002: the row has 5 cells") {
		t.Errorf("check gave %v", findings)
	}
	s.write("events.csv", events)
	if _, err := s.release("events", countByOS); err != nil || len(s.charges()) != 2 {
		t.Errorf("got %v, and the charges %+v", err, s.charges())
	}
}

func TestEachSpellingOfACellHasOneReadingOrIsRefused(t *testing.T) {
	for _, c := range []struct{ kind, settings, cell, want string }{
		{"number", "", `"3,125"`, "set decimal"},
		{"number", `decimal: "."`, `"3,125"`, "3125, 2;"},
		{"number", `decimal: ","`, `"3,125"`, "3.125, 2;"},
		{"date", "", "4 Jan 2027", "2027-01-04, 2;"},
		{"date", "", "04-Jan-27", "2027-01-04, 2;"},
		{"date", "", `"January 4, 2027"`, "2027-01-04, 2;"},
		{"date", "", "unknown", "no cell of os"},
		{"number", "", "$12.50", "12.5, 2;"},
		{"date", "", "Jan 1 2000", "2000-01-01, 2;"},
		{"date", "", "02/01/27", "set date_format"},
		{"date", `date_format: "%d/%m/%Y"`, "02/01/27", "2027-01-02, 2;"},
		{"timestamp", "", "2027-06-01 12:00:00 BST", "line 2: a time ends in an abbreviation"},
		{"timestamp", "", "2027-01-01T23:30:00-02:00", "2027-01-02 01:30:00, 2;"},
		{"date", "", "2027-01-01T23:30:00-02:00", "2027-01-02, 2;"},
		{"boolean", "", "Yes", "true, 2;"},
		{"date", "", "46391", "a bare number"},
		{"timestamp", "", "1799020800", "a bare number"},
		{"date", `date_format: "%Y%m%d"`, "20270104", "2027-01-04, 2;"},
		{"text", "", "\"a\r\n  \nb\"", `a\nb, 2;`},
	} {
		s := newSite(t, fmt.Sprintf("tables: {events: {file: events.csv, device: id, types: {os: %s}, %s}}", c.kind, c.settings),
			fmt.Sprintf("id,os\n1,%[1]s\n2,%[1]s\n", c.cell))
		if _, err := s.release("events", countByOS); err != nil {
			if !strings.Contains(err.Error(), c.want) {
				t.Errorf("%+v gave %v", c, err)
			}
		} else if got, _ := s.exact("events", countByOS); got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestAListAsPeopleTypeItGivesTheCleanResult(t *testing.T) {
	s := newSite(t, eventsTable, "id,os,x\n1,no,1\n2,1.10,1\n3,1.1,1\n")
	if got, _ := s.exact("events", countByOS+"groups:\n  OS:\n  - ' no '\n  -\n  - 1.10\n"); got != "1.10, 1;no, 1;" {
		t.Errorf("got %q", got)
	}
}

func TestAFirstRowIsNeverShownAsAHeader(t *testing.T) {
	s := newSite(t, "tables: {events: {file: events.csv}}\nviews: {v: {device: id, sql: FROM events}}", "a1,SECRET,linux\na2,other,linux\n")
	if _, err := s.prepare("v", countByOS); err == nil || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got %v", err)
	}
	s.write("events.csv", "Export, January\nid,os\n1,linux\n2,linux\n")
	if got, _ := s.exact("v", countByOS); got != "linux, 2;" {
		t.Errorf("below a title, got %q", got)
	}
}

func TestFiltersCannotFindAFaultyRowOfAStoredTable(t *testing.T) {
	s := newSite(t, "tables: {damaged: {file: t.parquet, device: id}, extreme: {file: fleet.duckdb, table: t, device: id},\n"+
		"  plain: {file: fleet.duckdb, device: id}}", "")
	s.sql(`ATTACH '@/fleet.duckdb'; CREATE TABLE fleet.t AS FROM (VALUES (1, 'linux', 'plain', now()), (2, 'linux', 'words', now()),
		(3, 'plan9', 'SECRET', TIMESTAMPTZ '294247-01-10 04:00:54.775806+00'),
		(4, 'zos', '', make_timestamptz(-9223372036854775806)), (5, 'zos', '', make_timestamptz(-9223372036854775806))) t(id, os, note, seen);
		CREATE TABLE fleet.plain AS SELECT id, os, make_timestamp(epoch_us(seen)) AS seen FROM fleet.t;
		COPY (SELECT id, os, note FROM fleet.t) TO '@/t.parquet' (COMPRESSION uncompressed)`)
	content, err := os.ReadFile(filepath.Join(s.folder, "t.parquet"))
	s.must(err)
	s.write("t.parquet", strings.Replace(string(content), "SECRET", "SECR\xffT", 1))
	for _, system := range []string{"plan9", "linux", "zos", "zzz"} {
		text := "where: [{column: os, is: " + system + "}]\nmax_groups: 1\ncolumns: [{name: n, count: devices}]\ngroup_by: "
		if _, err := s.release("damaged", text+"note"); err == nil || strings.Contains(err.Error(), "SECR") {
			t.Errorf("the damaged file gave %v for %s", err, system)
		}
		for _, text := range []string{text, strings.Replace(text, "}]", "}, {column: seen, above: 2020-01-01}]", 1)} {
			for _, from := range []string{"extreme", "plain"} {
				if _, _, err := s.prepared(from, text+"seen").Totals(t.Context()); err != nil {
					t.Errorf("%s gave %v for %s", from, err, text)
				}
			}
		}
	}
}

func TestEachVersionOfAViewIsChargedEvenIfItFails(t *testing.T) {
	s := newSite(t, "", "id,os\n"+strings.Repeat("1,linux\n", 50_000)+"1,too,many\n") // The first rows are tried at no cost.
	for _, c := range []struct {
		key     string
		charges int
	}{{"lower(os)", 1}, {"upper(os)", 2}, {"lower(os)", 2}} {
		s.write("dataset.yaml", datasetStart+"tables: {events: {file: events.csv}}\nviews: {v: {device: id, sql: 'SELECT id, "+c.key+" AS os FROM events'}}")
		if got, err := s.release("v", countByOS); err == nil || got.Stored || len(s.charges()) != c.charges {
			t.Errorf("%+v gave %+v, %v, and the charges %+v", c, got, err, s.charges())
		}
	}
}

func TestRenamingAPartitionChangesTheData(t *testing.T) {
	s := newSite(t, "tables: {events: {file: 'logs/*/*.parquet', device: id}}", "")
	s.sql("COPY (SELECT range AS id, 'linux' AS os FROM range(300)) TO '@/logs' (FORMAT parquet, PARTITION_BY os)")
	_, err := s.release("events", countByOS)
	s.must(err)
	s.must(os.Rename(filepath.Join(s.folder, "logs", "os=linux"), filepath.Join(s.folder, "logs", "os=bsd")))
	if got, err := s.release("events", countByOS); err != nil || len(got.Rows) != 1 || *got.Rows[0].Key[0] != "bsd" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAHugeWeightLeavesAMeanAsItIs(t *testing.T) {
	s := newSite(t, "tables: {events: {file: t.parquet, device: id}}", "")
	s.sql("COPY (SELECT 1 AS id, 7 AS x, 1e18::BIGINT AS whole, 1e18 AS real) TO '@/t.parquet'")
	if got, _ := s.exact("events", "columns: [{name: a, mean: x, weight: whole, min: 0, max: 9}, {name: b, mean: x, weight: real, min: 0, max: 9}]"); got != " 7 7;" {
		t.Errorf("got %q", got)
	}
}

func TestNoiseIsForNoMoreGroupsThanAreListed(t *testing.T) {
	q, err := newSite(t, eventsTable, "id,os,x\n").prepare("events", "group_by: os\ngroups: {os: [a, b]}\nmax_groups: 9\ncolumns: [{name: n, count: devices}]")
	if err != nil || q.Plan.Shape.Groups != 2 {
		t.Errorf("got %+v, %v", q, err)
	}
}
