package config

import "github.com/hushgram/hushgram/privacy"

// enumType is one value of a dictionary.
type enumType struct{ baseType }

func (enumType) name() string                          { return TypeEnum }
func (enumType) fields() []string                      { return []string{"values", "dimensions", "closed"} }
func (enumType) labels(d *Definition) ([]string, bool) { return d.Values, !d.Closed }
func (enumType) labelsIn(x Value) []string             { return []string{x.Text} }

func (enumType) check(d *Definition) error {
	if len(d.Values) == 0 {
		return fieldError("values", "an enum needs values; list them, name a values_file, or choose another type")
	}
	return nil
}

func (enumType) item(v *Version, x Value) (privacy.Item, error) {
	return v.cellItem(x, func(x Value) (int, bool) {
		position, listed := v.layout.positions.find(normalize(x.Text))
		return position, listed && !x.None
	})
}
