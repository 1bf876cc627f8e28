package table

import (
	"slices"
	"strconv"
	"strings"
)

func labelsTotal(value string) bool {
	return slices.Contains([]string{"", "total", "totals", "grand total", "sum"}, strings.TrimSuffix(strings.ToLower(value), ":"))
}

// footer spots the row of totals that ends a table which is read without a count column.
type footer struct {
	sum      float64 // of the last column
	unsummed bool    // that column is not all numbers
	found    bool    // the latest row is a total
}

// see takes each row in turn. A row labelled as a total is one if it has no value of its own, or
// if its last cell is the sum of those above.
func (f *footer) see(cells []string, value string) {
	label := clean(cells[0])
	labelled := len(cells) > 1 && label != "" && len(label) < 16 && labelsTotal(label)
	f.found = labelled && value == ""
	if f.unsummed || len(cells) == 1 {
		return
	}
	number, err := strconv.ParseFloat(clean(cells[len(cells)-1]), 64)
	f.found = f.found || labelled && err == nil && number > 0 && number == f.sum
	f.sum, f.unsummed = f.sum+number, err != nil
}
