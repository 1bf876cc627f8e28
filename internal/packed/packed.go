// Package packed holds a histogram in about a tenth of the space. Most values of a large dictionary
// differ only in name, so each distinct set of figures is kept, stored and formatted once.
//
// Begin with [Pack] or [Decode].
package packed

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/hushgram/hushgram/internal/largest"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Histogram is a packed [histogram.Histogram]. Copies share their lists, which never change.
type Histogram struct {
	// Frame has all but the lists of values: its own Values and those of its groups are nil.
	Frame  histogram.Histogram
	Values List
	// GroupValues has a list for each of the frame's groups.
	GroupValues []List
}

// List is a list of values.
type List struct {
	// rows has, for each value, the length of its name, the name, and its position in figures. The numbers are varints.
	rows   string
	length int
	// figures are values without a name. The lists of a histogram share them.
	figures []histogram.Value
}

// Row is a value of a list.
type Row struct {
	Name string
	// Figures is the value without its name, and must not be changed. Rows with the same figures share the pointer.
	Figures *histogram.Value
	index   int
}

// Value gives the whole value. Its name keeps the list's memory in use.
func (r Row) Value() histogram.Value {
	value := *r.Figures
	value.Value = r.Name
	return value
}

func appendRow(rows []byte, name string, index int) []byte {
	rows = append(binary.AppendUvarint(rows, uint64(len(name))), name...)
	return binary.AppendUvarint(rows, uint64(index))
}

// cutNumber reads a varint that fits 28 bits. It gives -1 for anything else.
func cutNumber(rows string) (number int, rest string) {
	for i := range min(len(rows), 4) {
		number |= int(rows[i]&0x7f) << (7 * i)
		if rows[i] < 0x80 {
			return number, rows[i+1:]
		}
	}
	return -1, ""
}

// cutRow gives a negative index if the row is damaged.
func cutRow(rows string) (name string, index int, rest string) {
	length, rows := cutNumber(rows)
	if length < 0 || length > len(rows) {
		return "", -1, ""
	}
	index, rest = cutNumber(rows[length:])
	return rows[:length], index, rest
}

// Pack leaves h as it is.
func Pack(h *histogram.Histogram) *Histogram {
	var figures []histogram.Value
	indexes := map[histogram.Value]int{}
	pack := func(values []histogram.Value) List {
		const usualNumberBytes = 3
		size := usualNumberBytes * len(values)
		for i := range values {
			size += len(values[i].Value)
		}
		rows := make([]byte, 0, size)
		for _, value := range values {
			name := value.Value
			value.Value = ""
			index, known := indexes[value]
			if !known {
				index, figures = len(figures), append(figures, value)
				indexes[value] = index
			}
			rows = appendRow(rows, name, index)
		}
		return List{rows: string(rows), length: len(values)}
	}
	p := &Histogram{Frame: *h, Values: pack(h.Values)}
	// Other and Sum may point into the array of the values, which would then stay in memory.
	p.Frame.Values, p.Frame.Other, p.Frame.Sum, p.Frame.Groups = nil, clone(h.Other), clone(h.Sum), slices.Clone(h.Groups)
	for i := range p.Frame.Groups {
		g := &p.Frame.Groups[i]
		p.GroupValues = append(p.GroupValues, pack(g.Values))
		g.Values, g.Other, g.Sum = nil, clone(g.Other), clone(g.Sum)
	}
	for _, list := range p.lists() {
		list.figures = figures
	}
	return p
}

func clone(value *histogram.Value) *histogram.Value {
	if value == nil {
		return nil
	}
	return new(*value)
}

func (h *Histogram) lists() []*List {
	lists := []*List{&h.Values}
	for i := range h.GroupValues {
		lists = append(lists, &h.GroupValues[i])
	}
	return lists
}

// Unpack undoes [Pack].
func (h *Histogram) Unpack() *histogram.Histogram {
	whole := h.Frame
	whole.Values, whole.Groups = h.Values.Unpack(), slices.Clone(whole.Groups)
	for i, list := range h.GroupValues {
		whole.Groups[i].Values = list.Unpack()
	}
	return &whole
}

// Rows counts the values of the histogram and of its groups.
func (h *Histogram) Rows() (rows int) {
	for _, list := range h.lists() {
		rows += list.length
	}
	return rows
}

// Bytes is roughly the memory that the histogram takes.
func (h *Histogram) Bytes() int {
	const frameBytes, groupBytes, figuresBytes = 2 << 10, 1 << 10, 128
	size := frameBytes + groupBytes*len(h.GroupValues) + figuresBytes*cap(h.Values.figures)
	for _, list := range h.lists() {
		size += len(list.rows)
	}
	return size
}

// Len is the number of values.
func (l List) Len() int { return l.length }

// All gives the rows in their order.
func (l List) All() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for rows := l.rows; rows != ""; {
			name, index, rest := cutRow(rows)
			if !yield(Row{name, &l.figures[index], index}) {
				return
			}
			rows = rest
		}
	}
}

// Unpack never returns nil.
func (l List) Unpack() []histogram.Value {
	values := make([]histogram.Value, 0, l.length)
	for row := range l.All() {
		values = append(values, row.Value())
	}
	return values
}

// Keep gives the rows that pass a test. Their names no longer share the memory of l.
func (l List) Keep(test func(Row) bool) List {
	kept := List{figures: l.figures}
	var rows []byte
	for row := range l.All() {
		if test(row) {
			rows, kept.length = appendRow(rows, row.Name, row.index), kept.length+1
		}
	}
	kept.rows = string(rows)
	return kept
}

// Named keeps the rows that have one of the names.
func (l List) Named(names ...string) List {
	names = slices.Sorted(slices.Values(names))
	return l.Keep(func(row Row) bool {
		_, found := slices.BinarySearch(names, row.Name)
		return found
	})
}

// Largest keeps the n rows with the largest estimates, in their order.
func (l List) Largest(n int) List {
	if l.length <= n {
		return l
	}
	wanted := largest.Positions(l.All(), n, func(row Row) float64 { return row.Figures.Estimate })
	slices.Sort(wanted)
	position := -1
	return l.Keep(func(Row) bool {
		position++
		if len(wanted) == 0 || wanted[0] != position {
			return false
		}
		wanted = wanted[1:]
		return true
	})
}

// Prepend puts rows from a list of the same histogram first.
func (l List) Prepend(first []Row) List {
	var rows []byte
	for _, row := range first {
		rows = appendRow(rows, row.Name, row.index)
	}
	return List{string(rows) + l.rows, len(first) + l.length, l.figures}
}
