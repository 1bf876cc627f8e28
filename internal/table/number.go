package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A Notation reads cells as numbers, times and booleans. It reads each cell by
// itself, and refuses one with two readings, since either guess could be a wrong
// answer that nobody notices. Its methods return ok == false for a cell with no reading.
type Notation struct {
	// Decimal is "." or ",", or empty if the decimal mark is not known.
	Decimal string
	// pointMayGroup is set for the delimiters that are used where a comma marks decimals.
	pointMayGroup bool
	// typed is set for a format that writes its own numbers with a decimal point.
	typed bool
	// dateLayouts are set by [Notation.SetDateFormat].
	dateLayouts []string
}

// For returns the notation with what a file's format adds to it.
func (n Notation) For(r *Reader) Notation {
	n.pointMayGroup, n.typed = r.Notation.pointMayGroup, r.Notation.typed
	return n
}

var errAmbiguousNumber = errors.New(`a number such as 1.234 or 1,234 may have decimals or thousands; set decimal: "." or decimal: "," on the table`)

// Number reads 1234.5, 1,234.5, 1.234,5, 1 234,5, $12.50 and (12.50), which is negative.
func (n *Notation) Number(cell string) (x float64, ok bool, err error) {
	if x, ok := n.short(cell); ok {
		return x, true, nil
	}
	if cell == "" {
		return 0, false, nil
	}
	if first, last := cell[0], cell[len(cell)-1]; first < '0' || first > '9' || last < '0' || last > '9' {
		bare, negative := undecorated(cell)
		x, ok, err = n.unsigned(bare)
		if negative {
			x = -x
		}
		return x, ok, err
	}
	return n.unsigned(cell)
}

// short is a fast path for the commonest cells: up to 15 digits, with at most one point that surely
// marks decimals. The digits and the power of ten are both exact, so their quotient is rounded correctly.
func (n *Notation) short(cell string) (x float64, ok bool) {
	if cell == "" || len(cell) > 15 {
		return 0, false
	}
	var digits int64
	decimals := 0
	for i, c := range []byte(cell) {
		switch {
		case '0' <= c && c <= '9':
			digits = 10*digits + int64(c-'0')
		case c == '.' && decimals == 0 && i < len(cell)-1:
			decimals = len(cell) - 1 - i
		default:
			return 0, false
		}
	}
	if decimals == 0 {
		return float64(digits), true
	}
	return float64(digits) / math.Pow10(decimals), decimals != 3 || n.pointIsDecimal()
}

// pointIsDecimal says whether 1.234 is known to have decimals.
func (n *Notation) pointIsDecimal() bool {
	return n.typed || n.Decimal == "." || n.Decimal == "" && !n.pointMayGroup
}

// undecorated removes the spaces, quotes, currency symbol and sign around a number.
func undecorated(cell string) (bare string, negative bool) {
	isPadding := func(r rune) bool { return unicode.IsSpace(r) || r == '"' || r == '\'' || unicode.Is(unicode.Sc, r) }
	bare = strings.TrimFunc(norm.NFKC.String(cell), isPadding)
	for _, sign := range [][2]string{{"-", ""}, {"−", ""}, {"(", ")"}} {
		if strings.HasPrefix(bare, sign[0]) && strings.HasSuffix(bare, sign[1]) {
			bare, negative = strings.TrimFunc(bare[len(sign[0]):len(bare)-len(sign[1])], isPadding), true
			break
		}
	}
	if strings.HasPrefix(bare, "-") {
		return "", false
	}
	return strings.TrimPrefix(bare, "+"), negative
}

func (n *Notation) unsigned(text string) (x float64, ok bool, err error) {
	decimalMarks := ".,"
	if i := len(text) - 4; 1 <= i && i <= 3 && (text[i] == '.' || text[i] == ',') {
		_, groups := ungroup(text) // A single mark before three digits may be for thousands or for decimals.
		switch isPoint := text[i] == '.'; {
		case !groups || isPoint && n.pointIsDecimal():
		case n.Decimal == "":
			return 0, false, errAmbiguousNumber
		default:
			decimalMarks = n.Decimal
		}
	}
	if decimalMarks[0] == '.' && strings.IndexByte(text, ',') < 0 {
		if x, ok := parseFloat(text); ok {
			return x, true, nil
		}
	}
	for _, mark := range strings.Split(decimalMarks, "") {
		whole, fraction, hasMark := strings.Cut(text, mark)
		if digits, ok := ungroup(whole); ok {
			whole = digits
		}
		if hasMark {
			whole += "." + fraction
		}
		if x, ok := parseFloat(whole); ok {
			return x, true, nil
		}
	}
	return 0, false, nil
}

// parseFloat reads a number that is too large as infinite.
func parseFloat(text string) (float64, bool) {
	x, err := strconv.ParseFloat(text, 64)
	return x, err == nil || math.IsInf(x, 0)
}

// ungroup removes the one mark that separates digits into thousands, or into lakhs and crores.
func ungroup(text string) (digits string, ok bool) {
	i := strings.IndexAny(text, ".,' _’\u00a0\u202f\u2009")
	if i < 1 || i > 3 || text[0] == '0' {
		return "", false
	}
	mark, _ := utf8.DecodeRuneInString(text[i:])
	groups := strings.Split(text, string(mark))
	for j, group := range groups[1:] {
		if inner := j < len(groups)-2; len(group) != 3 && (!inner || len(group) != 2) {
			return "", false
		}
	}
	digits = strings.Join(groups, "")
	return digits, strings.Trim(digits, "0123456789") == ""
}

// isNumber says whether a cell is a finite number in any notation.
func isNumber(cell string) bool {
	x, ok, _ := (&Notation{Decimal: "."}).Number(trim(cell))
	return ok && !math.IsNaN(x) && !math.IsInf(x, 0)
}

func allNumbers(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return !isNumber(cell) })
}

// parseCount reads a whole number from 0 up. A single mark before three digits is taken for
// thousands only if it is the usual one: a point in files with semicolons, and a comma in the others.
func (r *Reader) parseCount(cell string) (int64, error) {
	if n, err := strconv.ParseInt(cell, 10, 64); err == nil && n >= 0 {
		return n, nil
	}
	decimal := "."
	if r.delimiter == ';' {
		decimal = ","
	}
	if _, _, err := (&Notation{pointMayGroup: true, typed: r.Notation.typed}).Number(cell); err != nil && strings.Contains(cell, decimal) {
		return 0, fmt.Errorf("the count %q may have thousands or decimals; save the numbers without separators", cell)
	}
	x, ok, _ := (&Notation{Decimal: decimal}).Number(cell)
	if !ok || x < 0 || x > 1<<53 || x != math.Trunc(x) {
		return 0, fmt.Errorf("the count %.40q is not a whole number from 0 up; correct it, or name another count column", cell)
	}
	return int64(x), nil
}

// Boolean reads true, t, yes, y and 1, and their opposites, in any case.
func (*Notation) Boolean(cell string) (truth, ok bool) {
	word := strings.ToLower(trim(cell))
	truth = slices.Contains([]string{"true", "t", "yes", "y", "1"}, word)
	return truth, truth || slices.Contains([]string{"false", "f", "no", "n", "0"}, word)
}
