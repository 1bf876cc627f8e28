//go:build cgo

package query_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// folderOf makes a data set whose view v reads Parquet files, one for each SELECT. The file of the last one sorts first.
func folderOf(t *testing.T, settings, view string, selects ...string) site {
	s := newSite(t, fmt.Sprintf("tables:\n  events: {file: 'part*.parquet', device: id, %s}\n  machines: {file: events.csv, public: true, types: {kind: text}}\n"+
		"views: {v: {device: id, sql: %q}}", settings, view), "kind,model\nk,m\n")
	var copies string
	for i, rows := range selects {
		copies += fmt.Sprintf("COPY (%s) TO '@/part%d.parquet';", rows, 9-i)
	}
	s.sql(copies)
	return s
}

func (s site) wantGroups(want string) {
	s.Helper()
	if got, _ := s.exact("v", countByOS); got != want {
		s.Errorf("the groups are %q, want %q", got, want)
	}
}

func (s site) wantRefusal(want string) {
	s.Helper()
	if _, err := s.prepare("v", countByOS); !strings.Contains(fmt.Sprint(err), want) {
		s.Errorf("got %v, want %q", err, want)
	}
}

func TestOneDevicesFileChangesNoOtherDevicesType(t *testing.T) {
	const others = "SELECT range AS id, 7::INTEGER AS x FROM range(3)"
	for value, c := range map[string]struct{ settings, os, want string }{
		"7::BIGINT":   {"", "x * 1000000000", "7000000000, 3;"},
		"7::UTINYINT": {"", "x * 1000000000", "7000000000, 3;"},
		"0.5::DOUBLE": {"types: {x: number}", "x::TEXT", "7.0, 3;"},
		"'beta'":      {"types: {x: number}", "x < '10'", "true, 3;"},
		"[true]":      {"types: {x: text}", "x", "7, 3;"},
	} {
		t.Run(value, func(t *testing.T) {
			view, own := "SELECT id, "+c.os+" AS os FROM events WHERE id < 3", "SELECT 3 AS id, "+value+" AS x"
			folderOf(t, c.settings, view, others).wantGroups(c.want)
			folderOf(t, c.settings, view, others, own).wantGroups(c.want)
			if c.settings != "" {
				folderOf(t, "", view, others, own).wantRefusal("events store x in different types; set its type under types")
			}
		})
	}
}

func TestADeclaredTypeConvertsEachFileByItself(t *testing.T) {
	files := []string{"SELECT 1 AS id, 1234 AS x", "SELECT 2 AS id, '1,234.0' AS X", "SELECT 3 AS id, 1234e0 AS x", "SELECT 4 AS id, 'oops' AS x", "SELECT 5 AS id"}
	s := folderOf(t, "types: {x: number}", "SELECT id, x AS os FROM events WHERE x > 0", files...)
	s.wantGroups("1234, 3;")
	if findings, err := s.open().Check(t.Context()); err != nil || !strings.Contains(fmt.Sprint(findings), "1 cells of x do not have its type") {
		t.Errorf("check gave %v, %v", findings, err)
	}
	// As text, 1 and 1.0 would be two devices.
	folderOf(t, "types: {id: text}", "FROM events", "SELECT 1 AS id, 'a' AS os", "SELECT 1e0 AS id, 'a' AS os").wantRefusal("set it to number")
}

func TestOneDevicesColumnsChangeNoOtherDevicesRows(t *testing.T) {
	const others = "SELECT range // 2 AS id, 'k' AS kind, (range % 2)::TEXT AS a, (1 - range % 2)::TEXT AS b FROM range(6)"
	const own = "SELECT 3 AS id, 'k' AS kind, '0' AS b, '0' AS a"
	for i, c := range []struct {
		added, view, want string
		refused           bool
	}{
		{"gpu", "SELECT *, a AS os FROM events JOIN machines USING (kind) WHERE a = '0'", "0, 3;", false},
		{"gpu", "SELECT id, a AS os FROM events QUALIFY row_number() OVER (PARTITION BY id) = 1", "0, 3;", false},
		{"gpu", "SELECT id, a AS os FROM (SELECT DISTINCT ON (id) * FROM events)", "0, 3;", false},
		{"gpu", "SELECT id, min(a) AS os FROM events GROUP BY 1 UNION ALL SELECT id, '0' FROM events", "0, 3;", false},
		{"gpu", "FROM events t(id, kind, os) WHERE os = '0'", "0, 3;", true},
		{"gpu", "WITH w(id, kind, os) AS (FROM events) FROM w WHERE os = '0'", "0, 3;", true},
		{"gpu", "SELECT id, len(e::TEXT) AS os FROM events e", "36, 3;", true},
		{"gpu", "SELECT id, a AS os FROM (SELECT DISTINCT ON (id) * FROM events ORDER BY 3)", "0, 3;", true},
		{"gpu", "SELECT id, a AS os FROM (SELECT DISTINCT ON (id) * FROM events ORDER BY ALL)", "0, 3;", true},
		{"gpu", "SELECT id, kind AS os FROM events l NATURAL JOIN events r", "k, 3;", true},
		{"", "SELECT id, os FROM (SELECT id, kind, a AS os, b FROM events EXCEPT FROM events)", "", true},
		{"os", "SELECT *, kind AS os FROM events", "k, 3;", true},
		{"os", "SELECT * RENAME (kind AS os) FROM events", "k, 3;", true},
		{"user", "SELECT id, user AS os FROM events", "duckdb, 3;", true},
		{"k", "SELECT id, kind AS k, upper(k) AS os FROM events", "K, 3;", true},
		{"model", "SELECT id, model AS os FROM (FROM events JOIN machines USING (kind))", "m, 3;", true},
		{"kind_1", "SELECT id, kind_1 AS os FROM (FROM events e JOIN machines m ON e.kind = m.kind)", "k, 3;", true},
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) { // The name becomes a folder's, where = would make a partition.
			t.Log(c.view)
			view, own := "FROM ("+c.view+") WHERE id < 3", own
			if c.added != "" {
				own += ", 'x' AS " + c.added
			}
			folderOf(t, "", view, others).wantGroups(c.want)
			if !c.refused {
				folderOf(t, "", view, others, own).wantGroups(c.want)
				return
			}
			folderOf(t, "", view, others, own).wantRefusal("to read, under columns")
			folderOf(t, "columns: [id, kind, a, b]", view, others, own).wantGroups(c.want)
		})
	}
}

func TestAColumnThatWasAddedLaterIsMissingInEarlierFiles(t *testing.T) {
	files := []string{"SELECT range AS id FROM range(4, 6)", "SELECT 2::BIGINT AS id, 'a' AS os", "SELECT 'a' AS OS, 3 AS id"}
	folderOf(t, "", "SELECT id, coalesce(os, 'none') AS os FROM events", files...).wantGroups("a, 2;none, 2;")
	folderOf(t, "columns: [id, gpu]", "FROM events", files...).wantRefusal(`there is no column "gpu"`)
}

// untypedFolder is [folderOf] with Arrow's null type wherever a SELECT has NULL::TINYINT. DuckDB cannot
// write that type, so this replaces INT_8 in each file's schema, and corrects the length of its footer.
func untypedFolder(t *testing.T, settings, view string, selects ...string) site {
	s := folderOf(t, settings, view, selects...)
	for i := range selects {
		name := fmt.Sprintf("part%d.parquet", 9-i)
		file, err := os.ReadFile(filepath.Join(s.folder, name))
		s.must(err)
		end := len(file) - len("sizePAR1")
		start := end - int(binary.LittleEndian.Uint32(file[end:]))
		footer := strings.ReplaceAll(string(file[start:end]), "\x25\x1e\x00", "\x6c\xbc\x00\x00\x00")
		s.write(name, string(file[:start])+footer+string(binary.LittleEndian.AppendUint32(nil, uint32(len(footer))))+"PAR1")
	}
	return s
}

func TestWhatAFileStoresWithoutATypeFitsAnyOther(t *testing.T) {
	for _, c := range []struct{ untyped, typed, os, want string }{
		{"NULL::TINYINT", "'a'", "coalesce(x, 'none')", "a, 2;none, 2;"},
		{"NULL::TINYINT", "5", "coalesce(x + 1, 0)", "0, 2;6, 2;"},
		{"[]::TINYINT[]", "['a']", "list_contains(x, 'a')", "false, 2;true, 2;"},
		{"[]::TINYINT[]", "[[{a: 1.5}]]", "coalesce(x[1][1].a, 0)", "0, 2;1.5, 2;"},
		{"[{'a, (\"': 1, b: NULL::TINYINT}]", "[{'a, (\"': NULL::TINYINT, b: 'c'}]", `concat(x[1]."a, (""", x[1].b)`, "1, 2;c, 2;"},
		{"MAP {'k': NULL::TINYINT}", "MAP {'k': 'a'}", "coalesce(x['k'], 'none')", "a, 2;none, 2;"},
	} {
		untyped, typed := "SELECT range AS id, "+c.untyped+" AS x FROM range(2)", "SELECT range AS id, "+c.typed+" AS x FROM range(2, 4)"
		untypedFolder(t, "", "SELECT id, "+c.os+" AS os FROM events t(id, x)", untyped, typed).wantGroups(c.want)
	}
	// The last type cannot be used, and leaving its column out would take a away from the other file.
	for _, other := range []string{"{a: 'one', b: 1}", "{a: 1, c: 1}", "[1]", "{a: 1, b: INTERVAL 1 DAY}"} {
		untypedFolder(t, "", "FROM events", "SELECT 1 AS id, {a: 1, b: NULL::TINYINT} AS x", "SELECT 2 AS id, "+other+" AS x").wantRefusal("store x in different types")
	}
}

func TestTheFirstDeviceWithAValueChangesNoOtherDevicesRows(t *testing.T) {
	const others = "SELECT range AS id, NULL::TINYINT AS x, []::TINYINT[] AS l, {a: 7, b: NULL::TINYINT} AS s FROM range(2)"
	const view = "WITH w AS (SELECT DISTINCT * FROM events) SELECT id, %s AS os FROM w WHERE id < 2 GROUP BY id, x, l, s"
	const accepted, want = "concat(x IS NULL, count(x), coalesce(x::TEXT, 'none'), len(l), l[1]::TEXT IS NULL, s.a, s.b IS NULL)", "true0none0true7true, 2;"
	untypedFolder(t, "", fmt.Sprintf(view, accepted), others).wantGroups(want)
	untypedFolder(t, "columns: [s, l, x, id]", fmt.Sprintf(view, accepted), others).wantGroups(want)
	for _, value := range []string{"0.5::DOUBLE", "[1]"} {
		own := fmt.Sprintf("SELECT 2 AS id, %[1]s AS x, [%[1]s] AS l, {a: 1, b: %[1]s} AS s", value)
		untypedFolder(t, "", fmt.Sprintf(view, accepted), others, own).wantGroups(want)
	}
	for _, os := range []string{"coalesce(x, '1')", "coalesce(x, 1)", "coalesce(s.b, '1')", "coalesce(l[1], '1')", "x = 'a' OR true", "x + 1", "concat(x)", "hash(x)", "s::TEXT", "[x]::JSON"} {
		untypedFolder(t, "", fmt.Sprintf(view, os), others).wantRefusal("no file has a type for")
	}
	untypedFolder(t, "types: {x: text}", fmt.Sprintf(view, "coalesce(x, 'none')"), others).wantGroups("none, 2;")
	s := untypedFolder(t, "types: {x: number}", fmt.Sprintf(view, "coalesce(x, 1)"), others)
	_, err := s.release("v", countByOS)
	s.must(err)

	// The type is followed through other views.
	const views = "tables: {events: {file: 'part*', device: id}}\nviews: {w: {device: id, sql: 'SELECT id, x AS y FROM events'}, v: {device: id, sql: %q}}"
	s.write("dataset.yaml", datasetStart+fmt.Sprintf(views, "SELECT id, y IS NULL AS os FROM w"))
	s.wantGroups("true, 2;")
	s.write("dataset.yaml", datasetStart+fmt.Sprintf(views, "SELECT id, y AS os FROM w UNION ALL SELECT id, '1' FROM w"))
	s.wantRefusal("no file has a type for")
}

// As text the listed groups would be 1, 10, 2, and with one device's integer 1, 2, 10.
func TestAColumnWithoutATypeIsNoKeyOfGroups(t *testing.T) {
	const rows = "SELECT range AS id, NULL::TINYINT AS os FROM range(2)"
	s := untypedFolder(t, "", "SELECT id, first(s.b) AS OS FROM (SELECT id, {b: os} AS s FROM events) GROUP BY id", rows)
	for _, from := range []string{"events", "v"} {
		if _, err := s.prepare(from, countByOS+"groups: {os: [1, 2, 10]}"); !strings.Contains(fmt.Sprint(err), "how the groups are sorted") {
			t.Errorf("grouping %s gave %v", from, err)
		}
	}
	untypedFolder(t, "", "SELECT id, 'a' AS os, os AS x FROM events", rows).wantGroups("a, 2;")
	for settings, view := range map[string]string{"types: {os: text}": "FROM events", "": "SELECT id, os::TEXT AS os FROM events"} {
		untypedFolder(t, settings, view, rows).prepared("v", countByOS)
	}
}

func TestAFieldKeepsItsValueWhenItsNameLooksLikeAType(t *testing.T) {
	const rows = `SELECT range AS id, {'cpu[0]': 1, 'n (INTEGER)': 2, "ENUM('": {"')": 3}, '"NULL",': 4, BIT: 5, z: %s} AS s FROM range(%s)`
	const view = `SELECT id, concat(s."cpu[0]", s."n (INTEGER)", s."ENUM('"."')", s."""NULL"",", s.BIT) AS os FROM events`
	untyped := fmt.Sprintf(rows, "NULL::TINYINT", "2")
	untypedFolder(t, "", view, untyped).wantGroups("12345, 2;")
	untypedFolder(t, "", view, untyped, fmt.Sprintf(rows, "1", "2, 3")).wantGroups("12345, 3;")
}

func TestTimesOfEveryUnitAreReadInMicroseconds(t *testing.T) {
	const view = "SELECT id, concat(t, ' ', l[1] = t) AS os FROM events WHERE id < 2"
	file := func(ids, time string) string {
		return fmt.Sprintf("SELECT range AS id, %[2]s AS t, [%[2]s] AS l FROM range(%[1]s)", ids, time)
	}
	nanoseconds := file("2", "TIMESTAMP_NS '2027-01-01 23:59:59.999999999'")
	const want = "2027-01-01 23:59:59.999999 true, 2;"
	folderOf(t, "", view, nanoseconds).wantGroups(want)
	folderOf(t, "", view, nanoseconds, file("2, 3", "TIMESTAMP '9999-12-31'"), file("3, 4", "TIMESTAMP_MS '2027-01-01'")).wantGroups(want)
}

func TestAFileWithoutRowsDecidesNothing(t *testing.T) {
	const empty = "SELECT 0e0 AS os, 0e0 AS id WHERE false"
	folderOf(t, "", "FROM events t(id, os)", "SELECT range AS id, 'a' AS os FROM range(2)", empty).wantGroups("a, 2;")
	folderOf(t, "", "FROM events", empty).wantGroups("")
}

func TestAColumnOfMixedTypesStopsOnlyWhatItCouldChange(t *testing.T) {
	s := folderOf(t, "", "SELECT DISTINCT * FROM events", "SELECT 1 AS id, 'a' AS os, 1 AS x", "SELECT 2 AS id, 'a' AS os, 1e0 AS x")
	const want = "the files of events store x in different types"
	if got, _ := s.exact("events", countByOS); got != "a, 2;" {
		t.Errorf("a query of other columns gave %q", got)
	}
	s.wantRefusal(want)
	if _, err := s.prepare("events", strings.Replace(countByOS, "os", "x", 1)); !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("a query of the column gave %v", err)
	}
	findings, err := s.open().Check(t.Context())
	if err != nil || !strings.Contains(fmt.Sprint(findings[0]), want) || strings.Contains(fmt.Sprint(findings), ".parquet") {
		t.Errorf("check gave %v, %v; it must name the column, and no path, whose folders may be cells", findings, err)
	}
	folderOf(t, "", "FROM events", "SELECT 1 AS id, 'a' AS os", "SELECT 'b' AS id, 'a' AS os").wantRefusal("store id in different types")
}

func TestRefusalsOfParquetSayWhatToWrite(t *testing.T) {
	s := folderOf(t, "", "SELECT id, DATE '2027-01-01' + n AS os FROM events", "SELECT 1 AS id, 1 AS n")
	s.wantRefusal("DuckDB has no +(DATE, BIGINT); correct the arguments, or cast")
	s.must(os.Mkdir(filepath.Join(s.folder, "parts.parquet"), 0o700))
	s.wantRefusal("names a folder; write a pattern")
}

func TestOneDevicesFileOutsideThePartitionsHidesNoOtherDevicesFolder(t *testing.T) {
	s := newSite(t, "tables: {events: {file: 'f/*/*.parquet', device: id}}\nviews: {v: {device: id, sql: FROM events}}", "")
	s.sql(`COPY (SELECT range AS id, 'linux' AS os FROM range(3)) TO '@/f' (FORMAT parquet, PARTITION_BY os);
		COPY (SELECT range AS id, 'bsd' AS os FROM range(3, 5)) TO '@/f/other' (FORMAT parquet, PER_THREAD_OUTPUT)`)
	s.wantGroups("bsd, 2;linux, 3;")
}

func TestOneDevicesTextCannotMoveOrAddTheColumnsOfAView(t *testing.T) {
	const tables = "tables: {events: {file: 'part*', device: id, %s}}\nviews: {v: {device: id, sql: %q}}"
	const object = `{"id":1,"a":"x"}` + "\n"
	for view, files := range map[string][]string{
		"FROM events t(id, os)":         {"part1.csv", "id,b,a\n2,y,x\n", "part2.csv", "id,a,b\n1,x,y\n"},
		"SELECT *, a AS os FROM events": {"part.jsonl", strings.Repeat(`{"id":2,"a":"x","os":"y"}`+"\n", 1000) + object},
	} {
		s := newSite(t, fmt.Sprintf(tables, "", view), "")
		for i := 0; i < len(files); i += 2 {
			s.write(files[i], files[i+1])
		}
		s.wantRefusal("one device")
		s.write("dataset.yaml", datasetStart+fmt.Sprintf(tables, "columns: [id, a]", view))
		s.wantGroups("x, 2;")
	}
}

func TestOneDevicesObjectsCannotRemoveTheColumnsOfAView(t *testing.T) {
	// Without b, each device would have one distinct row. The view also has another use for the name kind.
	const view = "SELECT id, count(*) AS os FROM (SELECT DISTINCT * FROM events) JOIN machines USING (kind) GROUP BY id"
	s := newSite(t, "tables: {events: {file: 'part*'}, machines: {file: events.csv, public: true}}\nviews: {v: {device: id, sql: '"+view+"'}}", "kind,model\nk,m\n")
	var others string
	for i := range 4 {
		others += fmt.Sprintf(`{"id":%d,"kind":"k","b":%d}`+"\n", i/2, i)
	}
	s.write("part.jsonl", others)
	s.wantGroups("2, 2;")
	s.write("part.jsonl", strings.Repeat(`{"id":7,"kind":"k"}`+"\n", 1000)+others)
	s.wantRefusal("may all be one device's")
}

func TestTheDevicesOfTheFirstObjectsAreToldApartAsInARelease(t *testing.T) {
	for _, c := range []struct{ to, id, same, other string }{
		{"number", "1", "1.0", "2"},
		{"number", "0", "-0.0", "2"},
		{"number", "1", `"oops"`, "2"},
		{"text", "1", `"Total"`, "1.0"},
		{"date", `"2027-01-01"`, `"2027-01-01 08:00"`, `"2027-01-02"`},
		{"timestamp", `"2027-01-01T08:00:00Z"`, `"2027-01-01T09:00:00.0000001+01:00"`, `"2027-01-02"`},
	} {
		s := newSite(t, "tables: {events: {file: e.jsonl, device: id, types: {ID: "+c.to+"}}}\nviews: {v: {device: id, sql: FROM events}}", "")
		const objects = `{"id":%s,"os":"a"}` + "\n" + `{"id":%s,"os":"a"}` + "\n"
		s.write("e.jsonl", fmt.Sprintf(objects, c.id, c.same))
		s.wantRefusal("may all be one device's")
		s.write("e.jsonl", fmt.Sprintf(objects, c.id, c.other))
		s.wantGroups("a, 2;")
	}
}
