package table

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// sheet is a table whose header has been found.
type sheet struct {
	text       *text
	rows       *csv.Reader
	header     []string
	headerLine int
	mayBeTitle bool
	fenced     bool
	column     int
	count      int // -1 when each row is one device
}

func openSheet(t *text, column, countColumn string) (*sheet, error) {
	buffered := bufio.NewReaderSize(t, sampleBytes)
	sample, err := buffered.Peek(sampleBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	found, err := findShape(sample, slices.DeleteFunc([]string{column, countColumn}, func(name string) bool { return name == "" }))
	if err != nil {
		return nil, err
	}
	if found.mayBeTitle() && column == "" && namesValues(found.rows[found.header+1].cells[0]) {
		found.header++
	}
	header := found.rows[found.header]
	s := &sheet{text: t, rows: newCSV(buffered, found.delimiter), header: header.cells, headerLine: header.line, count: -1}
	s.mayBeTitle, s.fenced, s.rows.ReuseRecord = found.mayBeTitle(), found.fenced, true
	for i, cell := range s.header {
		if s.header[i] = clean(cell); !utf8.ValidString(cell) {
			return nil, fmt.Errorf("line %d: %w", header.line, errNotUTF8)
		}
	}
	if countColumn != "" {
		if s.count, err = columnIndex(s.header, countColumn); err != nil {
			return nil, err
		}
	}
	if column != "" {
		s.column, err = columnIndex(s.header, column)
	} else {
		// A column without a name is a margin or a row index.
		s.column = slices.IndexFunc(s.header, func(name string) bool { return name != "" && (s.count < 0 || name != s.header[s.count]) })
	}
	if err == nil && (s.column < 0 || s.column == s.count) {
		err = errors.New("values and counts need a column each; name the column of values")
	}
	return s, err
}

func (s *sheet) counts(t *tally) ([]Count, error) {
	var last Count
	var end footer
	for {
		s.text.startRow()
		cells, err := s.rows.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		line, _ := s.rows.FieldPos(0)
		if line <= s.headerLine || filled(cells) == 0 || s.repeatsHeader(cells) || s.fenced && isFence(cells[0]) {
			continue
		}
		if last, err = s.read(cells); err == nil {
			err = t.add(last.Value, last.Count)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if s.count < 0 {
			end.see(cells, last.Value)
		}
	}
	if end.found {
		t.takeBack(last.Value)
	}
	if n := len(t.counts); s.count >= 0 && n > 2 && t.counts[n-1] == last && last.Count > 0 && last.Count == t.total-last.Count && labelsTotal(last.Value) {
		return t.counts[:n-1], nil
	}
	return t.counts, nil
}

// repeatsHeader spots the headers of files that were joined. With one column it would be a value.
func (s *sheet) repeatsHeader(cells []string) bool {
	return len(cells) > 1 && slices.EqualFunc(cells, s.header, func(cell, name string) bool { return clean(cell) == name })
}

func (s *sheet) read(cells []string) (c Count, err error) {
	for _, cell := range cells {
		// A stray quote swallows the rows below it into one cell.
		if _, below, ok := strings.Cut(cell, "\n"); ok && strings.Count(below, string(s.rows.Comma)) >= len(s.header)-1 {
			return c, errors.New("a quoted cell runs into the rows below; close its quote")
		}
	}
	if len(cells) > len(s.header) && filled(cells[len(s.header):]) > 0 {
		return c, fmt.Errorf("the row has %d cells and the header %d; quote cells that contain %q", len(cells), len(s.header), s.rows.Comma)
	}
	if s.column >= len(cells) || s.count >= len(cells) {
		return c, fmt.Errorf("the row has %d cells and the header %d; complete or remove it", len(cells), len(s.header))
	}
	c = Count{clean(cells[s.column]), 1}
	if s.count >= 0 {
		c.Count, err = parseCount(clean(cells[s.count]), s.rows.Comma)
	}
	return c, err
}
