package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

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
	if *x = Value(s.valueFields); s.Number != "" {
		x.Number, err = parseNumber(s.Number)
	}
	return err
}

// Normalize gives text in Unicode form NFC, in which all values are compared.
func Normalize(text string) string { return norm.NFC.String(text) }

// Cut gives the text that a string metric counts for text: valid UTF-8 in form NFC, cut to
// maxBytes where that parts no code point, and no letter from its accents.
func Cut(text string, maxBytes int) string {
	text = Normalize(strings.ToValidUTF8(text, string(utf8.RuneError)))
	if len(text) <= maxBytes {
		return text
	}
	end := maxBytes
	for end > 0 && (!utf8.RuneStart(text[end]) || !norm.NFC.PropertiesString(text[end:]).BoundaryBefore()) {
		end--
	}
	return text[:end]
}

var errNotListed = errors.New("the value is not one that this closed metric lists; send a listed one")

// Parse reads the text form of a value: any text for an enum or string, true or false, a number,
// or flags between commas. A breakdown adds its dimensions: "true;os=linux;version=2".
func (v *Version) Parse(text string) (Value, error) {
	var x Value
	text, x.Dimensions = v.cutDimensions(Normalize(text))
	var err error
	switch v.Type {
	case TypeBoolean:
		on, ok := ParseBool(text)
		if x.Text = strconv.FormatBool(on); !ok {
			err = errors.New("the value is not a boolean; send true or false")
		}
	case TypeNumber:
		x.Number, err = parseNumber(text)
	case TypeSet:
		for flag := range strings.SplitSeq(text, ",") {
			if flag = strings.TrimSpace(flag); flag != "" {
				x.Flags = append(x.Flags, flag)
			}
		}
	default:
		x.Text = text
	}
	if err == nil && v.Closed && v.Default == "" {
		_, err = v.position(x)
	}
	if err != nil {
		return Value{}, fmt.Errorf("metric %s: %w", v.Name, err)
	}
	return x, nil
}

// cutDimensions takes ";name=value" off the end of text. A dictionary value may itself look like
// that, so it stops at one. Names that this version lacks are kept: another version may have them.
func (v *Version) cutDimensions(text string) (string, map[string]string) {
	var dimensions map[string]string
	for len(v.Dimensions) > 0 {
		i := strings.LastIndexByte(text, ';')
		if _, listed := v.layout.positions[text]; listed || i < 0 {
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

func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

func parseNumber(text string) (float64, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, errors.New("the value is not a number; send one such as 12.5")
	}
	return x, nil
}

// parseDefault refuses a default that the metric does not list, which is a typing error.
func (v *Version) parseDefault() (Value, error) {
	x, err := v.Parse(v.Default)
	if err != nil {
		return x, err
	}
	names := x.Flags
	if v.Type == TypeEnum {
		names = []string{x.Text}
	}
	for _, name := range names {
		if _, listed := v.layout.positions[name]; !listed {
			return x, fmt.Errorf("%.70q is not among the values; list it or choose another", name)
		}
	}
	return x, nil
}

// DefaultValue is what a device reports when nothing happened. Without a declared default that is
// false, the empty set, the empty string or the catch-all. The caller must not change its Flags.
func (v *Version) DefaultValue() Value { return v.defaultValue }

// Item gives what the mechanism randomizes for a value. Whether a device reports
// must not depend on its value, so every value has an item, except in a closed metric
// without a default.
func (v *Version) Item(x Value) (privacy.Item, error) {
	dimensions := x.Dimensions
	if x.None {
		x = v.defaultValue
	}
	switch v.Type {
	case TypeString:
		return privacy.Item{Text: Cut(x.Text, v.MaxBytes)}, nil
	case TypeSet:
		return v.setItem(x.Flags), nil
	}
	position, err := v.position(x)
	if err != nil {
		if position, err = v.position(v.defaultValue); err != nil {
			return privacy.Item{}, fmt.Errorf("metric %s: %w", v.Name, err)
		}
	}
	group := 0
	for i, index := range v.layout.dimensions {
		at, listed := index[Normalize(dimensions[v.Dimensions[i].Name])]
		if !listed {
			at = len(index)
		}
		group = group*(len(index)+1) + at
	}
	return privacy.Item{Index: group*v.Width() + position}, nil
}

// position finds a boolean, enum or number among the labels and the catch-all.
func (v *Version) position(x Value) (int, error) {
	switch {
	case v.Type == TypeBoolean:
		if on, _ := ParseBool(x.Text); on {
			return 1, nil
		}
		return 0, nil
	case x.None:
	case v.Type == TypeEnum:
		if position, listed := v.layout.positions[Normalize(x.Text)]; listed {
			return position, nil
		}
	case !math.IsNaN(x.Number):
		return sort.Search(len(v.Edges), func(i int) bool { return v.Edges[i] > x.Number }), nil
	}
	if v.Closed {
		return 0, errNotListed
	}
	return len(v.layout.labels), nil
}

// setItem ignores flags that are not listed.
func (v *Version) setItem(flags []string) privacy.Item {
	var held []int
	for _, flag := range flags {
		if i, listed := v.layout.positions[Normalize(flag)]; listed {
			held = append(held, i)
		}
	}
	return privacy.SetItem(held...)
}
