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
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/rivo/uniseg"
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
	_, err := w.Write(slices.Concat(line, data, []byte("\n")))
	return err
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
			widths[i] = min(max(widths[i], uniseg.StringWidth(cell)), maxColumnWidth)
		}
	}
	var table strings.Builder
	padded := make([]string, len(widths))
	for _, row := range rows {
		for i, cell := range row {
			if alignRight[i] {
				padded[i] = padLeft(cell, widths[i])
			} else {
				padded[i] = padRight(cell, widths[i])
			}
		}
		table.WriteString(strings.TrimRight(strings.Join(padded[:len(row)], "  "), " ") + "\n")
	}
	return table.String()
}

// Error prints a program's last error, which may have several lines and quote users' text.
func Error(w io.Writer, program string, err error) {
	for line := range strings.Lines(program + ": " + err.Error()) {
		fmt.Fprintln(w, EscapeTerminal(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
}
