package render

import (
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
)

func TestRowsAlignWideTextAndShortRows(t *testing.T) {
	var out strings.Builder
	testbed.Must(0, Rows(&out, Table, [][]string{{"name", "n", "note"}, {"走る", "10", "a\x1b"}, {"x", "2"}}))
	if want := "name  n   note\n走る  10  a\\x1b\nx     2\n"; out.String() != want {
		t.Errorf("printed\n%s", &out)
	}
}

func TestRecordsStayTextInEveryFormat(t *testing.T) {
	type record struct {
		Name  string `json:"name"`
		Count int    `json:"count,omitempty"`
	}
	for format, want := range map[Format]string{
		Table: "NAME      COUNT\n=a\\u202e  3\n",
		CSV:   "name,count\n'=a\\u202e,3\n",
		JSON:  `{"name":"=a\u202e","count":3}` + "\n",
	} {
		var out strings.Builder
		testbed.Must(0, Records(&out, format, record{"=a\u202e", 3}))
		if out.String() != want {
			t.Errorf("%s is %q, want %q", format, &out, want)
		}
	}
}
