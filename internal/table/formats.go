package table

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/xuri/excelize/v2"
)

const (
	maxWorkbookBytes = 1 << 30 // after unzipping
	// Unless they are listed, the columns of JSON lines are the keys of this many objects.
	sampleObjects = 1000
	maxKeys       = 1000
)

// openJSON reads one object a line. Nested values are kept as JSON text.
func (r *Reader) openJSON(text io.Reader, columns []string) error {
	lines := newLines(text)
	nextObject := func() (object map[string]json.RawMessage, err error) {
		line := ""
		for err == nil && (trim(line) == "" || isFence(line)) {
			line, err = lines.next()
		}
		switch {
		case err != nil:
			return nil, err
		case !utf8.ValidString(line):
			return nil, fmt.Errorf("line %d: %w", lines.number, ErrEncoding)
		case json.Unmarshal([]byte(trim(line)), &object) != nil:
			return nil, fmt.Errorf("line %d is not a JSON object; write one whole object on each line, with null for NaN and no comma after it", lines.number)
		}
		return object, nil
	}
	cellsOf := func(object map[string]json.RawMessage) []string {
		cells := make([]string, len(r.Header))
		for key, value := range object {
			if i := slices.IndexFunc(r.Header, func(name string) bool { return strings.EqualFold(name, trim(key)) }); i >= 0 {
				cells[i] = jsonText(value)
			}
		}
		return cells
	}
	var objects []map[string]json.RawMessage
	keys, spellings := map[string]string{}, map[string]bool{}
	for len(objects) < sampleObjects && r.readErr == nil {
		var object map[string]json.RawMessage
		object, r.readErr = nextObject()
		if r.readErr == nil {
			objects, r.sample = append(objects, object), append(r.sample, record{line: lines.number})
		}
		for key := range object {
			keys[strings.ToLower(trim(key))], spellings[trim(key)] = trim(key), true
		}
	}
	if len(keys) == 0 {
		return cmp.Or(unlessEOF(r.readErr), errEmpty)
	}
	if len(keys) > maxKeys && columns == nil {
		return fmt.Errorf("its objects have more than %d different keys; keep only those that are columns", maxKeys)
	}
	// A key that only some objects have, or that some spell differently, may itself be data.
	r.Confirmed = len(objects) > 1 && !slices.ContainsFunc(objects, func(o map[string]json.RawMessage) bool { return len(o) < len(spellings) })
	r.Header, r.Notation.typed = slices.Sorted(maps.Values(keys)), true
	if columns != nil {
		r.Header = columns
	}
	for i, object := range objects {
		r.sample[i].cells = cellsOf(object)
	}
	r.next = func() (record, error) {
		object, err := nextObject()
		return record{line: lines.number, cells: cellsOf(object)}, err
	}
	return nil
}

// FirstValues returns a column of the objects that named the columns of JSON lines. Call it before [Reader.Next].
func (r *Reader) FirstValues(column int) (values []string) {
	for _, object := range r.sample {
		if value, err := Clean(object.cells[column]); err == nil && value != "" {
			values = append(values, value)
		}
	}
	return values
}

// jsonText returns a string without its quotes, null as nothing, and any other value as it was written.
func jsonText(value json.RawMessage) (text string) {
	if value[0] != '"' && value[0] != 'n' {
		return string(value)
	}
	_ = json.Unmarshal(value, &text) // The whole line is valid JSON.
	return text
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// errDamagedWorkbook replaces the library's errors, which may quote the file.
var errDamagedWorkbook = errors.New("it is not a whole .xlsx workbook without a password, of up to 1 GiB unzipped; save it again, or as CSV")

// openWorkbook reads a sheet.
func (r *Reader) openWorkbook(path string, options Options) error {
	book, err := excelize.OpenFile(path, excelize.Options{UnzipSizeLimit: maxWorkbookBytes, ShortDatePattern: "yyyy-mm-dd hh:mm:ss"})
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	if err != nil {
		return errDamagedWorkbook
	}
	r.closers = append(r.closers, book)
	resetFormats(book)
	sheet := options.Sheet
	if sheet == "" {
		sheet, err = chooseSheet(book, options)
		if err != nil {
			return err
		}
	}
	rows, err := book.Rows(sheet)
	if err != nil {
		return fmt.Errorf("it has no sheet %q; name one of its sheets", sheet)
	}
	r.closers = slices.Insert(r.closers, 0, io.Closer(rows))
	r.Notation.typed, r.next = true, sheetRecords(rows)
	return nil
}

func sheetRecords(rows *excelize.Rows) source {
	line := 0
	return func() (record, error) {
		more := rows.Next()
		cells, err := rows.Columns()
		switch {
		case err != nil || rows.Error() != nil:
			return record{}, errDamagedWorkbook
		case !more:
			return record{}, io.EOF
		}
		for i, cell := range cells {
			cells[i] = midnight.ReplaceAllString(cell, "$1")
		}
		line++
		return record{line: line, cells: cells}, nil
	}
}

// chooseSheet returns the only sheet with cells, or the only one that is more than notes.
func chooseSheet(book *excelize.File, options Options) (string, error) {
	sheets := slices.DeleteFunc(book.GetSheetList(), func(name string) bool { return isUnused(book, name) })
	tables := sheets
	if len(sheets) > 1 {
		tables = slices.DeleteFunc(slices.Clone(sheets), func(name string) bool { return isNotes(book, name, options.Wanted) })
	}
	if len(tables) != 1 {
		return "", fmt.Errorf("it has %d sheets with cells; keep one, or name it with --sheet or, in a data set file, with table", len(sheets))
	}
	return tables[0], nil
}

// isNotes says whether a sheet is a few rows of one cell each, none of which is a wanted name.
// Without a wanted name it cannot tell, since the sheet may be a list.
func isNotes(book *excelize.File, sheet string, wanted []string) bool {
	rows, err := book.Rows(sheet)
	if err != nil {
		return false
	}
	defer rows.Close()
	sample, err := readSample(sheetRecords(rows))
	isTable := func(row record) bool { return filled(row.cells) > 1 || countNamed(row.cells, wanted) > 0 }
	return len(wanted) > 0 && errors.Is(err, io.EOF) && !slices.ContainsFunc(sample, isTable)
}

// isUnused says whether a sheet is hidden or has no rows.
func isUnused(book *excelize.File, sheet string) bool {
	rows, err := book.Rows(sheet)
	if err != nil {
		return true // It is a chart.
	}
	defer rows.Close()
	visible, _ := book.GetSheetVisible(sheet)
	return !visible || !rows.Next()
}

var (
	midnight = regexp.MustCompile(`^(\d{4}-\d\d-\d\d) 00:00:00$`)
	// formatLiteral matches the parts of a number format that do not stand for a part of the value.
	formatLiteral = regexp.MustCompile(`\[.*?\]|\\.|".*?"`)
)

// resetFormats makes a workbook show its dates year first and its numbers in full,
// whatever formats its cells had.
func resetFormats(book *excelize.File) {
	const shortDate, text = 14, 49 // Excel's built-in formats
	if _, err := book.GetStyle(0); err != nil {
		return // It has no styles.
	}
	for i := range book.Styles.CellXfs.Xf {
		format := text
		if style, err := book.GetStyle(i); err == nil && showsDate(style) {
			format = shortDate
		}
		book.Styles.CellXfs.Xf[i].NumFmtID = &format
	}
}

func showsDate(style *excelize.Style) bool {
	if style.CustomNumFmt != nil {
		return strings.ContainsAny(formatLiteral.ReplaceAllString(*style.CustomNumFmt, ""), "dyDY")
	}
	id := style.NumFmt
	return 14 <= id && id <= 17 || id == 22 || 27 <= id && id <= 31
}
