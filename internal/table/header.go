package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// The header is looked for in this much of a file.
const (
	sampleBytes = 256 << 10
	sampleRows  = 50
)

type row struct {
	line  int
	cells []string
}

// shape is one way to read the start of a file.
type shape struct {
	delimiter rune
	rows      []row // those that are not blank
	header    int   // index into rows
	fenced    bool  // the table was copied with its Markdown fence
	named     bool  // the header has the wanted columns
	width     int   // the commonest number of cells
	agreeing  int   // rows of that width
}

func newCSV(r io.Reader, delimiter rune) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma, c.FieldsPerRecord, c.LazyQuotes, c.TrimLeadingSpace = delimiter, -1, true, delimiter != '\t'
	return c
}

// rank prefers a reading that has the wanted columns, then one whose header fits its rows, then one
// with several columns, then the most regular one.
func (s shape) rank() []int {
	if len(s.rows) == 0 {
		return nil
	}
	return []int{one(s.named), one(len(s.rows[s.header].cells) >= s.width), one(s.width > 1), s.agreeing}
}

// mayBeTitle reports whether a blank line sets the header of a single column apart from its rows.
func (s shape) mayBeTitle() bool {
	rows := s.rows[s.header:]
	return s.width == 1 && len(rows) > 2 && rows[1].line > rows[0].line+1 && rows[2].line == rows[1].line+1
}

// findShape picks the delimiter and the header row.
func findShape(sample []byte, wanted []string) (shape, error) {
	if bytes.IndexByte(sample, 0) >= 0 {
		return shape{}, errNotUTF8
	}
	delimiters, skip := ",;\t|", 0
	first, _, _ := bytes.Cut(sample, []byte("\n"))
	if declared, ok := strings.CutPrefix(strings.Trim(strings.ToLower(string(first)), `" `), "sep="); ok && declared != "" {
		delimiter, _ := utf8.DecodeRuneInString(declared)
		delimiters, skip = string(delimiter), 1
	}
	var best shape
	for _, delimiter := range delimiters {
		if s := readShape(sample, delimiter, skip, wanted); len(s.rows) > 0 && slices.Compare(s.rank(), best.rank()) > 0 {
			best = s
		}
	}
	if len(best.rows) == 0 {
		return best, errors.New("it is empty; add a header and rows")
	}
	return best, nil
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

func readShape(sample []byte, delimiter rune, skip int, wanted []string) shape {
	s := shape{delimiter: delimiter}
	widths := map[int]int{}
	for c := newCSV(bytes.NewReader(sample), delimiter); len(s.rows) < sampleRows; {
		cells, err := c.Read()
		if err != nil {
			break
		}
		if isFence(cells[0]) && (s.fenced || len(s.rows) == 0) {
			s.fenced = true
		} else if line, _ := c.FieldPos(0); line > skip && filled(cells) > 0 {
			s.rows = append(s.rows, row{line, cells})
			if widths[len(cells)]++; widths[len(cells)] >= s.agreeing {
				s.width, s.agreeing = len(cells), widths[len(cells)]
			}
		}
	}
	// A title has one cell, which a spreadsheet pads with empty ones to the width of the table.
	several := slices.ContainsFunc(s.rows, func(r row) bool { return len(r.cells) == s.width && filled(r.cells) > 1 })
	tabular := func(r row) bool {
		return !isComment(r) && (!several || filled(r.cells) > 1 && len(r.cells) >= s.width-1)
	}
	named := func(r row) bool {
		return !slices.ContainsFunc(wanted, func(name string) bool { return len(find(r.cells, name)) == 0 })
	}
	s.header = slices.IndexFunc(s.rows, func(r row) bool { return named(r) && tabular(r) })
	if several && s.header > 0 && len(wanted) == 0 && slices.ContainsFunc(s.rows[s.header+1:], func(r row) bool { return len(r.cells) == 1 }) {
		s.header = 0 // no title: this is one column, some of whose values hold the delimiter
	}
	if s.header < 0 {
		s.header = slices.IndexFunc(s.rows, named)
	}
	if s.named = s.header >= 0; !s.named {
		s.header = max(0, slices.IndexFunc(s.rows, tabular))
	}
	return s
}

// isComment tells a line about the file, such as "# Source: survey", from a header such as "# of devices".
func isComment(r row) bool {
	return strings.HasPrefix(r.cells[0], "# ") && (filled(r.cells) == 1 || strings.Contains(r.cells[0], ":"))
}

var fence = regexp.MustCompile("^```+[a-zA-Z]*$")

func isFence(line string) bool { return fence.MatchString(clean(line)) }

func namesValues(cell string) bool {
	return sameName(clean(cell), "value") || sameName(clean(cell), "values")
}

// namesNoValues reports whether a column only counts or numbers the rows.
func namesNoValues(name string) bool {
	return slices.Contains([]string{"", "count", "counts", "#", "index", "rank", "row"}, strings.ToLower(name))
}

func filled(cells []string) (n int) {
	for _, cell := range cells {
		n += one(clean(cell) != "")
	}
	return n
}

// find gives the columns with exactly this name or, failing that, with it in another spelling.
func find(header []string, name string) []int {
	var exact, alike []int
	for i, cell := range header {
		if cell = clean(cell); cell == name {
			exact = append(exact, i)
		} else if sameName(cell, name) {
			alike = append(alike, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return alike
}

func sameName(a, b string) bool {
	words := func(name string) string {
		return strings.Join(strings.FieldsFunc(norm.NFC.String(name), func(r rune) bool { return strings.ContainsRune(" _-\u00a0", r) }), "")
	}
	return strings.EqualFold(words(a), words(b))
}

func columnIndex(header []string, name string) (int, error) {
	switch found := find(header, name); len(found) {
	case 1:
		return found[0], nil
	case 0:
		return 0, fmt.Errorf("it has no column %q; choose one of %.40q", name, header[:min(len(header), 30)])
	}
	return 0, fmt.Errorf("several columns are named %q; rename all but one", name)
}
