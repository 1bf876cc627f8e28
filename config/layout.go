package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/privacy"
)

// A version's cells are the items that its mechanism tells apart.
//
// They are numbered cell = group*Width + position. The position indexes Labels, and
// the catch-all, if any, comes last. The group counts through the dimensions with the last one
// fastest; each dimension's catch-all follows its values.

// layout holds the lookups that a definition implies.
type layout struct {
	labels     []string
	other      bool
	positions  map[string]int
	dimensions []map[string]int
	groups     int
}

func newLayout(d *Definition) (l layout, err error) {
	l.labels, l.other = d.metricType().labels(d)
	if l.positions, err = indexList("values", l.labels, MaxValueBytes); err != nil {
		return l, err
	}
	if len(d.Dimensions) > MaxDimensions {
		return l, fieldError("dimensions", "has %d entries; keep to %d", len(d.Dimensions), MaxDimensions)
	}
	l.groups = 1
	for i, dimension := range d.Dimensions {
		field := fmt.Sprintf("dimensions[%d]", i)
		if err := checkName(field+".name", dimension.Name); err != nil {
			return l, err
		}
		if d.dimension(dimension.Name) != i {
			return l, fieldError(field+".name", "%q is declared twice; remove one", dimension.Name)
		}
		if len(dimension.Values) == 0 {
			return l, fieldError(field+".values", "is empty; list the values to break the metric down by")
		}
		if err := checkSeparable(field+".values", dimension.Values, ";", "a dimension's value; avoid semicolons"); err != nil {
			return l, err
		}
		index, err := indexList(field+".values", dimension.Values, MaxValueBytes)
		if err != nil {
			return l, err
		}
		if len(index)+1 > MaxValues/(l.groups*(len(l.labels)+1)) {
			return l, fieldError("dimensions", "make more than %d combinations with the values; list fewer", MaxValues)
		}
		l.groups *= len(index) + 1
		l.dimensions = append(l.dimensions, index)
	}
	return l, nil
}

// checkSeparable refuses a value that could not be read back from a list with the separator.
func checkSeparable(field string, values []string, separator, advice string) error {
	for i, text := range values {
		if text == "" || text != strings.TrimSpace(text) || strings.Contains(text, separator) {
			return fieldError(fmt.Sprintf("%s[%d]", field, i), "%.70q cannot be %s and outer spaces", text, advice)
		}
	}
	return nil
}

func (d *Definition) dimension(name string) int {
	return slices.IndexFunc(d.Dimensions, func(dimension Dimension) bool { return dimension.Name == name })
}

// Labels names the values that results list: a dictionary, a set's flags, a number's buckets, or
// false and true. The caller must not change it.
func (v *Version) Labels() []string { return v.layout.labels }

// Width is the number of cells in one group of a breakdown: the labels and the catch-all.
func (v *Version) Width() int {
	if v.HasOther() {
		return len(v.layout.labels) + 1
	}
	return len(v.layout.labels)
}

// HasOther reports whether a catch-all follows the labels.
func (v *Version) HasOther() bool { return v.layout.other }

// Cells is the number of counts that the mechanism estimates, or 0 for a string.
func (v *Version) Cells() int { return v.layout.groups * v.Width() }

// group numbers a device's combination of dimension values.
func (v *Version) group(dimensions map[string]string) (group int) {
	for i, index := range v.layout.dimensions {
		at, listed := index[normalize(dimensions[v.Dimensions[i].Name])]
		if !listed {
			at = len(index)
		}
		group = group*(len(index)+1) + at
	}
	return group
}

// cellItem encodes a value of a type that puts each device in exactly one cell. A value that find
// does not place among the labels goes to the catch-all or, in a closed metric, counts as the default.
func (v *Version) cellItem(x Value, find func(Value) (position int, listed bool)) (privacy.Item, error) {
	position, listed := find(x)
	if !listed && v.HasOther() {
		position, listed = len(v.layout.labels), true
	} else if !listed {
		position, listed = find(v.defaultValue)
	}
	if !listed {
		return privacy.Item{}, errors.New("the value is not one that this closed metric lists; send a listed one")
	}
	return privacy.Item{Index: v.group(x.Dimensions)*v.Width() + position}, nil
}
