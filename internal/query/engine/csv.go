package engine

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hushgram/hushgram/internal/query/spec"
)

// The header must lie within this much of a file.
const (
	headerLines = 50
	headerBytes = 256 << 10
)

// A header is all that is learned from a CSV file before the budget is charged.
// DuckDB's sniffer is not used, since what it finds depends on the rows.
type header struct {
	line      int
	delimiter rune
	names     []string
	// confirmed is set when more than a single matching name shows that the line is no row.
	confirmed bool
}

func (e *Engine) scanCSV(ctx context.Context, table spec.Table, paths []string) (scan, error) {
	// A header must hold a name that the owner wrote. Otherwise a first row could
	// pass for one, and its cells would be shown as the names of columns.
	written := slices.AppendSeq(e.viewColumns(ctx), maps.Keys(table.Types))
	wanted, description := []string{table.Device}, "the column "+strconv.Quote(table.Device)
	if table.Device == "" {
		wanted, description = written, "a column that types or a view names"
	}
	source, parts := scan{text: true}, make([]string, len(paths))
	for i, path := range paths {
		readable, start, err := e.plainText(ctx, path)
		if err != nil {
			return source, err
		}
		h, err := findHeader(start, wanted, written, description)
		if err != nil {
			return source, fmt.Errorf("%s: %w", path, err)
		}
		if i > 0 && source.semicolons != (h.delimiter == ';') && table.Decimal == "" {
			return source, errors.New(`only some of the files have semicolons, so their decimal marks may differ; set decimal: "." or decimal: "," on the table`)
		}
		source.semicolons, source.doubtful = h.delimiter == ';', source.doubtful || !h.confirmed
		columns := mapped(h.names, func(name string) string { return Literal(name) + ": 'VARCHAR'" })
		parts[i] = fmt.Sprintf(`SELECT * FROM read_csv(%s, auto_detect = false, header = false, skip = %d, delim = %s, quote = '"', escape = '"', columns = {%s})`,
			Literal(escapePattern(readable)), h.line, Literal(string(h.delimiter)), strings.Join(columns, ", "))
	}
	source.from = "(" + strings.Join(parts, " UNION ALL BY NAME ") + ")"
	return source, nil
}

// findHeader returns the first line that holds a wanted column, and prefers one
// with several cells to a title. Its errors quote nothing, as a line may be a row.
// The other names that the owner wrote help to confirm it.
func findHeader(start []byte, wanted, written []string, description string) (header, error) {
	lines := strings.SplitN(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(start)), "\n", headerLines+1)
	lines = lines[:min(len(lines), headerLines)]
	for _, leastCells := range []int{2, 1} {
		for i, line := range lines {
			h := splitHeader(line)
			h.line = i + 1
			matched := h.positions(wanted)
			if filled(h.names) < leastCells || len(matched) == 0 {
				continue
			}
			h.confirmed = len(h.positions(slices.Concat(wanted, written))) > 1
			asWide := func(above string) bool { return filled(splitHeader(above).names) >= filled(h.names) }
			standsOut, belowWideLine := h.standsOut(matched, lines[i+1:]), slices.ContainsFunc(lines[:i], asWide)
			if !h.confirmed && !standsOut && belowWideLine {
				return header{}, fmt.Errorf("%s is first found below a line with as many cells, so it may be a value in a row; "+
					"check the name against the header, or remove the lines above the header", description)
			}
			// A row can stand out too, so that counts only if no line above could be the header.
			h.confirmed = h.confirmed || standsOut && !belowWideLine
			return h, h.tidy()
		}
	}
	return header{}, fmt.Errorf("none of the first %d lines is a header with %s; check the name, and that the file is UTF-8 or UTF-16 text",
		headerLines, description)
}

// positions lists the cells that hold one of the names.
func (h header) positions(names []string) (positions []int) {
	for i, cell := range h.names {
		if _, found := find(names, cell); found && cell != "" {
			positions = append(positions, i)
		}
	}
	return positions
}

var (
	digit     = regexp.MustCompile(`\d`)
	numberish = regexp.MustCompile(`^[^\pL]*\d|@`)
)

// standsOut says whether the line is unlike the rows below it: none of its cells
// looks like a value or comes again, and one of the given columns has no digit
// here but one in every row, as ids and amounts do.
func (h header) standsOut(columns []int, below []string) bool {
	var rows [][]string
	for _, line := range below {
		if cells := splitHeader(line).names; len(cells) == len(h.names) {
			rows = append(rows, cells)
		}
	}
	for i, name := range h.names {
		if numberish.MatchString(name) || name != "" && slices.ContainsFunc(rows, func(row []string) bool { return row[i] == name }) {
			return false
		}
	}
	return slices.ContainsFunc(columns, func(i int) bool {
		cells := slices.DeleteFunc(mapped(rows, func(row []string) string { return row[i] }), func(cell string) bool { return cell == "" })
		return len(cells) > 0 && !digit.MatchString(h.names[i]) && !slices.ContainsFunc(cells, func(cell string) bool { return !digit.MatchString(cell) })
	})
}

// spaceAfterQuote would make encoding/csv read on into the next cell.
var spaceAfterQuote = regexp.MustCompile(`" +([,;\t|]|$)`)

// splitHeader splits a line by the delimiter that gives it the most cells.
func splitHeader(line string) (best header) {
	line = spaceAfterQuote.ReplaceAllString(line, `"$1`)
	for _, delimiter := range ",;\t|" {
		reader := csv.NewReader(strings.NewReader(line))
		reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = delimiter, true, delimiter != '\t'
		if cells, err := reader.Read(); err == nil && len(cells) > len(best.names) {
			best = header{delimiter: delimiter, names: mapped(cells, strings.TrimSpace)}
		}
	}
	return best
}

func filled(cells []string) int {
	return len(slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return cell == "" }))
}

// tidy names the columns that have no name, and refuses what is no header.
func (h header) tidy() error {
	for i, name := range h.names {
		_, repeated := find(h.names[:i], name)
		switch {
		case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
			return fmt.Errorf("line %d %s", h.line, notUTF8)
		case name == "":
			h.names[i] = "column " + strconv.Itoa(i+1)
		case repeated:
			return fmt.Errorf("column %d of the header repeats an earlier name; rename it", i+1)
		}
	}
	return nil
}
