package table

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// parseCount reads a whole number as spreadsheets write it. A single point or comma before three
// digits may mark thousands or decimals. It marks thousands where the delimiter says so: a point
// in files with semicolons, and a comma in the others.
func parseCount(cell string, delimiter rune) (int64, error) {
	if n, err := strconv.ParseInt(cell, 10, 64); err == nil && n >= 0 {
		return n, nil
	}
	text := cell
	if i := strings.LastIndexAny(text, ".,"); i > 0 && len(text)-i != 4 && strings.Trim(text[i+1:], "0") == "" {
		text = text[:i] // decimals that are all zero
	}
	if digits, mark, ok := ungroup(text); ok {
		usual := ','
		if delimiter == ';' {
			usual = '.'
		}
		if (mark == '.' || mark == ',') && mark != usual && text == cell && len(digits) <= 6 {
			return 0, fmt.Errorf("the count %q may have thousands or decimals; save the numbers without separators", cell)
		}
		text = digits
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 {
		return n, nil
	}
	if x, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64); err == nil && x >= 0 && x <= 1<<53 && x == math.Trunc(x) {
		return int64(x), nil
	}
	return 0, fmt.Errorf("the count %.40q is not a whole number from 0 up; correct it, or name another count column", cell)
}

// ungroup removes the one mark that parts digits into thousands, or into lakhs and crores.
func ungroup(text string) (digits string, mark rune, ok bool) {
	i := strings.IndexAny(text, ".,' _’\u00a0\u202f\u2009")
	if i < 1 || i > 3 || text[0] == '0' {
		return "", 0, false
	}
	mark, _ = utf8.DecodeRuneInString(text[i:])
	groups := strings.Split(text, string(mark))
	for j, group := range groups[1:] {
		if inner := j < len(groups)-2; len(group) != 3 && (!inner || len(group) != 2) {
			return "", 0, false
		}
	}
	digits = strings.Join(groups, "")
	return digits, mark, strings.Trim(digits, "0123456789") == ""
}
