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
	return writeJSONLine(w, data)
}

// writeJSONLine also escapes the characters that JSON allows and a terminal would obey.
func writeJSONLine(w io.Writer, data []byte) error {
	var line []byte
	for i := bytes.IndexFunc(data, controlsTerminal); i >= 0; i = bytes.IndexFunc(data, controlsTerminal) {
		r, size := utf8.DecodeRune(data[i:])
		line = append(line, data[:i]...)
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
		data = data[i+size:]
	}
	for _, part := range [][]byte{line, data, []byte("\n")} {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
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

// alignColumns pads cells to the width of their columns.
func alignColumns(rows [][]string, alignRight []bool) string {
	widths := make([]int, len(alignRight))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = min(max(widths[i], widthOf(cell)), maxColumnWidth)
		}
	}
	var table strings.Builder
	var line []byte
	for n, row := range rows {
		line = line[:0]
		for i, cell := range row {
			padding := strings.Repeat(" ", max(0, widths[i]-widthOf(cell)))
			if alignRight[i] {
				line = append(append(line, padding...), cell...)
			} else {
				line = append(append(line, cell...), padding...)
			}
			line = append(line, "  "...)
		}
		if n == 0 {
			table.Grow(len(line) * len(rows))
		}
		table.Write(bytes.TrimRight(line, " "))
		table.WriteByte('\n')
	}
	return table.String()
}

// Error prints a program's last error, which may have several lines and quote users' text.
func Error(w io.Writer, program string, err error) {
	for line := range strings.Lines(program + ": " + err.Error()) {
		fmt.Fprintln(w, EscapeTerminal(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
}
