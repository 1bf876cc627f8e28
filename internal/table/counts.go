package table

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Limits on the values of a file. Memory grows with the distinct values, not with the rows.
const (
	MaxValues     = 1_000_000 // distinct ones
	MaxValueBytes = 1024
	MaxListBytes  = 32 << 20 // all distinct values of a list, which must fit a metric's definition
)

var errNoValues = errors.New("it has no values; add rows, below a header if it is a table")

// Count is a distinct value and the number of devices that hold it.
type Count struct {
	Value string
	Count int64
}

// ReadCounts is [Options.ReadCounts] for a table in UTF-8 with a header.
func ReadCounts(path, column, countColumn string) ([]Count, error) {
	return Options{}.ReadCounts(path, column, countColumn)
}

// ReadCounts gives the distinct values of column (the first, if empty) in the order they first
// appear, with zero counts included. Without a countColumn each row is one device. The columns
// of a table without a header are named 1, 2 and so on.
func (o Options) ReadCounts(path, column, countColumn string) ([]Count, error) {
	o.Wanted = slices.DeleteFunc([]string{column, countColumn}, func(name string) bool { return name == "" })
	r, err := Open(path, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	defer r.Close()
	var found counter
	value, count, err := r.chooseColumns(column, countColumn, o.NoHeader)
	if err == nil {
		err = found.addRows(r, value, count)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return found.counts, nil
}

// chooseColumns returns the positions of the values and of the counts, which is -1 without any.
func (r *Reader) chooseColumns(valueName, countName string, numbered bool) (value, count int, err error) {
	names := slices.Clone(r.Header)
	for i := 0; numbered && i < len(names); i++ {
		names[i] = strconv.Itoa(i + 1)
	}
	count = -1
	if countName != "" {
		count, err = columnIndex(names, countName)
	}
	switch {
	case err != nil:
		return 0, 0, err
	case valueName != "":
		value, err = columnIndex(names, valueName)
	case r.headerLine == 0 && !numbered && len(names) > 1+one(count >= 0):
		return 0, 0, fmt.Errorf("the keys of JSON have no order; name the column of values, one of %.40q", names[:min(len(names), 30)])
	case r.mayBeTitle:
		return 0, 0, fmt.Errorf("line %d may be a title or the header; name the column, or remove the blank line below it", r.headerLine)
	case r.headerIsRow():
		return 0, 0, fmt.Errorf("line %d may be the header or a row; name the column, or pass --no-header", r.headerLine)
	default: // A column without a name is a margin or a row index.
		value = slices.IndexFunc(names, func(name string) bool { return name != "" && (count < 0 || name != names[count]) })
	}
	if err == nil && (value < 0 || value == count) {
		err = errors.New("values and counts need a column each; name the column of values")
	}
	return value, count, err
}

// headerIsRow says whether the header has a number above a column of numbers.
func (r *Reader) headerIsRow() bool {
	for i, name := range r.Header {
		if isNumber(name) && allNumbers(column(r.sample, i)) {
			return true
		}
	}
	return false
}

func columnIndex(header []string, name string) (int, error) {
	switch found := find(header, name); len(found) {
	case 1:
		return found[0], nil
	case 0:
		return 0, fmt.Errorf("it has no column %q; choose one of %.40q", name, header[:min(len(header), 30)])
	}
	return 0, fmt.Errorf("several columns are named %q; rename all but one", name)
}

// A counter counts the devices of each distinct value.
type counter struct {
	counts []Count
	index  map[string]int
	total  int64
	// bytes is the length of the distinct values. maxBytes bounds it, unless it is 0.
	bytes, maxBytes int
}

// addRows adds all rows of a table except a last row of totals. count is -1 if each row is one device.
func (c *counter) addRows(r *Reader, value, count int) error {
	var last Count
	var amount, sumAbove float64 // These are of the counts, or else of the last column.
	for {
		cells, err := r.Next(max(value, count) + 1)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		last, sumAbove = Count{cells[value], 1}, sumAbove+amount
		if count >= 0 {
			last.Count, err = r.parseCount(trim(cells[count]))
			amount = float64(last.Count)
		} else if len(cells) > 1 {
			amount, _, _ = r.Notation.Number(cells[len(cells)-1])
		}
		if err == nil {
			err = c.add(last.Value, last.Count)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", r.Line, err)
		}
	}
	addsUp, unlabelled := amount > 0 && math.Abs(amount-sumAbove) <= 1e-9*amount, trim(last.Value) == ""
	switch doubt := r.MayBeTotals(); {
	case len(c.counts) == 0:
		return errNoValues
	case doubt != nil && (addsUp || unlabelled), count >= 0 && addsUp && len(c.counts) > 2 && (unlabelled || IsTotalLabel(trim(last.Value))):
		c.remove(last)
	case doubt != nil:
		return doubt
	}
	return nil
}

func (c *counter) add(cell string, count int64) error {
	value, err := Clean(cell)
	i, seen := c.index[value]
	switch {
	case err != nil:
		return err
	case count > math.MaxInt64-c.total:
		return errors.New("the counts add up to more than 2^63; scale them down")
	case seen:
	case len(value) > MaxValueBytes:
		return fmt.Errorf("a value has %d bytes; shorten it to %d", len(value), MaxValueBytes)
	case len(c.counts) == MaxValues:
		return fmt.Errorf("there are more than %d distinct values; keep the common ones", MaxValues)
	case c.maxBytes > 0 && c.bytes+len(value) > c.maxBytes:
		return fmt.Errorf("the values take more than %d MiB; use fewer or shorter ones", c.maxBytes>>20)
	default:
		c.bytes += len(value)
		if c.index == nil {
			c.index = map[string]int{}
		}
		value, i = strings.Clone(value), len(c.counts) // The cell would keep a whole block of the file in memory.
		c.index[value] = i
		c.counts = append(c.counts, Count{Value: value})
	}
	c.counts[i].Count += count
	c.total += count
	return nil
}

// remove undoes the latest add.
func (c *counter) remove(last Count) {
	value, _ := Clean(last.Value)
	i := c.index[value]
	c.counts[i].Count -= last.Count
	if c.counts[i].Count == 0 && i == len(c.counts)-1 {
		c.counts = c.counts[:i]
	}
}
