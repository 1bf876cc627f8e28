// Package table reads users' tables and lists as people save them, for both programs.
//
// [Open] reads a table row by row, and a [Notation] reads its numbers and times.
// [ReadCounts] reads a table to simulate, and [ReadList] a dictionary or a list of candidates.
package table

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

// MaxRowBytes is the length of the longest row.
const MaxRowBytes = 1 << 20

// ErrEncoding is wrapped by the error for bytes that are not text. Callers add the setting that mends it.
var ErrEncoding = errors.New("the text is not UTF-8; save the file as CSV in UTF-8")

// Options say what is known about a table.
type Options struct {
	// Encoding is a name such as windows-1252. The default is UTF-8, and a byte-order mark overrides both.
	Encoding string
	// Sheet names the sheet of a workbook that has several.
	Sheet string
	// NoHeader is set when the first row holds data. Every name in [Reader.Header] is then empty.
	NoHeader bool
	// Columns lists the keys to read from JSON lines, or the columns of a table without a header.
	Columns []string
	// Wanted names columns that the header holds: all of them or, if Private is set, at least one.
	Wanted []string
	// Private is set when no row may change how another is read.
	Private bool
	// Known lists further names that the table may have. They help to confirm a private table's header.
	Known []string
}

// A record is a row of a file before anything is known about its meaning.
type record struct {
	line  int
	cells []string
	// narrowestLine is set when a quoted cell spans lines. It is the fewest cells that one of them would have as a row.
	narrowestLine int
}

// A source returns a file's records in turn, and then io.EOF. It may reuse their cells.
type source func() (record, error)

// A Reader reads the rows of a table. Its errors name a line, and never quote a cell.
type Reader struct {
	Header []string
	// Confirmed is false if a private table's Header may be a row, and so must not be shown.
	Confirmed bool
	// Notation is what the file's format says about its numbers.
	Notation Notation
	// Line is the line on which the latest row starts.
	Line int
	// Irregular is set once a repeat of the header is skipped, or if a quoted line break comes before the first wanted name.
	Irregular bool

	layout
	next source
	// readErr ended the sample, and is returned after its rows.
	readErr error
	closers []io.Closer
	// firstName is the header's first name, by which a repeated header is spotted.
	firstName string
	// totalLabels counts the rows that start like a row of totals. totalsLine is the latest that is like one throughout.
	totalLabels, totalsLine int
}

// Open opens a table and finds its header. The file's extension, before any .gz,
// chooses between a workbook, JSON lines and delimited text.
func Open(path string, options Options) (*Reader, error) {
	r := new(Reader)
	if err := r.open(path, options); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Reader) open(path string, options Options) error {
	var text io.Reader
	var err error
	if Extension(path) == ".xlsx" {
		err = r.openWorkbook(path, options)
	} else {
		text, err = r.openText(path, options.Encoding)
	}
	switch {
	case err != nil:
		return err
	case IsJSON(path):
		return r.openJSON(text, options.Columns)
	}
	return r.start(text, options)
}

// start finds the header of delimited text, or of the open workbook if text is nil.
func (r *Reader) start(text io.Reader, options Options) error {
	if text != nil {
		if err := r.openDelimited(text, options); err != nil {
			return err
		}
	}
	r.sample, r.readErr = readSample(r.next)
	return r.findHeader(options)
}

// Extension returns a file's extension in lower case, ignoring a final .gz.
func Extension(path string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz"))
}

// IsJSON says whether a file's name marks it as JSON.
func IsJSON(path string) bool {
	return slices.Contains([]string{".jsonl", ".ndjson", ".json"}, Extension(path))
}

// openText returns a file's text in UTF-8.
func (r *Reader) openText(path, encodingName string) (io.Reader, error) {
	var decoder transform.Transformer = transform.Nop // It keeps invalid bytes, for [Clean] to refuse.
	if encodingName != "" {
		encoding, err := htmlindex.Get(encodingName)
		if err != nil {
			return nil, fmt.Errorf("the encoding %q is unknown; name one such as windows-1252, shift_jis or utf-16le", encodingName)
		}
		if encoding != unicode.UTF8 {
			decoder = encoding.NewDecoder()
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // Callers name the file.
	}
	r.closers = append(r.closers, file)
	var content io.Reader = newBuffer(file)
	if strings.EqualFold(filepath.Ext(path), ".gz") {
		content, err = gzip.NewReader(content)
		if err != nil {
			return nil, errors.New("it is not compressed with gzip; remove .gz from its name")
		}
	}
	return transform.NewReader(content, unicode.BOMOverride(decoder)), nil
}

// Delimiter returns the character between the cells of delimited text.
func (r *Reader) Delimiter() rune { return r.delimiter }

// Close closes the file.
func (r *Reader) Close() (err error) {
	for _, closer := range r.closers {
		err = errors.Join(err, closer.Close())
	}
	r.closers = nil
	return err
}

// Next returns the next row, or io.EOF. It skips blank rows and repeats of the
// header. The cells still need [Clean], and their slice is reused. The row must
// have at least the given number of cells.
func (r *Reader) Next(minCells int) ([]string, error) {
	for {
		var row record
		var err error
		switch {
		case len(r.sample) > 0:
			row, r.sample = r.sample[0], r.sample[1:]
		case r.readErr != nil:
			err = r.readErr
		default:
			row, err = r.next()
		}
		if err != nil {
			return nil, err
		}
		if isBlank(row.cells) || r.fenced && isFence(row.cells[0]) {
			continue
		}
		if r.Notation.typed { // A workbook leaves empty cells off the end of a row.
			row.cells = append(row.cells, make([]string, max(0, len(r.Header)-len(row.cells)))...)
		}
		isRow, err := r.check(row, minCells)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", row.line, err)
		}
		if isRow {
			r.Line = row.line
			r.noteTotals(row.cells)
			return row.cells, nil
		}
	}
}

// check tells a row from a repeat of the header, and refuses anything else.
func (r *Reader) check(row record, minCells int) (isRow bool, err error) {
	cells, width := row.cells, len(r.Header)
	if r.firstName != "" && containsName(cells, r.firstName) {
		if len(cells) >= width && slices.EqualFunc(cells[:width], r.Header, sameName) {
			r.Irregular = true
			return false, nil
		}
		if countNamed(r.Header, cells) > max(1, width/2) {
			return false, errors.New("the header comes again with other columns; keep the parts in separate files")
		}
	}
	switch {
	case row.narrowestLine >= min(len(cells), width):
		return false, errors.New("a quoted cell runs into the rows below; close its quote, or remove its line breaks")
	case len(cells) > width && !isBlank(cells[width:]):
		return false, fmt.Errorf("the row has %d cells and the header %d; quote cells that contain %q", len(cells), width, cmp.Or(r.delimiter, ','))
	case len(cells) < minCells:
		return false, fmt.Errorf("the row has %d cells and the header %d; complete or remove it", len(cells), width)
	}
	return true, nil
}

// lowerCase is the bit that makes an ASCII letter lower case.
const lowerCase = 0x20

// containsName runs on every row, so it first compares a single byte of each cell.
func containsName(cells []string, name string) bool {
	for _, cell := range cells {
		if len(cell) < len(name) {
			continue
		}
		if last := cell[len(cell)-1]; (last|lowerCase == name[len(name)-1]|lowerCase || last == ' ') && strings.EqualFold(trim(cell), name) {
			return true
		}
	}
	return false
}

var totalLabel = regexp.MustCompile(`(?i)^((grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal)( ?\(.*\))?:?$`)

// IsTotalLabel says whether a cell is a word such as "Total".
func IsTotalLabel(cell string) bool {
	if len(cell) < 3 || '0' <= cell[0] && cell[0] <= '9' {
		return false
	}
	// The first letters spare most rows the regular expression.
	switch string([]byte{cell[0] | lowerCase, cell[1] | lowerCase, cell[2] | lowerCase}) {
	case "tot", "sum", "sub", "gra", "ges":
		return totalLabel.MatchString(cell)
	}
	return false
}

func (r *Reader) noteTotals(cells []string) {
	if len(cells) == 1 || !IsTotalLabel(strings.TrimSpace(cells[0])) {
		return
	}
	r.totalLabels++
	if !slices.ContainsFunc(cells[1:], func(cell string) bool { return trim(cell) != "" && !isNumber(cell) }) {
		r.totalsLine = r.Line
	}
}

// MayBeTotals returns an error if the latest row, and no earlier one, starts with
// a word such as "Total", and it holds only numbers otherwise. Call it after the last row.
func (r *Reader) MayBeTotals() error {
	if r.totalLabels != 1 || r.totalsLine != r.Line {
		return nil
	}
	return fmt.Errorf("line %d may be a row of totals; remove it or, if it holds data, move it up", r.Line)
}

var lineBreak = regexp.MustCompile(`\s*\n\s*`)

// Clean returns a cell in Unicode form NFC, without the spaces around it and around its line breaks.
func Clean(cell string) (string, error) {
	plain := cell == "" || cell[0] != ' ' && cell[len(cell)-1] != ' '
	for i := 0; plain && i < len(cell); i++ {
		plain = ' ' <= cell[i] && cell[i] < utf8.RuneSelf
	}
	switch {
	case plain:
		return cell, nil
	case !utf8.ValidString(cell):
		return "", ErrEncoding
	case strings.Contains(cell, "\x00"):
		return "", errors.New("a cell holds a NUL character; remove it, or save the file as CSV in UTF-8")
	case strings.Contains(cell, "\n"):
		cell = lineBreak.ReplaceAllString(cell, "\n")
	}
	return norm.NFC.String(trim(cell)), nil
}

// trim drops the spaces around a cell, and the byte-order mark that joined files leave.
func trim(cell string) string { return strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")) }

func isBlank(cells []string) bool {
	for _, cell := range cells {
		if cell != "" && (' ' < cell[0] && cell[0] < utf8.RuneSelf || trim(cell) != "") {
			return false
		}
	}
	return true
}
