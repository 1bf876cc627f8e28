package table

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func save(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "value,count\ncafé,1200\n\"a,b\",0\n007,3\n"
	utf16, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(plain)
	want := []Count{{"café", 1200}, {"a,b", 0}, {"007", 3}}
	for name, content := range map[string]string{
		"plain":         plain,
		"marked":        "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":        utf16,
		"old Mac":       strings.ReplaceAll(plain, "\n", "\r"),
		"semicolons":    "Value;COUNT\ncafé;1.200\na,b;0,00\n007;3",
		"declared":      "sep=;\nvalue;count\ncafé;1 200\na,b;0\n007;3\n",
		"tabs":          "value\tcount\ncafé\t1,200\na,b\t0\n007\t3.0\n",
		"title":         "Counts, by value\n\n" + plain,
		"padded title":  "Export,\n,\n" + plain + ",\n",
		"spaces":        " value , count \n café , 1200 \n \"a,b\", 0\n\n007 ,3\n",
		"index":         ",value,count\n0,café,1200\n1,\"a,b\",0\n2,007,3\n",
		"count first":   "count,value\n1200,café\n0,\"a,b\"\n3,007\n",
		"fenced":        "```csv\n" + plain + "```\n",
		"total":         plain + "Total,1203\n",
		"joined, forms": "value,count\ncafé,1000\nvalue,count\ncafe\u0301,200\n\"a,b\",0\n007,3\n",
	} {
		if got, err := ReadCounts(save(t, "f.csv", content), "", "count"); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestEachRowIsADeviceWithoutACountColumn(t *testing.T) {
	for _, c := range []struct {
		content, column string
		want            []Count
	}{
		{"os\nlinux\nplan9\nlinux\nos\n", "", []Count{{"linux", 2}, {"plan9", 1}, {"os", 1}}},
		{"# Source: survey\nos\nlinux\n", "", []Count{{"linux", 1}}},
		{"```csv\nos\nlinux\n```\n", "", []Count{{"linux", 1}}},
		{"mark\n```\n", "", []Count{{"```", 1}}},
		{"id,os,load\n1,linux,2\n2,,3\nTotal,,5\n", "os", []Count{{"linux", 1}, {"", 1}}},
		{"word,length\nsum,3\ntotal,5\n", "", []Count{{"sum", 1}, {"total", 1}}},
		{"# of cores,os\n4,linux\n", "", []Count{{"4", 1}}},
		{"Fleet\n\nos\nlinux\n", "OS", []Count{{"linux", 1}}},
		{"Fleet\nid;os name\n1;linux\n2;\n3;5\" disk\n", "os_name", []Count{{"linux", 1}, {"", 1}, {`5" disk`, 1}}},
		{"Fleet\nos;id\nlinux;1\nlinux;2\n", "", []Count{{"linux", 2}}},
		{"tags\na;b\na;b\nc|d\n", "", []Count{{"a;b", 2}, {"c|d", 1}}},
		{"crashed\ntrue;arm=a\nfalse;arm=b\n", "", []Count{{"true;arm=a", 1}, {"false;arm=b", 1}}},
		{"crashed,n\ntrue;arm=a,1\nfalse;arm=b,2\n", "", []Count{{"true;arm=a", 1}, {"false;arm=b", 1}}},
		{"value\na,b\nc,d\n", "", []Count{{"a,b", 1}, {"c,d", 1}}},
		{"tags\na;b\nc;d\n", "tags", []Count{{"a;b", 1}, {"c;d", 1}}},
	} {
		if got, err := ReadCounts(save(t, "f.csv", c.content), c.column, ""); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%q: got %v, %v", c.content, got, err)
		}
	}
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	const header = "value,count\n"
	for content, want := range map[string]string{
		"":                                      "empty",
		header:                                  "no values",
		"value,n\na,1\n":                        `no column "count"; choose one of ["value" "n"]`,
		"value,count,count\na,1,2\n":            "several columns",
		header + "a,1\nb,-1\n":                  `line 3: the count "-1"`,
		header + "a,1.5\n":                      "not a whole number",
		header + "a,\n":                         "not a whole number",
		header + "a,1.200\n":                    "thousands or decimals",
		"value;count\na;1,000\n":                "thousands or decimals",
		header + "a,1,200\n":                    "line 2: the row has 3 cells",
		header + "a\n":                          "line 2: the row has 1 cells",
		header + "\"a,1\nb,2\nc\",3\n":          "close its quote",
		header + "caf\xe9,1\n":                  "line 2: the text is not UTF-8",
		"v\x00a\x00l\x00":                       "not UTF-8",
		header + "a,9223372036854775807\nb,1\n": "2^63",
		header + strings.Repeat("x", MaxValueBytes+1) + ",1": "1025 bytes",
		header + strings.Repeat("x", 2*MaxRowBytes):          "longer than 1 MiB",
	} {
		if _, err := ReadCounts(save(t, "f.csv", content), "", "count"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "f.csv") {
			t.Errorf("%.40q: got %v, want %q", content, err, want)
		}
	}
	if _, err := ReadCounts(save(t, "f.csv", "Fleet\n\nos\nlinux\n"), "", ""); err == nil || !strings.Contains(err.Error(), "title or the header") {
		t.Errorf("a title over one column: %v", err)
	}
}

func TestListsLoseNoValue(t *testing.T) {
	for name, content := range map[string]string{
		"lines.txt":    "\ufeffa,b\r\n\r\n#c \r\na,b",
		"bare.csv":     "\"a,b\"\n#c\n",
		"spaced.csv":   "\"a,b\"\n\n#c\n#c\n",
		"fenced.txt":   "```\na,b\n#c\n```\n",
		"fenced.csv":   "```csv\nword,count\n\"a,b\",1\n#c,2\n```\n",
		"titled.csv":   "Words\n\nvalue\n\"a,b\"\n#c\n",
		"ranked.csv":   "Rank,Count,Word\n1,5,\"a,b\"\n2,4,#c\n",
		"summed.csv":   "word,count\n\"a,b\",1\n#c,2\nTotal,3\n",
		"headed.CSV":   "Value\n\"a,b\"\n#c\n",
		"exported.tsv": "word\tcount\na,b\t1\n#c\t2\n\t3\n",
	} {
		if got, err := ReadList(save(t, name, content)); err != nil || !slices.Equal(got, []string{"a,b", "#c"}) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	if got, err := ReadList(save(t, "blank.csv", "word,count\n,1\n")); err == nil {
		t.Errorf("an empty column gave %q", got)
	}
}

func TestListsInOtherFormsGiveTheRightListOrAMessage(t *testing.T) {
	const right = "[linux mac]"
	for _, c := range [][3]string{
		{"f.csv", "linux,1\nmac,2\n", right},
		{"f.csv", "linux,Linux\nmac,Apple\n", "line 1 may be the header or the first value"},
		{"f.csv", "note,value\nfree,linux\nApple,mac\n", "column 2 is named value"},
		{"f.csv", "name,value\nlinux,1\nmac,2\n", right},
		{"systems.csv", "system,maker\nlinux,many\nmac,Apple\n", right},
		{"f.txt", "linux\t1\nmac\t2\n", "several values"},
		{"f.json", "[\n  \"linux\",\n  \"mac\"\n]\n", right},
		{"f.txt", `["linux", "mac"]`, right},
		{"f.txt", `['linux', 'mac']`, "JSON array"},
		{"f.csv", `["linux", "mac"]`, right},
		{"f.txt", "linux, mac\n", "several values"},
		{"f.csv", "linux,mac\n", "single line"},
		{"f.txt", "- linux\n- mac\n", "a bullet"},
		{"f.csv", "name,size\n(text),(GB)\nlinux,1\nmac,2\n", "line 2 may hold units"},
		{"f.csv", "name,size\ntext,GB\nlinux,1\nmac,2\n", "line 2 may hold units"},
		{"f.txt", "linux\n# from the survey\nmac\n", "line 2 may be a comment"},
		{"f.csv", "# from the survey\nlinux\nmac\n", right},
		{"f.csv", "linux\n# from the survey\nmac\n", "may be a comment"},
	} {
		if got := fmt.Sprint(ReadList(save(t, c[0], c[1]))); !strings.Contains(got, c[2]) {
			t.Errorf("%q gave %s", c, got)
		}
	}
}

func TestOptionsAndFormatsOfATableToSimulate(t *testing.T) {
	const right = "[{café 2}]"
	for _, c := range []struct {
		options                     Options
		name, content, column, want string
	}{
		{Options{Encoding: "windows-1252"}, "f.csv", "os\ncaf\xe9\ncaf\xe9\n", "", right},
		{Options{NoHeader: true}, "f.csv", "1;café\n2;café\n", "2", right},
		{Options{}, "f.csv", "café,1\ncafé,2\n", "", "--no-header"},
		{Options{}, "f.jsonl", `{"os":"café"}` + "\n" + `{"id":2,"os":"café"}`, "os", right},
		{Options{}, "f.csv", "\"Fleet, by\nsystem\"\nos,\"free\nspace\"\ncafé,0.1\ncafé,0.2\nTotal,0.3\n", "", right},
		{Options{}, "f.jsonl", `{"os":"café","id":2}`, "", "name the column"},
		{Options{}, "f.csv", "os,load\ncafé,NaN\ncafé,1\ncafé,2\n", "", "[{café 3}]"},
		{Options{}, "f.csv", "os,load\ncafé,1\ncafé,2\nTotal,1.5\n", "", "line 4 may be a row of totals"},
		{Options{}, "f.csv", "os\n\"café\ncafé\n", "", "line 2: a quote is not closed"},
	} {
		if got := fmt.Sprint(c.options.ReadCounts(save(t, c.name, c.content), c.column, "")); !strings.Contains(got, c.want) {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}

// A line ending or a quoted cell may fall across the blocks in which a file is read.
func TestALargeFileLosesNoRow(t *testing.T) {
	const rows = 60_000
	for padding := range 3 {
		content := "value,note" + strings.Repeat(" ", padding) + "\r\n" + strings.Repeat("\"a\r\nb\",\r\nc,\r\n", rows)
		if got, err := ReadCounts(save(t, "f.csv", content), "value", ""); err != nil || !slices.Equal(got, []Count{{"a\nb", rows}, {"c", rows}}) {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestWrittenTablesReadBack(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		var file bytes.Buffer
		w := csv.NewWriter(&file)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(r, "delimiter"), rapid.Bool().Draw(r, "CRLF")
		records, want := [][]string{{"value", "count"}}, []Count(nil)
		for _, value := range rapid.SliceOfNDistinct(rapid.StringMatching(`[a,;|"#走]([a,;|"\t ]{0,4}é)?`), 1, 9, rapid.ID).Draw(r, "values") {
			count := rapid.Int64Range(0, 1e12).Draw(r, "count")
			records, want = append(records, []string{value, strconv.FormatInt(count, 10)}), append(want, Count{value, count})
		}
		if err := w.WriteAll(records); err != nil {
			r.Fatal(err)
		}
		if got, err := ReadCounts(save(t, "f.csv", file.String()), "", "count"); err != nil || !slices.Equal(got, want) {
			r.Fatalf("%q: got %v, %v", &file, got, err)
		}
	})
}

func TestRealTables(t *testing.T) {
	dir := os.Getenv("HUSHGRAM_DATA")
	if dir == "" {
		t.Skip("HUSHGRAM_DATA is not set")
	}
	for _, c := range []struct {
		file, column, count string
		devices             int64
	}{{"adult_hours.csv", "", "count", 45_222}, {"probes.csv", "model", "", 14_540}, {"components.csv", "vendor", "", 23_209}} {
		counts, err := ReadCounts(filepath.Join(dir, c.file), c.column, c.count)
		for _, count := range counts {
			c.devices -= count.Count
		}
		if err != nil || c.devices != 0 {
			t.Errorf("%s: %d devices are missing; %v", c.file, c.devices, err)
		}
	}
}

func FuzzTable(f *testing.F) {
	for _, seed := range []string{"value,count\na,1\n", "sep=;\nTitle\nvalue;count\n\"a\nb\";1.200,00\r", "\xff\xfea\x00", "count\n1\n"} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, content string, counted bool) {
		countColumn := ""
		if counted {
			countColumn = "count"
		}
		for _, name := range []string{"f.csv", "f.jsonl", "f.txt"} {
			path := save(t, name, content)
			_, _ = ReadList(path)
			if r, err := Open(path, Options{Private: true, Wanted: []string{"value"}}); err == nil {
				for err == nil {
					_, err = r.Next(len(r.Header))
				}
				r.Close()
			}
			counts, _ := ReadCounts(path, "", countColumn)
			seen := map[string]bool{}
			for _, c := range counts {
				if seen[c.Value] || c.Count < 0 || !utf8.ValidString(c.Value) {
					t.Errorf("read %v", counts)
				}
				seen[c.Value] = true
			}
		}
	})
}
