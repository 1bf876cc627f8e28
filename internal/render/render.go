// Package render prints results as tables, JSON and CSV, for both programs and the page's downloads.
//
// [Write] prints histograms, [Records] prints structs, and [Rows] prints cells of text. All of them
// escape users' text, so that neither a terminal nor a spreadsheet treats it as a command.
package render

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Format is a way to print results.
type Format string

// The formats.
const (
	Table Format = "table"
	JSON  Format = "json" // one object a line
	CSV   Format = "csv"  // one header, then a row for each item
)

// ParseFormat reads the name of a format. The empty name is a table.
func ParseFormat(name string) (Format, error) {
	switch format := Format(strings.ToLower(name)); format {
	case "":
		return Table, nil
	case Table, JSON, CSV:
		return format, nil
	}
	return "", fmt.Errorf("unknown format %.70q; use table, json or csv", name)
}

// WriteJSON prints a value as one line of JSON.
func WriteJSON[T any](w io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if _, err := (terminalJSON{w}).Write(data); err != nil {
		return err
	}
	_, err = io.WriteString(w, "\n")
	return err
}

// terminalJSON escapes the characters that JSON allows and a terminal would obey. No write may end within a character.
type terminalJSON struct{ out io.Writer }

func (t terminalJSON) Write(data []byte) (int, error) {
	var escaped []byte
	done := 0
	for i := 0; i < len(data); i++ {
		if data[i] >= ' ' && data[i] <= '~' {
			continue
		}
		r, size := utf8.DecodeRune(data[i:])
		if controlsTerminal(r) {
			escaped, done = append(escaped, data[done:i]...), i+size
			for _, unit := range utf16.AppendRune(nil, r) {
				escaped = fmt.Appendf(escaped, `\u%04x`, unit)
			}
		}
		i += size - 1
	}
	rest := data[done:]
	if escaped != nil {
		rest = append(escaped, rest...)
	}
	if _, err := t.out.Write(rest); err != nil {
		return 0, err
	}
	return len(data), nil
}

// Rows prints rows as CSV, or in any other format as a table. The first row is the header, and no
// other may be longer. The cells are escaped in place.
func Rows(w io.Writer, format Format, rows [][]string) error {
	escape := EscapeTerminal
	if format == CSV {
		escape = EscapeSpreadsheet
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = escape(cell)
		}
	}
	if format == CSV {
		return csv.NewWriter(w).WriteAll(rows)
	}
	_, err := io.WriteString(w, alignColumns(rows, make([]bool, len(rows[0]))))
	return err
}

// maxColumnWidth keeps one long cell from widening every row. It pushes only its own row out of line.
const maxColumnWidth = 60

// layout has the width of each column of a table, and which columns align right.
type layout struct {
	widths     []int
	alignRight []bool
}

func newLayout(alignRight []bool) layout { return layout{make([]int, len(alignRight)), alignRight} }

// fit widens a column for a cell.
func (l layout) fit(column int, cell string) {
	l.widths[column] = min(max(l.widths[column], widthOf(cell)), maxColumnWidth)
}

var spaces = strings.Repeat(" ", maxColumnWidth)

// appendCell pads a cell to the width of its column.
func (l layout) appendCell(line []byte, column int, cell string) []byte {
	padding := spaces[:max(0, l.widths[column]-widthOf(cell))]
	if l.alignRight[column] {
		line = append(append(line, padding...), cell...)
	} else {
		line = append(append(line, cell...), padding...)
	}
	return append(line, "  "...)
}

func endLine(line []byte) []byte { return append(bytes.TrimRight(line, " "), '\n') }

// alignColumns pads cells to the width of their columns.
func alignColumns(rows [][]string, alignRight []bool) string {
	l := newLayout(alignRight)
	for _, row := range rows {
		for i, cell := range row {
			l.fit(i, cell)
		}
	}
	var table []byte
	for _, row := range rows {
		for i, cell := range row {
			table = l.appendCell(table, i, cell)
		}
		table = endLine(table)
	}
	return string(table)
}

// Error prints a program's last error, which may have several lines and quote users' text.
func Error(w io.Writer, program string, err error) {
	for line := range strings.Lines(program + ": " + err.Error()) {
		fmt.Fprintln(w, EscapeTerminal(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
}
