package table

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// sampleRows is how many rows the header is looked for in, not counting blank ones.
const sampleRows = 50

var errEmpty = errors.New("it is empty; add a header and rows")

// A layout is one way to read the start of a file.
type layout struct {
	delimiter rune
	// sample holds the first rows that are not blank. Once the header is found, it holds those yet to be returned.
	sample []record
	// header is an index into sample, or -1.
	header int
	// fenced is set when the table was copied with its Markdown fence.
	fenced bool
	// headerLine is the line of the header. mayBeTitle is set if that may be a title over a single column.
	headerLine int
	mayBeTitle bool
}

// readSample returns the first rows that are not blank, and the error that ended them early, if any.
func readSample(next source) (rows []record, err error) {
	for len(rows) < sampleRows {
		row, err := next()
		if err != nil {
			return rows, err
		}
		if !isBlank(row.cells) {
			row.cells = slices.Clone(row.cells)
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// locateHeader sets l.header, and returns a rank that is higher for a better reading of the file.
func (l *layout) locateHeader(options Options) (rank []int) {
	if len(l.sample) > 0 && isFence(l.sample[0].cells[0]) {
		l.fenced = true
		l.sample = slices.DeleteFunc(l.sample, func(row record) bool { return isFence(row.cells[0]) })
	}
	l.header = -1
	switch {
	case len(l.sample) == 0:
		return []int{-1}
	case options.NoHeader:
		l.header = 0
		return []int{one(len(l.sample[0].cells) == len(options.Columns)), len(l.sample[0].cells)}
	case options.Private:
		return l.locateByName(options.Wanted)
	}
	return l.locateByShape(options.Wanted)
}

// locateByName takes the first line that holds a wanted name, so the rows have no say.
// Only a title that is such a name by itself gives way to the line right below it.
func (l *layout) locateByName(wanted []string) (rank []int) {
	named := func(row record) bool { return countNamed(row.cells, wanted) > 0 }
	l.header = slices.IndexFunc(l.sample, named)
	if l.header < 0 {
		return []int{0}
	}
	first, below := l.sample[l.header], l.sample[l.header+1:]
	if filled(first.cells) == 1 && len(below) > 0 && filled(below[0].cells) > 1 && named(below[0]) {
		l.header++
	}
	return []int{1, -first.line, len(l.sample[l.header].cells)}
}

// locateByShape takes the first line that holds all wanted names and is as wide as most rows.
// It ranks a reading by whether it has those names, then whether its header fits its rows,
// then whether it has several columns, and then by how regular it is.
func (l *layout) locateByShape(wanted []string) (rank []int) {
	widths, width := map[int]int{}, 0
	for _, row := range l.sample {
		widths[len(row.cells)]++
		if widths[len(row.cells)] >= widths[width] {
			width = len(row.cells)
		}
	}
	// A title has one cell, which a spreadsheet pads with empty ones to the width of the table.
	several := slices.ContainsFunc(l.sample, func(row record) bool { return len(row.cells) == width && filled(row.cells) > 1 })
	tabular := func(row record) bool {
		return !isComment(row.cells) && (!several || filled(row.cells) > 1 && len(row.cells) >= width-1)
	}
	named := func(row record) bool {
		return !slices.ContainsFunc(wanted, func(name string) bool { return len(find(row.cells, name)) == 0 })
	}
	l.header = slices.IndexFunc(l.sample, func(row record) bool { return named(row) && tabular(row) })
	if several && l.header > 0 && len(wanted) == 0 && slices.ContainsFunc(l.sample[l.header+1:], func(row record) bool { return len(row.cells) == 1 }) {
		l.header = 0 // There is no title. This is one column, some of whose values hold the delimiter.
	}
	if l.header < 0 {
		l.header = slices.IndexFunc(l.sample, named)
	}
	hasNames := l.header >= 0
	if !hasNames {
		l.header = max(0, slices.IndexFunc(l.sample, tabular))
	}
	rows := l.sample[l.header:]
	l.mayBeTitle = width == 1 && len(rows) > 2 && rows[1].line > rows[0].line+1 && rows[2].line == rows[1].line+1
	if l.mayBeTitle && len(wanted) == 0 && isValueHeading(rows[1].cells[0]) {
		l.header, l.mayBeTitle = l.header+1, false
	}
	return []int{one(hasNames), one(len(rows[0].cells) >= width && !l.dropsHeading()), one(width > 1), widths[width]}
}

// dropsHeading says whether what this reading takes for a title is the heading of one column whose
// values hold the delimiter, as true;arm=a does.
func (l *layout) dropsHeading() bool {
	if l.header == 0 || len(l.sample[l.header-1].cells) > 1 {
		return false
	}
	hasEquals := func(cell string) bool { return strings.Contains(cell, "=") }
	return slices.ContainsFunc(l.sample[l.header].cells, hasEquals) || sameName(l.sample[l.header-1].cells[0], "value")
}

// findHeader sets the header, and leaves in the sample only the rows below it.
func (r *Reader) findHeader(options Options) error {
	r.locateHeader(options)
	switch {
	case len(r.sample) == 0:
		return cmp.Or(unlessEOF(r.readErr), errEmpty)
	case r.header < 0:
		return cmp.Or(unlessEOF(r.readErr), ErrNoHeader)
	case options.NoHeader:
		r.Header, r.Confirmed = make([]string, cmp.Or(len(options.Columns), len(r.sample[0].cells))), true
		return nil
	}
	above, header := r.sample[:r.header], r.sample[r.header]
	r.sample, r.headerLine = r.sample[r.header+1:], header.line
	for _, cell := range header.cells {
		name, err := Clean(cell)
		if err != nil {
			return fmt.Errorf("line %d: %w", header.line, err)
		}
		r.Header = append(r.Header, strings.ReplaceAll(name, "\n", " "))
	}
	if len(r.Header) > 1 || options.Private { // In a list of one column, a repeat of the header is a value.
		r.firstName = cmp.Or(r.Header...)
	}
	if options.Private {
		r.Irregular = breaksBeforeName(slices.Concat(above, []record{header}), options.Wanted)
		return r.confirmHeader(above, options)
	}
	if r.startsWithUnits() {
		return fmt.Errorf("line %d may hold units or more of the header; remove it or, if it holds data, move it down", r.sample[0].line)
	}
	return nil
}

// breaksBeforeName says whether a cell spans lines before the last row's first wanted name.
func breaksBeforeName(rows []record, wanted []string) bool {
	for i, row := range rows {
		for _, cell := range row.cells {
			if strings.Contains(cell, "\n") {
				return true
			}
			if i == len(rows)-1 && len(find(wanted, cell)) > 0 {
				break
			}
		}
	}
	return false
}

// ErrNoHeader is returned for a private table in whose first rows no wanted name is found.
var ErrNoHeader = fmt.Errorf("none of the first %d lines is a header", sampleRows)

// confirmHeader looks for evidence that a mistaken name has not made a private row pass for the header.
func (r *Reader) confirmHeader(above []record, options Options) error {
	belowWideLine := slices.ContainsFunc(above, func(row record) bool { return filled(row.cells) >= filled(r.Header) })
	hasTwoNames, standsOut := countNamed(r.Header, slices.Concat(options.Wanted, options.Known)) > 1, r.headerStandsOut(options.Wanted)
	if belowWideLine && !hasTwoNames && !standsOut {
		return errors.New("the column's name is first found below a line with as many cells, so it may be a value in a row; " +
			"check the name against the header, or remove the lines above the header")
	}
	// A row can stand out too, so that counts only if no line above could be the header.
	r.Confirmed = hasTwoNames || standsOut && !belowWideLine
	return nil
}

var valueLike = regexp.MustCompile(`^[^\pL]*\d|@`)

// headerStandsOut says whether the header is unlike the rows below it: none of its cells
// looks like a value or comes again, and a wanted column has no digit there but one in
// every row, as ids and amounts do.
func (r *Reader) headerStandsOut(wanted []string) (standsOut bool) {
	hasNoDigit := func(cell string) bool { return !strings.ContainsAny(cell, "0123456789") }
	for i, name := range r.Header {
		cells := column(r.sample, i)
		if valueLike.MatchString(name) || slices.Contains(cells, name) {
			return false
		}
		if len(find(wanted, name)) > 0 && len(cells) > 0 && hasNoDigit(name) && !slices.ContainsFunc(cells, hasNoDigit) {
			standsOut = true
		}
	}
	return standsOut
}

var (
	bracketed = regexp.MustCompile(`^(\(.*\)|\[.*\]|-?)$`)
	// notAUnit matches what else may stand in for a number.
	notAUnit = regexp.MustCompile(`(?i)\d|^(#.*|n/?a|nan|-?inf(inity)?|null|none|unknown|missing|[-?]*)$`)
)

// startsWithUnits says whether the first row has only cells in brackets, or has a word
// above a column of numbers and no number at all.
func (r *Reader) startsWithUnits() bool {
	if len(r.Header) == 1 || len(r.sample) < 2 {
		return false
	}
	allBracketed, hasUnit := true, false
	for i, cell := range r.sample[0].cells {
		if isNumber(cell) {
			return false
		}
		below := column(r.sample[1:], i)
		allBracketed = allBracketed && bracketed.MatchString(trim(cell))
		hasUnit = hasUnit || len(below) > 1 && allNumbers(below) && !notAUnit.MatchString(trim(cell))
	}
	return allBracketed || hasUnit
}

// column lists the cells of a column that are not empty.
func column(rows []record, i int) (cells []string) {
	for _, row := range rows {
		if i < len(row.cells) && trim(row.cells[i]) != "" {
			cells = append(cells, trim(row.cells[i]))
		}
	}
	return cells
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

// isComment tells a line about the file, such as "# Source: survey", from a header such as "# of devices".
func isComment(cells []string) bool {
	return strings.HasPrefix(cells[0], "# ") && (filled(cells) == 1 || strings.Contains(cells[0], ":"))
}

var fence = regexp.MustCompile("^```+[a-zA-Z]*$")

func isFence(line string) bool { return strings.Contains(line, "```") && fence.MatchString(trim(line)) }

func filled(cells []string) (n int) {
	for _, cell := range cells {
		n += one(trim(cell) != "")
	}
	return n
}

// countNamed counts the cells that hold one of the names.
func countNamed(cells, names []string) (n int) {
	for _, cell := range cells {
		n += one(trim(cell) != "" && len(find(names, cell)) > 0)
	}
	return n
}

// find gives the columns with exactly this name or, failing that, with it in another spelling.
func find(header []string, name string) []int {
	var exact, alike []int
	for i, cell := range header {
		if trim(cell) == name {
			exact = append(exact, i)
		} else if sameName(cell, name) {
			alike = append(alike, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return alike
}

var wordSeparators = strings.NewReplacer(" ", "", "_", "", "-", "", "\u00a0", "", "\n", "")

// sameName ignores case, and what separates the words of a name.
func sameName(a, b string) bool {
	return strings.EqualFold(wordSeparators.Replace(norm.NFC.String(trim(a))), wordSeparators.Replace(norm.NFC.String(trim(b))))
}
