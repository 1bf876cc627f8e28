package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/hushgram/hushgram/privacy"
)

// Value is what a device observed. It belongs to no version, so it can wait on a device while the
// metric is edited. Each type reads its own field. Errors never quote a Value.
type Value struct {
	// None says that nothing happened. The metric's default then stands in, under these Dimensions.
	None bool `json:"none,omitempty"`
	// Text is the value of an enum or string, or "true" or "false".
	Text   string   `json:"text,omitempty"`
	Number float64  `json:"-"` // stored as text, since JSON has no NaN or infinity
	Flags  []string `json:"flags,omitempty"`
	// Dimensions maps the name of each dimension to the device's value for it.
	Dimensions map[string]string `json:"dimensions,omitempty"`
}

type valueFields Value

type storedValue struct {
	valueFields
	Number string `json:"number,omitempty"`
}

// MarshalJSON implements [json.Marshaler].
func (x Value) MarshalJSON() ([]byte, error) {
	s := storedValue{valueFields: valueFields(x)}
	if x.Number != 0 {
		s.Number = strconv.FormatFloat(x.Number, 'g', -1, 64)
	}
	return json.Marshal(s)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (x *Value) UnmarshalJSON(data []byte) (err error) {
	var s storedValue
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	*x = Value(s.valueFields)
	if s.Number != "" {
		x.Number, err = parseNumber(s.Number)
	}
	return err
}

// normalize gives text in Unicode form NFC, in which all values are compared.
func normalize(text string) string { return norm.NFC.String(text) }

// Parse reads the text form of a value: any text for an enum or string, true or false, a number,
// or flags between commas. A breakdown adds its dimensions: "true;os=linux;version=2".
// It gives those even with an error, so that a device's public group never depends on its value.
func (v *Version) Parse(text string) (Value, error) {
	text, dimensions := v.cutDimensions(normalize(text))
	x, err := v.metricType().parse(text)
	if err == nil && v.NeedsDefault() {
		_, err = v.metricType().item(v, x)
	}
	if err != nil {
		return Value{None: true, Dimensions: dimensions}, fmt.Errorf("metric %s: %w", v.Name, err)
	}
	x.Dimensions = dimensions
	return x, nil
}

// NeedsDefault reports whether some values have no item, because the metric has neither a catch-all
// nor a default to count them as.
func (d *Definition) NeedsDefault() bool {
	return d.Default == "" && (d.Closed && d.Type != TypeBoolean || d.Type == TypeMean)
}

// Item gives what the mechanism randomizes for a value. Whether a device reports must not depend on
// its value, so every value has an item, unless [Definition.NeedsDefault]. If nothing
// happened and no default is declared, it is false, the empty set, the empty string or the catch-all.
func (v *Version) Item(x Value) (privacy.Item, error) {
	if x.None {
		dimensions := x.Dimensions
		x = v.defaultValue
		x.Dimensions = dimensions
	}
	item, err := v.metricType().item(v, x)
	if err != nil {
		return item, fmt.Errorf("metric %s: %w", v.Name, err)
	}
	return item, nil
}

// cutDimensions takes ";name=value" off the end of text. A dictionary value may itself look like
// that, so it stops at one. Names that this version lacks are kept: another version may have them.
func (v *Version) cutDimensions(text string) (string, map[string]string) {
	var dimensions map[string]string
	for len(v.Dimensions) > 0 {
		i := strings.LastIndexByte(text, ';')
		if _, listed := v.layout.positions.find(text); listed || i < 0 {
			break
		}
		name, value, ok := strings.Cut(text[i+1:], "=")
		if !ok {
			break
		}
		if dimensions == nil {
			dimensions = map[string]string{}
		}
		text, dimensions[strings.TrimSpace(name)] = text[:i], strings.TrimSpace(value)
	}
	return text, dimensions
}

// parseDefault refuses a default that the metric does not list, which is a typing error.
func (v *Version) parseDefault() (Value, error) {
	x, err := v.Parse(v.Default)
	if err != nil {
		return x, err
	}
	for _, name := range v.metricType().labelsIn(x) {
		if _, listed := v.layout.positions.find(name); !listed {
			return x, fmt.Errorf("%.70q is not among the values; list it or choose another", name)
		}
	}
	return x, nil
}

func parseNumber(text string) (float64, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, errors.New("the value is not a number; send one such as 12.5")
	}
	return x, nil
}
