package main

import (
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/hushgram/hushgram/internal/render"
)

// A printer writes results in the chosen format, and progress beside them.
type printer struct {
	results, progress io.Writer
	format            render.Format
}

// A sheet is rows of cells, of which the first row is the header.
type sheet [][]string

func (p printer) logf(format string, args ...any) {
	fmt.Fprintln(p.progress, render.EscapeTerminal(fmt.Sprintf(format, args...)))
}

// notef writes a line that belongs with a table, and would spoil JSON or CSV.
func (p printer) notef(format string, args ...any) {
	if p.format == render.Table {
		p.progress = p.results
	}
	p.logf(format, args...)
}

// emit writes one result: value as a line of JSON, or else the sheet.
func emit[Value any](p printer, value Value, s sheet) error {
	if p.format == render.JSON {
		return render.WriteJSON(p.results, value)
	}
	return render.Rows(p.results, p.format, s)
}

// number is short in a table and exact in CSV, where it is empty if not finite.
func (p printer) number(x float64) string {
	switch {
	case p.format != render.CSV:
		return strconv.FormatFloat(x, 'g', 4, 64)
	case math.IsNaN(x) || math.IsInf(x, 0):
		return ""
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}
