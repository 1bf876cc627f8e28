package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hushgram/hushgram/internal/query/spec"
	"github.com/hushgram/hushgram/internal/table"
)

// textFiles are the CSV, JSON lines or Excel files of one table. Package table
// reads them, and DuckDB takes their rows from a table function.
type textFiles struct {
	files    []file
	settings spec.Table
	options  table.Options
	// names are the table's columns. The table function has one column of text for
	// each, and then one for each conversion.
	names       []string
	conversions []conversion
	// headers holds the names that each file has.
	headers [][]string
	// sparse is [relation.sparse].
	sparse bool
	// semicolons is set when they separate the cells.
	semicolons bool
}

// A conversion reads the text of a column as another type.
type conversion struct {
	column int
	to     spec.Type
}

// openTextFiles reads the headers of a table's files, which is all that decides its columns.
func (e *Engine) openTextFiles(ctx context.Context, settings spec.Table, files []file) (t *textFiles, confirmed bool, err error) {
	// A header must hold a name that the owner wrote. Otherwise a first row could
	// pass for one, and its cells would be shown as the names of columns.
	declared := slices.Concat(settings.Columns, slices.Sorted(maps.Keys(settings.Types)))
	t = &textFiles{files: files, settings: settings, names: settings.Columns, options: table.Options{
		Encoding: settings.Encoding, Sheet: settings.Table, NoHeader: settings.NoHeader(), Columns: settings.Columns, Private: true,
		Wanted: []string{settings.Device}, Known: slices.Concat(declared, e.viewColumns(ctx)),
	}}
	description := "the column " + strconv.Quote(settings.Device)
	if settings.Device == "" || settings.RowPerDevice {
		t.options.Wanted, description = t.options.Known, "a column that columns, types or a view names"
	}
	confirmed = true
	hasJSON := false
	var devices []any
	for _, f := range files {
		r, names, err := t.open(f)
		if errors.Is(err, table.ErrNoHeader) {
			err = fmt.Errorf("%w with %s; check the name. For a file with no header set header: false, and for one with no id set row_per_device: true", err, description)
		}
		if err != nil {
			return nil, false, err
		}
		confirmed, t.semicolons = confirmed && r.Confirmed, r.Delimiter() == ';'
		hasJSON = hasJSON || table.IsJSON(f.path)
		if i := e.deviceIndex(settings, names); i >= 0 && len(devices) < 2 && table.IsJSON(f.path) {
			devices = slices.Compact(append(devices, firstDevices(r, settings, names, i)...))
		}
		if err := r.Close(); err != nil {
			return nil, false, f.wrap(err)
		}
		if t.names == nil {
			t.names = names
		}
		t.headers = append(t.headers, names)
		lacking := func(name string) bool { return indexOf(names, name) < 0 }
		if settings.Columns == nil && (len(names) != len(t.names) || slices.ContainsFunc(t.names, lacking)) {
			return nil, false, fmt.Errorf("%s and %s have different columns; give them the same names, or list those to read under columns", files[0].name, f.name)
		}
	}
	// If the objects that name the columns have the same keys and come from two devices, neither decides.
	shared := len(devices) > 1 || settings.RowPerDevice || settings.Public
	t.sparse = hasJSON && settings.Columns == nil && (!confirmed || !shared)
	return t, confirmed || settings.Columns != nil, nil
}

// deviceIndex finds the column that [Engine.tableDevice] will choose, or returns -1.
func (e *Engine) deviceIndex(settings spec.Table, names []string) int {
	if settings.Device != "" {
		return indexOf(names, settings.Device)
	}
	return slices.IndexFunc(names, func(name string) bool { return indexOf(e.dataset.Devices(), name) >= 0 })
}

// firstDevices lists the ids of the objects that named the columns of JSON lines, as a release reads them.
func firstDevices(r *table.Reader, settings spec.Table, names []string, column int) (ids []any) {
	to := spec.Text
	for name, declared := range settings.Types {
		if strings.EqualFold(name, names[column]) {
			to = declared
		}
	}
	for _, text := range slices.DeleteFunc(r.FirstValues(column), table.IsTotalLabel) {
		var id any = text
		if to != spec.Text {
			id, _ = parseCell(settings.Notation.For(r), text, to) // The scan reports the error.
		}
		if t, ok := id.(time.Time); ok {
			id = t.UnixMicro()
		}
		if x, isNumber := id.(float64); isNumber && math.IsNaN(x) { // DuckDB takes all NaNs for one value.
			id = "NaN"
		}
		if id != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// open opens one file, and names its columns.
func (t *textFiles) open(f file) (r *table.Reader, names []string, err error) {
	r, err = table.Open(f.path, t.options)
	if err != nil {
		return nil, nil, fileError(f, err)
	}
	if t.options.NoHeader {
		return r, t.settings.Columns, nil
	}
	for i, name := range r.Header {
		if name != "" && indexOf(names, name) >= 0 {
			return nil, nil, f.wrap(errors.Join(fmt.Errorf("column %d of the header repeats an earlier name; rename it", i+1), r.Close()))
		}
		if name == "" {
			name = "column " + strconv.Itoa(i+1)
		}
		names = append(names, name)
	}
	return r, names, nil
}

func fileError(f file, err error) error {
	if errors.Is(err, table.ErrEncoding) {
		err = fmt.Errorf("%w, or set encoding on the table, as in encoding: windows-1252", err)
	}
	return f.wrap(err)
}

func indexOf(names []string, name string) int {
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// A textScan is one pass over a table's files. DuckDB's threads take batches of rows from it in turn.
type textScan struct {
	*textFiles
	mu sync.Mutex
	// opened counts the files that have been opened. reader is the latest, until it ends.
	opened int
	reader *table.Reader
	// positions holds where each of the table's columns is in that file, or -1.
	positions []int
	// lastHasNoDevice is set if queries leave out the latest row, so that it may safely hold totals.
	lastHasNoDevice bool
	// irregular is set once a row of totals is left out, or a file has ended that was [table.Reader.Irregular].
	irregular bool
	// err ends the scan for every thread.
	err error
}

// A batch is some rows of one file.
type batch struct {
	file     file
	notation table.Notation
	lines    []int
	// cells holds the rows one after another, with a cell for each of the table's columns.
	cells []string
}

// fill reads up to size rows into a batch, which is left empty at the end of the table.
func (s *textScan) fill(b *batch, size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	b.lines, b.cells = b.lines[:0], b.cells[:0]
	for s.err == nil && len(b.lines) == 0 && (s.reader != nil || s.opened < len(s.files)) {
		if s.reader == nil {
			s.err = s.openNext()
			continue
		}
		b.file, b.notation = s.files[s.opened-1], s.settings.Notation.For(s.reader)
		if err := s.readRows(b, size); err != nil {
			s.err = fileError(b.file, err)
		}
	}
	return s.err
}

func (s *textScan) openNext() error {
	r, names, err := s.open(s.files[s.opened])
	s.opened, s.reader = s.opened+1, r
	s.positions = mapped(s.names, func(name string) int { return indexOf(names, name) })
	return err
}

func (s *textScan) readRows(b *batch, size int) error {
	r, device := s.reader, -1
	if i := indexOf(s.names, s.settings.Device); i >= 0 {
		device = s.positions[i]
	}
	for len(b.lines) < size {
		cells, err := r.Next(len(r.Header))
		if errors.Is(err, io.EOF) {
			if !s.lastHasNoDevice && !s.settings.Public {
				return errors.Join(r.MayBeTotals(), s.close())
			}
			return s.close()
		}
		if err != nil {
			return err
		}
		// A row of totals has no device wherever it stands, or a later row would decide how it is read.
		if device >= 0 {
			id := strings.TrimSpace(cells[device])
			s.lastHasNoDevice = id == "" || table.IsTotalLabel(id)
			if s.lastHasNoDevice {
				cells[device], s.irregular = "", s.irregular || id != ""
			}
		}
		b.lines = append(b.lines, r.Line)
		for _, i := range s.positions {
			cell := ""
			if i >= 0 {
				cell = cells[i]
			}
			b.cells = append(b.cells, cell)
		}
	}
	return nil
}

func (s *textScan) close() error {
	r := s.reader
	if r == nil {
		return nil
	}
	s.reader, s.irregular = nil, s.irregular || r.Irregular
	return r.Close()
}
