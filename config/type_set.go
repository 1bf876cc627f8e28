package config

import (
	"cmp"
	"strings"

	"github.com/hushgram/hushgram/privacy"
)

// setType is any number of flags from a list. Its cells are its flags.
type setType struct{ baseType }

func (setType) name() string                          { return TypeSet }
func (setType) fields() []string                      { return []string{"values", "max_flags", "dimensions"} }
func (setType) labels(d *Definition) ([]string, bool) { return d.Values, false }
func (setType) labelsIn(x Value) []string             { return x.Flags }

func (setType) check(d *Definition) error {
	if len(d.Values) == 0 || len(d.Values) > MaxSetFlags {
		return fieldError("values", "lists %d flags; a set takes 1 to %d", len(d.Values), MaxSetFlags)
	}
	return cmp.Or(checkRange("max_flags", d.MaxFlags, 0, len(d.Values)), checkSeparable("values", d.Values, ",", "a flag; avoid commas"))
}

func (setType) parse(text string) (x Value, _ error) {
	for flag := range strings.SplitSeq(text, ",") {
		if flag = strings.TrimSpace(flag); flag != "" {
			x.Flags = append(x.Flags, flag)
		}
	}
	return x, nil
}

// item ignores flags that are not listed.
func (setType) item(v *Version, x Value) (privacy.Item, error) {
	var positions []int
	for _, flag := range x.Flags {
		if i, listed := v.layout.positions.find(normalize(flag)); listed {
			positions = append(positions, i)
		}
	}
	item := privacy.SetItem(positions...)
	item.Index = v.layout.private.group(x.Dimensions)
	return item, nil
}

func (setType) spec(v *Version) privacy.Spec {
	spec := privacy.Spec{Values: v.Cells(), Set: true, MaxFlags: v.MaxFlags}
	if groups := v.layout.private.groups; groups > 1 {
		spec.Groups = groups
	}
	return spec
}
