package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hushgram/hushgram/privacy"
)

// A version's cells are the items that its mechanism tells apart.
//
// They are numbered cell = group*Width + position. The position indexes Labels, and
// the catch-all, if any, comes last. The group is that of the private dimensions.

// layout holds the lookups that a definition implies.
type layout struct {
	labels          []string
	other           bool
	positions       listIndex
	private, public grid
}

func newLayout(d *Definition) (l layout, err error) {
	l.labels, l.other = d.metricType().labels(d)
	if l.positions, err = indexList("values", l.labels, MaxValueBytes); err != nil {
		return l, err
	}
	err = l.addDimensions(d)
	return l, err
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

// Cells is the number of counts that the mechanism estimates in each public group, or 0 for a string.
func (v *Version) Cells() int { return v.layout.private.groups * v.Width() }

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
	return privacy.Item{Index: v.layout.private.group(x.Dimensions)*v.Width() + position}, nil
}
