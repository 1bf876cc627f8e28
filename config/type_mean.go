package config

import (
	"errors"
	"math"

	"github.com/hushgram/hushgram/privacy"
)

// maxMeanGroups bounds the private groups of a mean, whose estimate takes time in their square.
const maxMeanGroups = 1000

var errNoNumber = errors.New("the value is not a number, and this mean has no default to stand in; send one such as 12.5")

// meanType is a number of which only the mean is wanted. Each private group is one cell.
type meanType struct{ baseType }

func (meanType) name() string                        { return TypeMean }
func (meanType) fields() []string                    { return []string{"min", "max", "dimensions"} }
func (meanType) labels(*Definition) ([]string, bool) { return nil, true }
func (meanType) parse(text string) (Value, error)    { return numberType{}.parse(text) }

func (meanType) check(d *Definition) error {
	switch {
	case !(math.Abs(d.Min) <= maxMagnitude):
		return fieldError("min", "is %v; use a number between -1e100 and 1e100", d.Min)
	case !(d.Min < d.Max && d.Max <= maxMagnitude):
		return fieldError("max", "is %v; a mean needs a max above its min (%v) and up to 1e100, such as min: 0 and max: 100", d.Max, d.Min)
	}
	groups := 1
	for _, dimension := range d.Dimensions {
		if !dimension.Public {
			groups *= len(dimension.Values) + 1
		}
		if groups > maxMeanGroups {
			return fieldError("dimensions", "make more than %d private groups of a mean; list fewer values", maxMeanGroups)
		}
	}
	if x, err := parseNumber(d.Default); err == nil && !(x >= d.Min && x <= d.Max) {
		return fieldError("default", "is %v; use a number from min (%v) to max (%v)", x, d.Min, d.Max)
	}
	return nil
}

// item counts a number outside the range as the nearest end.
func (meanType) item(v *Version, x Value) (privacy.Item, error) {
	group := v.layout.private.group(x.Dimensions)
	if x.None || math.IsNaN(x.Number) {
		x = v.defaultValue
	}
	if x.None || math.IsNaN(x.Number) {
		return privacy.Item{}, errNoNumber
	}
	return privacy.Item{Index: group, Fraction: (min(max(x.Number, v.Min), v.Max) - v.Min) / (v.Max - v.Min)}, nil
}

func (meanType) spec(v *Version) privacy.Spec { return privacy.Spec{Values: v.Cells(), Mean: true} }
