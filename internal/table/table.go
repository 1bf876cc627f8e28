// Package table reads values from files as people save them: [ReadCounts] for a table to simulate,
// and [ReadList] for a dictionary or a list of candidates.
//
// A file is UTF-8, or UTF-16 with a byte-order mark. Values come back in Unicode form NFC, without
// the spaces around them. Memory grows with the distinct values, not with the rows.
package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Limits of a file.
const (
	MaxValues     = 1_000_000 // distinct ones
	MaxValueBytes = 1024
	MaxRowBytes   = 1 << 20
	MaxListBytes  = 32 << 20 // all distinct values of a list, which must fit a metric's definition
)

// Count is a distinct value and the number of devices that hold it.
type Count struct {
	Value string
	Count int64
}

// ReadCounts reads a table with a header row and commas, semicolons, tabs or bars between its cells.
// It gives the distinct values of column (the first, if empty) in the order they first appear, with
// zero counts included. Without a countColumn each row is one device.
func ReadCounts(path, column, countColumn string) ([]Count, error) {
	return readFile(path, countsOf(column, countColumn))
}

func countsOf(column, countColumn string) func(*text) ([]Count, error) {
	return func(r *text) ([]Count, error) {
		s, err := openSheet(r, column, countColumn)
		if err != nil {
			return nil, err
		}
		if s.mayBeTitle && column == "" {
			return nil, fmt.Errorf("line %d may be a title or the header; name the column, or remove the blank line below it", s.headerLine)
		}
		return s.counts(new(tally))
	}
}

// ReadList reads distinct values in the order they first appear: one a line or, from a .csv or .tsv
// file, the first column that does not count or number the rows.
// A table of one column needs no header; its first row is dropped only if it says "value" or "values".
func ReadList(path string) ([]string, error) {
	read := readLines
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".csv" || extension == ".tsv" {
		read = readFirstColumn
	}
	counts, err := readFile(path, read)
	if err != nil {
		return nil, err
	}
	values := make([]string, len(counts))
	for i, c := range counts {
		values[i] = c.Value
	}
	if values = slices.DeleteFunc(values, func(value string) bool { return value == "" }); len(values) == 0 {
		return nil, fmt.Errorf("%s: the column of values is empty; put the values in the first column", path)
	}
	return values, nil
}

func readFile(path string, read func(*text) ([]Count, error)) ([]Count, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	counts, err := read(newText(f))
	if err == nil && len(counts) == 0 {
		err = errors.New("it has no values; add rows, below a header if it is a table")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return counts, nil
}

func readFirstColumn(r *text) ([]Count, error) {
	s, err := openSheet(r, "", "")
	if err != nil {
		return nil, err
	}
	if column := slices.IndexFunc(s.header, func(name string) bool { return !namesNoValues(name) }); column >= 0 {
		s.column = column
	}
	t := &tally{maxBytes: MaxListBytes}
	if first := s.header[s.column]; len(s.header) == 1 && !namesValues(first) {
		if err := t.add(first, 1); err != nil {
			return nil, err
		}
	}
	return s.counts(t)
}

func readLines(r *text) ([]Count, error) {
	t := tally{maxBytes: MaxListBytes}
	lines := bufio.NewReader(r)
	for number, fenced := 1, false; ; number++ {
		r.startRow()
		line, err := lines.ReadString('\n')
		atEnd := errors.Is(err, io.EOF)
		if atEnd {
			err = nil
		}
		if value := clean(line); (fenced || len(t.counts) == 0) && isFence(value) {
			fenced = true
		} else if err == nil && value != "" {
			err = t.add(value, 1)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if atEnd {
			return t.counts, nil
		}
	}
}

// clean drops the spaces around a cell, and the byte-order mark that joined files leave.
func clean(cell string) string {
	return strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff"))
}

type tally struct {
	counts []Count
	index  map[string]int
	total  int64
	// bytes is the length of the distinct values. maxBytes bounds it, unless it is 0.
	bytes, maxBytes int
}

func (t *tally) add(value string, count int64) error {
	value = norm.NFC.String(value)
	i, seen := t.index[value]
	switch {
	case count > math.MaxInt64-t.total:
		return errors.New("the counts add up to more than 2^63; scale them down")
	case seen:
	case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
		return errNotUTF8
	case len(value) > MaxValueBytes:
		return fmt.Errorf("a value has %d bytes; shorten it to %d", len(value), MaxValueBytes)
	case len(t.counts) == MaxValues:
		return fmt.Errorf("there are more than %d distinct values; keep the common ones", MaxValues)
	case t.maxBytes > 0 && t.bytes+len(value) > t.maxBytes:
		return fmt.Errorf("the values take more than %d MiB; use fewer or shorter ones", t.maxBytes>>20)
	default:
		t.bytes += len(value)
		if t.index == nil {
			t.index = map[string]int{}
		}
		value, i = strings.Clone(value), len(t.counts) // or it would keep its whole row in memory
		t.index[value] = i
		t.counts = append(t.counts, Count{Value: value})
	}
	t.counts[i].Count += count
	t.total += count
	return nil
}

// takeBack undoes the latest add, of one device.
func (t *tally) takeBack(value string) {
	i := t.index[norm.NFC.String(value)]
	if t.counts[i].Count--; t.counts[i].Count == 0 {
		t.counts = t.counts[:i]
	}
}
