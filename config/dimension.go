package config

import (
	"fmt"
	"slices"
)

// Dimension is one axis of a breakdown. Values outside its list fall into its catch-all.
type Dimension struct {
	Name   string   `yaml:"name" json:"name"`
	Values []string `yaml:"values" json:"values"`
	// Public sends the device's value inside the seal without noise. The app must allow that by name.
	Public bool `yaml:"public" json:"public,omitempty"`
}

// grid numbers the combinations of some dimensions' values. The last dimension counts fastest, and
// each one's catch-all follows its values, so the last group is the catch-all of all of them.
type grid struct {
	dimensions []Dimension
	positions  []listIndex
	groups     int
}

// group numbers a device's combination of dimension values.
func (g *grid) group(values map[string]string) (group int) {
	for i, index := range g.positions {
		at, _ := index.find(normalize(values[g.dimensions[i].Name]))
		group = group*(len(index.values)+1) + at
	}
	return group
}

// values undoes group. A dimension in its catch-all has no entry.
func (g *grid) values(group int) map[string]string {
	values := map[string]string{}
	for _, dimension := range slices.Backward(g.dimensions) {
		if at := group % (len(dimension.Values) + 1); at < len(dimension.Values) {
			values[dimension.Name] = dimension.Values[at]
		}
		group /= len(dimension.Values) + 1
	}
	return values
}

// addDimensions checks a definition's dimensions, and adds each to the public or the private grid.
func (l *layout) addDimensions(d *Definition) error {
	if len(d.Dimensions) > MaxDimensions {
		return fieldError("dimensions", "has %d entries; keep to %d", len(d.Dimensions), MaxDimensions)
	}
	l.private.groups, l.public.groups = 1, 1
	for i, dimension := range d.Dimensions {
		field := fmt.Sprintf("dimensions[%d]", i)
		if err := checkName(field+".name", dimension.Name); err != nil {
			return err
		}
		if slices.ContainsFunc(d.Dimensions[:i], func(earlier Dimension) bool { return earlier.Name == dimension.Name }) {
			return fieldError(field+".name", "%q is declared twice; remove one", dimension.Name)
		}
		if len(dimension.Values) == 0 {
			return fieldError(field+".values", "is empty; list the values to break the metric down by")
		}
		if err := checkSeparable(field+".values", dimension.Values, ";", "a dimension's value; avoid semicolons"); err != nil {
			return err
		}
		index, err := indexList(field+".values", dimension.Values, MaxValueBytes)
		if err != nil {
			return err
		}
		if len(index.values)+1 > MaxValues/(l.private.groups*l.public.groups*(len(l.labels)+1)) {
			return fieldError("dimensions", "make more than %d combinations with the values; list fewer", MaxValues)
		}
		g := &l.private
		if dimension.Public {
			g = &l.public
		}
		g.dimensions, g.positions, g.groups = append(g.dimensions, dimension), append(g.positions, index), g.groups*(len(index.values)+1)
	}
	if l.public.groups > MaxPublicGroups {
		return fieldError("dimensions", "make %d public groups, counting catch-alls; keep to %d", l.public.groups, MaxPublicGroups)
	}
	return nil
}
