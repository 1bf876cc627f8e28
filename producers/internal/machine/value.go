package machine

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hushgram/hushgram/config"
)

// MaxFlagsBytes bounds a list of flags.
const MaxFlagsBytes = 64 << 10

// Kind is the type of a value. The state stores these numbers.
type Kind uint8

// Each kind but Nothing has a constructor of that name in package producers.
const (
	Nothing Kind = iota
	Text
	Bool
	Number
	Flags
	Written
)

// Value is a true value. The zero Value means that nothing happened.
type Value struct {
	Kind Kind
	// Used is the number of dimensions that are set. They are an array so that Observe does not allocate.
	Used       uint8
	Text       string
	Number     float64
	Dimensions [config.MaxDimensions]struct{ Name, Value string }
}

// SetDimension sets one dimension of a breakdown. It does nothing if there is no room for another.
func (v *Value) SetDimension(name, value string) {
	i := uint8(0)
	for i < v.Used && v.Dimensions[i].Name != name {
		i++
	}
	if int(i) < len(v.Dimensions) {
		v.Dimensions[i].Name, v.Dimensions[i].Value = name, value
		v.Used = max(v.Used, i+1)
	}
}

// Plain returns the value as text, without its dimensions.
func (v Value) Plain() string {
	if v.Kind == Number {
		return strconv.FormatFloat(v.Number, 'f', -1, 64)
	}
	return v.Text
}

// validUTF8 repairs the text, so that a value is the same before and after it is stored as JSON.
func (v Value) validUTF8() Value {
	v.Text = strings.ToValidUTF8(v.Text, string(utf8.RuneError))
	return v
}

func (v Value) dimensionMap() (dimensions map[string]string) {
	for _, d := range v.Dimensions[:v.Used] {
		dimensions = put(dimensions, d.Name, d.Value)
	}
	return dimensions
}

// storedValue keeps a number as text, because JSON has no NaN or infinity.
type storedValue struct {
	Kind       Kind              `json:"kind,omitempty"`
	Text       string            `json:"text,omitempty"`
	Dimensions map[string]string `json:"dimensions,omitempty"`
}

// MarshalJSON writes the stored format.
func (v Value) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedValue{v.Kind, v.Plain(), v.dimensionMap()})
}

// UnmarshalJSON reads the stored format.
func (v *Value) UnmarshalJSON(data []byte) error {
	var stored storedValue
	err := json.Unmarshal(data, &stored)
	*v = Value{Kind: stored.Kind, Text: stored.Text}
	if v.Kind == Number {
		v.Text = ""
		v.Number, _ = strconv.ParseFloat(stored.Text, 64) // Plain wrote this text.
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Dimensions)) {
		v.SetDimension(name, stored.Dimensions[name])
	}
	return err
}

// parse converts the value to a version's type. If it does not fit, parse returns the default and an error that says why.
func (v Value) parse(version *config.Version, rule Rule) (x config.Value, err error) {
	switch textual := version.Type == config.TypeEnum || version.Type == config.TypeString; {
	case v.Kind == Nothing:
		x.None = true
	case textual && v.Kind != Written:
		x.Text = v.Plain()
	case v.Kind == Flags && rule == Any && version.Type == config.TypeBoolean:
		x, err = parseAnyTrue(version, v.Text)
	case v.Kind == Bool && version.Type != config.TypeBoolean:
		err = errors.New("the value is a boolean, and the metric is a " + version.Type)
	default:
		x, err = version.Parse(v.Plain())
	}
	if err != nil {
		x = config.Value{None: true, Dimensions: x.Dimensions}
	}
	if given := v.dimensionMap(); given != nil {
		maps.Insert(given, maps.All(x.Dimensions))
		x.Dimensions = given
	}
	return x, err
}

// parseAnyTrue reads the words that Any has collected for a boolean. It fails only if none of them is a boolean.
func parseAnyTrue(version *config.Version, words string) (x config.Value, err error) {
	for word := range strings.SplitSeq(words, ",") {
		if parsed, wordErr := version.Parse(word); x.Text == "" || parsed.Text == "true" {
			x, err = parsed, wordErr
		}
	}
	return x, err
}

// Rule says how the observations of one window combine. The state stores these numbers.
type Rule uint8

// Package producers documents these rules.
const (
	Latest Rule = iota
	Any
	Sum
	Max
)

// Combine adds a later value to the one that is kept. If the rule does not apply to the two, the later one replaces it.
func Combine(r Rule, kept, later *Value) {
	if r != Latest && (later.Kind == Written || later.Kind == Text) {
		later.readFor(r)
	}
	if later.Used > 0 {
		kept.Dimensions, kept.Used = later.Dimensions, later.Used
	}
	same := kept.Kind == later.Kind
	numbers := same && later.Kind == Number && !math.IsNaN(kept.Number)
	switch {
	case later.Kind == Nothing, numbers && r >= Sum && math.IsNaN(later.Number):
	case same && r == Any && later.Kind == Bool:
		kept.Text = max(kept.Text, later.Text) // "true" sorts after "false".
	case r == Any && (kept.Kind == Flags || kept.Kind == Bool) && (later.Kind == Flags || later.Kind == Bool):
		kept.Kind, kept.Text = Flags, union(kept.Text, later.Text)
	case numbers && r == Sum:
		kept.Number += later.Number
	case numbers && r == Max:
		kept.Number = max(kept.Number, later.Number)
	default:
		kept.Kind, kept.Text, kept.Number = later.Kind, later.Text, later.Number
	}
}

// readFor converts text to the kind that a rule combines. The metric's type may not be known yet,
// so Any keeps each distinct word, which serves for booleans and for flags.
func (v *Value) readFor(r Rule) {
	text, dimensions, _ := strings.Cut(v.Text, ";")
	for pair := range strings.SplitSeq(dimensions, ";") {
		if name, value, found := strings.Cut(pair, "="); found {
			v.SetDimension(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	if r == Any {
		v.Kind, v.Text = Flags, text
		return
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		number = math.NaN()
	}
	v.Kind, v.Text, v.Number = Number, "", number
}

// union joins two comma-separated lists of flags without repeating a flag.
func union(kept, later string) string {
	for flag := range strings.SplitSeq(later, ",") {
		if kept == "" {
			kept = flag
		} else if flag != "" && !hasFlag(kept, flag) && len(kept)+len(flag) < MaxFlagsBytes {
			kept += "," + flag
		}
	}
	return kept
}

func hasFlag(list, flag string) bool {
	for from := 0; ; {
		i := strings.Index(list[from:], flag)
		if i < 0 {
			return false
		}
		start, end := from+i, from+i+len(flag)
		if (start == 0 || list[start-1] == ',') && (end == len(list) || list[end] == ',') {
			return true
		}
		from = end
	}
}
