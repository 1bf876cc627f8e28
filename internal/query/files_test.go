//go:build cgo

package query_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/hushgram/hushgram/internal/query/engine"
)

const sumByOS = "group_by: os\nmax_groups: 1\ncolumns: [{name: n, count: devices}, {name: c, sum: x, min: 0, max: 2048}]"

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return packed.String()
}

// tableOf makes a data set of one table from pairs of a file's name and its content.
func tableOf(t *testing.T, settings string, files ...string) site {
	s := newSite(t, "tables: {events: {file: 'part*', types: {x: number}, "+settings+"}}", "")
	for i := 0; i < len(files); i += 2 {
		s.write(files[i], files[i+1])
	}
	return s
}

func TestEachFormOfATableGivesTheCleanResult(t *testing.T) {
	const header, first, second = "id,os,x\n", "1,é,1234.5\n", "2,é,0.5\n"
	for name, c := range map[string][]string{
		"a title of two lines":   {"device: id", "part.csv", "\"Fleet, by\ndevice\"\n" + header + first + second},
		"a name of two lines":    {"device: id", "part.csv", "id,os,x,\"last\nnote\"\n1,é,1234.5,\n2,é,0.5,\n"},
		"a quote inside a cell":  {"device: id", "part.csv", "id,note,os,x\n1,13\" screen,é,1234.5\n2,15\" screen,é,0.5\n"},
		"totals":                 {"device: id", "part.csv", header + first + second + "Total,,1235\n"},
		"totals without device":  {"device: id", "part.csv", "os,id,x\né,1,1234.5\né,2,0.5\nTotal,,1235\n"},
		"joined exports":         {"device: id", "part.csv", header + first + "Total,,1234.5\n\ufeffID,OS,X\n" + second},
		"columns in two orders":  {"device: id", "part1.csv", header + first, "part2.tsv", "X\tID\tOS\n0.5\t2\té\n"},
		"listed columns":         {"device: id, columns: [id, os, x]", "part1.csv", header + first, "part2.csv", "id,os,x,y\n2,é,0.5,7\n"},
		"German tabs":            {`device: id, decimal: ","`, "part.tsv", "id\tos\tx\n1\té\t1.234\n2\té\t1,0\n"},
		"Windows-1252":           {"device: id, encoding: windows-1252", "part.csv", "id,os,x\n1,\xe9,1234.5\n2,\xe9,0.5\n"},
		"gzip":                   {"device: id", "part.csv.gz", gzipped(header + first + second)},
		"JSON lines":             {"device: id", "part.jsonl", `{"id":1,"os":"é","x":1234.5}` + "\n\n" + `{"x":"0.5","id":"2","os":"\u00e9","more":{"a":null}}`},
		"no header":              {"device: id, header: false, columns: [id, os, x]", "part.csv", first + second},
		"one row for one device": {"row_per_device: true", "part.csv", "os,x\né,617.5\né,617.5\n"},
	} {
		t.Run(name, func(t *testing.T) {
			if got, _ := tableOf(t, c[0], c[1:]...).exact("events", sumByOS); got != "é, 2 1235;" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAFileThatCannotBeReadRightlyIsRefusedAtNoCost(t *testing.T) {
	const start = "id,os,x\n1,SECRET,1\n"
	for want, c := range map[string][]string{
		"line 3: a quote is not closed":         {"part.csv", start + "2,\"SECRET,1\n3,b,1\n"},
		"line 4: a quote is not closed":         {"part.csv", start + "\n2,\"SECRET\" os,1\n3,\"b\",1\n"},
		"line 3: a quoted cell runs into":       {"part.csv", start + "2,\"SECRET,1\n3,b,1\n4,13\",1\n"},
		"line 4: a quoted cell runs into":       {"part.csv", start + "2,a,1\n2,SECRET,\"1\n3,b,1\n2,a\",\n"},
		"line 3: the header comes again":        {"part.csv", start + "os,id,x\nb,2,1\n"},
		"line 3 may be a row of totals":         {"part.csv", "os,id,x\nSECRET,1,1\nTotal,1,1\n"},
		"have different columns":                {"part1.csv", start, "part2.csv", "id,os,minutes\n2,SECRET,1\n"},
		"line 2: a number such as 1.234":        {"part.tsv", "id\tos\tx\n1\tSECRET\t1.234\n"},
		"no cell of x":                          {"part.csv", "id,os,x\n1,a,12 SECRETS\n"},
		"as in encoding: windows-1252":          {"part.csv", start + "2,SECRET\xe9,1\n"},
		"set header: false":                     {"part.csv", "1,SECRET,1\n"},
		"line 2 is not a JSON object":           {"part.jsonl", "{\"id\":1,\"os\":\"a\",\"x\":1}\n{\"id\":SECRET\n"},
		"check that it is a whole file":         {"part.csv.gz", gzipped(start)[:30]},
		"it is not a whole .xlsx workbook":      {"part.xlsx", start},
		"it is not a text file, nor named as .": {"part.csv", gzipped(start)},
	} {
		s := tableOf(t, "device: id", c...)
		if _, err := s.release("events", sumByOS); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "SECRET") || len(s.charges()) > 0 {
			t.Errorf("got %v and the charges %v, want %q", err, s.charges(), want)
		}
	}
}

func TestAWorkbookIsReadByItsValuesAndNotItsFormats(t *testing.T) {
	s := newSite(t, `tables: {events: {file: f.xlsx, device: id, decimal: ",", types: {x: number, seen: timestamp}}}`, "")
	book := excelize.NewFile()
	_, err := book.NewSheet("Data")
	s.must(err)
	for i, row := range [][]any{{"Fleet"}, {"id", "x", "seen", "day", "note"}, {123456789012, 1.234, 46388 + 1.0/3, 46388}, {123456789013, 0.5, 46388 + 1.0/3, 46388}} {
		s.must(book.SetSheetRow("Data", fmt.Sprint("A", i+1), &row))
	}
	for column, format := range map[string]string{"B": "0%", "C": "d/m/yy h:mm", "D": "dd.mm.yy"} {
		style, err := book.NewStyle(&excelize.Style{CustomNumFmt: &format})
		s.must(err)
		s.must(book.SetCellStyle("Data", column+"3", column+"4", style))
	}
	s.must(book.SaveAs(filepath.Join(s.folder, "f.xlsx")))
	if got, _ := s.exact("events", strings.Replace(sumByOS, "os", "[seen, day]", 1)); got != "2027-01-01 08:00:00,2027-01-01, 2 1.734;" {
		t.Errorf("got %q", got)
	}
	s.must(errors.Join(book.SetCellStr("Sheet1", "A1", "Exported on Monday"), book.Save()))
	if got, _ := s.exact("events", "columns: [{name: n, count: devices}]"); got != " 2;" {
		t.Errorf("beside a sheet of notes, the table gave %q", got)
	}
	s.must(errors.Join(book.SetCellStr("Sheet1", "A1", "id"), book.Save()))
	if _, err := s.prepare("events", sumByOS); !strings.Contains(fmt.Sprint(err), "it has 2 sheets") {
		t.Errorf("a second sheet gave %v", err)
	}
	s.write("dataset.yaml", datasetStart+"tables: {events: {file: f.xlsx, table: Data, device: id}}")
	if got, _ := s.exact("events", "columns: [{name: n, count: devices}]"); got != " 2;" {
		t.Errorf("the named sheet gave %q", got)
	}
}

func TestTextInAStoredTableConvertsAsInCSVWhateverTheRowAbove(t *testing.T) {
	s := newSite(t, "tables: {events: {file: t.parquet, device: id, types: {x: number, os: timestamp}}}", "")
	s.sql(`COPY (FROM (VALUES (1, '2027-01-01 09:00:00 Asia/Tokyo', '1,234.5'), (2, '2027-01-01 00:00:00', '$0.50'), (3, NULL, 'x')) t(id, os, x)) TO '@/t.parquet'`)
	if got, _ := s.exact("events", sumByOS); got != "2027-01-01 00:00:00, 2 1235;" {
		t.Errorf("got %q", got)
	}
}

// DuckDB may copy a part of a plan, and each copy must then read all rows.
func TestAViewReadsATextTableWholeHoweverOftenItScansIt(t *testing.T) {
	for _, sql := range []string{
		"SELECT a.id, a.os, b.x FROM events a JOIN events b USING (id)",
		"FROM events QUALIFY count(*) OVER (PARTITION BY id) = 1",
		"SELECT id, os, sum(x) OVER (PARTITION BY id) AS x FROM events",
		"WITH c AS (FROM events) FROM c WHERE x < 5 UNION ALL FROM c WHERE x >= 5",
		"FROM events e WHERE EXISTS (FROM events o WHERE o.id = e.id AND o.x >= e.x)",
	} {
		s := newSite(t, eventsTable+"views: {v: {device: id, sql: '"+sql+"'}}", "id,os,x\n"+fleet(5000, "a"))
		if got, _ := s.exact("v", sumByOS); got != "a, 5000 22500;" {
			t.Errorf("%s gave %q", sql, got)
		}
	}
}

func TestOneDevicesKeysDoNotShapeAViewOrAppearAsNames(t *testing.T) {
	const view = "}}\nviews: {v: {device: id, sql: FROM events}}"
	for settings, want := range map[string]string{"}}": "(column", view: "differ in their keys", ", columns: [id, os]" + view: "{os text"} {
		s := newSite(t, "tables: {events: {file: f.jsonl, device: id"+settings, "")
		s.write("f.jsonl", `{"id":1,"os":"a"}`+"\n"+`{"id":2,"os":"a","SECRET":1}`)
		if got := fmt.Sprint(s.open().Views(t.Context())); !strings.Contains(got, want) || strings.Contains(got, "SECRET") {
			t.Errorf("%s gave %s", settings, got)
		}
	}
}

func TestErrorsNumberTheFilesOfAPatternSinceTheirPathsHoldCells(t *testing.T) {
	const start = "id,os,x\n1,a,1\n"
	// The folder of the second file comes first when the pattern is matched.
	folder := func(extension string, contents ...string) site {
		s := newSite(t, "tables: {events: {file: '*/part.*', device: id, types: {x: number}}}", "")
		for i, content := range contents {
			name := []string{"id=SECRET-1", "id=SECRET"}[i]
			s.must(os.Mkdir(filepath.Join(s.folder, name), 0o700))
			s.write(name+"/part."+extension, content)
		}
		return s
	}
	check := func(s site, err error, want string) {
		t.Helper()
		if got := strings.ReplaceAll(fmt.Sprint(err), s.folder+string(filepath.Separator), ""); !strings.Contains(filepath.ToSlash(got), want) || strings.Contains(got, "SECRET") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for want, c := range map[string][]string{
		"file 2 of */part.* in sorted order: line 3: the row": {"csv", start, start + "2,a\n"},
		"file 2 of */part.* in sorted order: line 2: a num":   {"tsv", start, "id\tos\tx\n1\ta\t1.234\n"},
		"file 1 of */part.* in sorted order: column 3":        {"csv", "id,os,OS,x\n", start},
		"file 2 of */part.* in sorted order: it is empty":     {"csv", start, ""},
		"file 1 of */part.* in sorted order have different":   {"csv", start, "id,os,y\n"},
		"the format of file 1 of */part.*":                    {"bin", start},
		"file 1 of */part.* in sorted order: DuckDB stopped":  {"parquet", ""},
		"file 1 of */part.* in sorted order":                  {"duckdb", start},
	} {
		s := folder(c[0], c[1:]...)
		_, err := s.release("events", sumByOS)
		check(s, err, want)
	}
	s := folder("duckdb", "")
	path := filepath.Join(s.folder, "id=SECRET-1", "part.duckdb")
	s.must(os.Remove(path))
	s.sql("ATTACH " + engine.Literal(path))
	_, err := s.release("events", sumByOS)
	check(s, err, "file 1 of */part.* in sorted order has no table")

	s = folder("csv", start)
	q := s.prepared("events", sumByOS)
	path = s.write("id=SECRET-1/part.csv", start+"2,a,1\n")
	_, err = q.Release(t.Context())
	check(s, err, "file 1 of */part.* in sorted order changed")
	s.must(os.Remove(path))
	_, err = q.Release(t.Context())
	check(s, err, "file 1 of */part.* in sorted order")
}
