package table

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	bufferBytes = 256 << 10
	// noDelimiter separates nothing, so that each line is one cell.
	noDelimiter = '\x1f'
)

var errLongRow = fmt.Errorf("a row is longer than %d MiB; look for a quote that is never closed", MaxRowBytes>>20)

func newBuffer(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(r, bufferBytes) }

// lines reads text line by line, whatever its line endings. It takes a block of
// lines at a time, so that a line costs no allocation.
type lines struct {
	blocks *bufio.Scanner
	rest   string
	number int
}

func newLines(text io.Reader) *lines {
	blocks := bufio.NewScanner(text)
	blocks.Buffer(make([]byte, bufferBytes), MaxRowBytes)
	blocks.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		end := len(data)
		if !atEOF { // A final CR waits, since it may be half of a CRLF.
			end = bytes.LastIndexAny(bytes.TrimSuffix(data, []byte("\r")), "\r\n") + 1
		}
		if end == 0 {
			return 0, nil, nil
		}
		return end, data[:end], nil
	})
	return &lines{blocks: blocks}
}

// next returns a line without its ending, or io.EOF.
func (l *lines) next() (line string, err error) {
	if l.rest == "" {
		switch more := l.blocks.Scan(); {
		case errors.Is(l.blocks.Err(), bufio.ErrTooLong):
			return "", fmt.Errorf("line %d: %w", l.number+1, errLongRow)
		case l.blocks.Err() != nil:
			return "", fmt.Errorf("it cannot be read to its end; check that it is a whole file: %w", l.blocks.Err())
		case !more:
			return "", io.EOF
		}
		l.rest = strings.ReplaceAll(strings.ReplaceAll(l.blocks.Text(), "\r\n", "\n"), "\r", "\n")
	}
	l.number++
	end := strings.IndexByte(l.rest, '\n')
	if end < 0 {
		line, l.rest = l.rest, ""
	} else {
		line, l.rest = l.rest[:end], l.rest[end+1:]
	}
	return line, nil
}

// openDelimited picks the delimiter that gives the start of the text the best header.
func (r *Reader) openDelimited(text io.Reader, options Options) error {
	buffered := newBuffer(text)
	start, err := buffered.Peek(bufferBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("it cannot be read; check that it is a whole file: %w", err)
	}
	first, _ := newLines(bytes.NewReader(start)).next()
	if strings.Contains(first, "\x00") || strings.HasPrefix(first, "PAR1\x15") {
		return fmt.Errorf("it is not a text file, nor named as .xlsx or .gz, or %w", ErrEncoding)
	}
	delimiters := ",;\t|"
	// Excel takes a first line such as sep=; for the delimiter.
	declared, hasDeclared := strings.CutPrefix(strings.Trim(strings.ToLower(first), `" `), "sep=")
	hasDeclared = hasDeclared && len(declared) == 1 && declared[0] < utf8.RuneSelf
	if hasDeclared {
		delimiters = declared
	}
	open := func(text io.Reader, delimiter rune) source {
		d := newDelimited(text, delimiter)
		if hasDeclared {
			_, _ = d.lines.next() // The start of the text has been read once already.
		}
		return d.next
	}
	var best []int
	fitting := 0
	for _, delimiter := range delimiters {
		candidate := layout{delimiter: delimiter}
		candidate.sample, _ = readSample(open(bytes.NewReader(start), delimiter))
		if rank := candidate.locateHeader(options); best == nil || slices.Compare(rank, best) > 0 {
			best, r.layout = rank, candidate
		}
		fitting += one(len(candidate.sample) > 0 && len(candidate.sample[0].cells) == len(options.Columns))
	}
	if options.NoHeader && len(options.Columns) > 1 && fitting > 1 {
		return errors.New("its first row has the listed columns with more than one delimiter; add a header, or a first line such as sep=; that names the delimiter")
	}
	if options.Private && !options.NoHeader && r.header >= 0 && len(r.sample[r.header].cells) == 1 {
		r.delimiter = noDelimiter // The rows of one column may hold any of them.
	}
	r.Notation.pointMayGroup = r.delimiter != ',' && r.delimiter != noDelimiter
	r.next = open(buffered, r.delimiter)
	return nil
}

// delimited splits lines into cells, and leaves any line with a quote to encoding/csv.
type delimited struct {
	lines     *lines
	delimiter byte
	cells     []string
	quoted    *csv.Reader
	// given holds the lines that quoted has been given for the current record, unread
	// what it has yet to take of them, and size their length.
	given  []string
	unread string
	size   int
}

func newDelimited(text io.Reader, delimiter rune) *delimited {
	d := &delimited{lines: newLines(text), delimiter: byte(delimiter)}
	d.quoted = d.newCSV(d)
	d.quoted.LazyQuotes = true // It accepts a cell such as 13" screen.
	return d
}

func (d *delimited) newCSV(text io.Reader) *csv.Reader {
	c := csv.NewReader(text)
	c.Comma, c.FieldsPerRecord, c.ReuseRecord, c.TrimLeadingSpace = rune(d.delimiter), -1, true, d.delimiter != '\t'
	return c
}

func (d *delimited) next() (record, error) {
	line, err := d.lines.next()
	if err != nil {
		return record{}, err
	}
	if strings.IndexByte(line, '"') >= 0 {
		return d.nextQuoted(line)
	}
	d.cells = appendCells(d.cells[:0], line, d.delimiter)
	return record{line: d.lines.number, cells: d.cells}, nil
}

// appendCells splits a line that has no quotes. It tests eight bytes at a time, since cells are
// too short for [strings.IndexByte] to pay, and a loop over bytes mispredicts the end of each.
func appendCells(cells []string, line string, delimiter byte) []string {
	const eachByte, lowBits = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	start, i := 0, 0
	for ; i+8 <= len(line); i += 8 {
		word := binary.LittleEndian.Uint64([]byte(line[i:i+8])) ^ eachByte*uint64(delimiter)
		// This has the top bit of each byte that is zero in word.
		for found := ^(word&lowBits + lowBits | word | lowBits); found != 0; found &= found - 1 {
			end := i + bits.TrailingZeros64(found)/8
			cells, start = append(cells, line[start:end]), end+1
		}
	}
	for ; i < len(line); i++ {
		if line[i] == delimiter {
			cells, start = append(cells, line[start:i]), i+1
		}
	}
	return append(cells, line[start:])
}

func (d *delimited) nextQuoted(line string) (record, error) {
	row := record{line: d.lines.number}
	d.given, d.size = d.given[:0], 0
	d.give(line)
	cells, err := d.quoted.Read()
	// A lenient reading of a stray quote would swallow rows, so several lines must be strictly valid.
	if err == nil && len(d.given) > 1 {
		_, err = d.newCSV(strings.NewReader(strings.Join(d.given, "\n"))).Read()
		if err != nil {
			err = errors.New(`a quote is not closed, or text follows it; close its quote, and write a quote inside a quoted cell as ""`)
		}
		row.narrowestLine = len(cells)
		for _, line := range d.given {
			if trim(line) != "" {
				row.narrowestLine = min(row.narrowestLine, strings.Count(line, string(d.delimiter))+1)
			}
		}
	}
	if err != nil {
		return row, fmt.Errorf("line %d: %w", row.line, cmp.Or(errors.Unwrap(err), err))
	}
	row.cells = cells
	return row, nil
}

// spaceAfterQuote would make encoding/csv read on into the next cell.
var spaceAfterQuote = regexp.MustCompile(`([^"])" +([,;\t|]|$)`)

func (d *delimited) give(line string) {
	if strings.Contains(line, `" `) {
		line = spaceAfterQuote.ReplaceAllString(line, `$1"$2`)
	}
	line = strings.TrimPrefix(line, "\ufeff")
	d.given, d.unread, d.size = append(d.given, line), line+"\n", d.size+len(line)+1
}

// Read gives encoding/csv one line at a time, so that it takes none beyond its record.
func (d *delimited) Read(p []byte) (int, error) {
	if d.unread == "" {
		line, err := d.lines.next()
		if err != nil {
			return 0, err
		}
		d.give(line)
	}
	if d.size > MaxRowBytes {
		return 0, errLongRow
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}
