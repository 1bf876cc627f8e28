package engine

import (
	"fmt"

	"github.com/hushgram/hushgram/internal/query/spec"
)

// A cell with two readings stops the query, since either guess could be a wrong
// answer that nobody notices.
const (
	ambiguousNumber = `a number such as 1.234 or 1,234 may have decimals or thousands; set decimal: "." or decimal: "," on the table`
	ambiguousDate   = `a date such as 01/02/2027 may start with the day or the month; set date_format on the table, as in "%d/%m/%Y"`
	numericDate     = `a date is a bare number, which may count days or seconds; convert it in a view, or set date_format on the table, as in "%Y%m%d"`
)

// namedMonths are dates with one reading. %y goes first, as %Y would take 27 for the year 27.
const namedMonths = `['%d-%b-%y', '%d %b %y', '%d-%b-%Y', '%d %b %Y', '%d %B %Y', '%b %d, %Y', '%B %d, %Y']`

// cleaned is SQL for a CSV cell in Unicode form NFC, without the spaces around
// it or its line breaks, and missing if empty. Most cells are one line of plain
// ASCII, and skip the slow part.
func cleaned(cell string) string {
	unquoted := "regexp_replace(" + cell + `, '^ +"([^"]*)" *$', '\1')` // DuckDB keeps quotes that follow several spaces.
	return fmt.Sprintf("CASE WHEN strlen(%[1]s) = length(%[1]s) AND %[1]s >= '!' AND NOT suffix(%[1]s, ' ') AND NOT contains(%[1]s, chr(10)) THEN %[1]s "+
		`ELSE nullif(nfc_normalize(trim(regexp_replace(%[2]s, '\s*\n\s*', chr(10), 'g'))), '') END`, cell, unquoted)
}

// A conversion reads each cell by itself and the table's settings, never by
// what other rows hold.
type conversion struct {
	spec.Table
	semicolons bool
}

// apply is SQL for a cell in another type, missing where it does not convert.
func (c conversion) apply(cell string, from, to spec.Type) string {
	cast := "TRY_CAST(" + cell + " AS " + sqlTypes[to] + ")"
	if to == spec.Timestamp { // A plain TIMESTAMP would drop an offset such as +02:00.
		cast = "TRY_CAST(TRY_CAST(" + cell + " AS TIMESTAMPTZ) AS TIMESTAMP)"
	}
	switch {
	case from != spec.Text || to == spec.Text || to == spec.Boolean:
		return cast
	case to == spec.Number:
		return c.number(cell, cast)
	}
	parsed := func(formats string) string {
		return "TRY_CAST(try_strptime(" + cell + ", " + formats + ") AS " + sqlTypes[to] + ")"
	}
	declared, yearLast := "NULL", failure(ambiguousDate)
	if c.DateFormat != "" {
		declared, yearLast = parsed(Literal(c.DateFormat)), "NULL"
	}
	return fmt.Sprintf(`coalesce(%[2]s, CASE WHEN regexp_matches(%[1]s, '^\d\d?[./-]\d\d?[./-]\d') THEN %[3]s
		ELSE coalesce(%[4]s, CASE WHEN regexp_full_match(%[1]s, '\d{5,}([.,]\d+)?') THEN %[5]s ELSE %[6]s END) END)`,
		cell, declared, yearLast, cast, failure(numericDate), parsed(namedMonths))
}

func failure(message string) string { return "error(" + Literal(message) + ")" }

// number reads 1234.5, 1,234.5, 1.234,5 and 1 234,5.
func (c conversion) number(cell, plain string) string {
	compact := "regexp_replace(" + cell + `, '[\pZ"''’]', '', 'g')`
	form := func(pattern, number string) string {
		return "CASE WHEN regexp_full_match(" + compact + ", '[+-]?" + pattern + "') THEN " + number + " END"
	}
	point := form(`(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][+-]?\d+)?`, "TRY_CAST(replace("+compact+", ',', '') AS DOUBLE)")
	comma := form(`(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?`, "TRY_CAST(replace(replace("+compact+", '.', ''), ',', '.') AS DOUBLE)")
	ambiguous := func(mark string) string {
		return form(`[1-9]\d{0,2}`+mark+`\d{3}`, failure(ambiguousNumber)+"::DOUBLE")
	}
	var readings []string
	switch {
	case c.Decimal == ".":
		readings = []string{plain, point, comma}
	case c.Decimal == ",":
		readings = []string{comma, plain, point}
	case c.semicolons:
		readings = []string{ambiguous(`\.`), plain, comma, point}
	default:
		readings = []string{plain, ambiguous(","), point, comma}
	}
	// Outside a CASE, DuckDB would compute what the readings share for every cell.
	return "CASE WHEN " + cell + " IS NOT NULL THEN coalesce(" + commas(readings) + ") END"
}
