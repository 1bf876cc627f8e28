package histogram

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// maxKnownFigures bounds the memory that reading a list of values takes beside its result.
const maxKnownFigures = 1 << 16

// cutValues reads the list of values out of a histogram's JSON, and returns the rest. Most values of a
// large dictionary differ only in name, so it decodes each distinct set of figures once.
// If the JSON is not laid out as Hushgram writes it, it returns no values and all of the data.
func cutValues(data []byte) (values []Value, rest []byte) {
	before, list, found := bytes.Cut(data, []byte(`,"values":[`))
	// The second test tells the histogram's own list from that of a group.
	if !found || !json.Valid(slices.Concat(before, []byte(`,"values":[]}`))) {
		return nil, data
	}
	likelyList, _, _ := bytes.Cut(list, []byte("}}]"))
	values = make([]Value, 0, bytes.Count(likelyList, []byte("}},"))+1)
	known := map[string]Value{}
	for {
		value, after, ok := cutValue(list, known)
		if !ok || len(after) == 0 || after[0] != ',' && after[0] != ']' {
			return nil, data
		}
		values, list = append(values, value), after[1:]
		if after[0] == ']' {
			return values, slices.Concat(before, list)
		}
	}
}

// cutValue reads a value that begins with its name and ends with its share.
func cutValue(list []byte, known map[string]Value) (value Value, after []byte, ok bool) {
	const start, end = `{"value":`, "}}"
	list, ok = bytes.CutPrefix(list, []byte(start))
	if !ok {
		return Value{}, nil, false
	}
	name, list, ok := cutString(list)
	figures, after, found := bytes.Cut(list, []byte(end))
	if !ok || !found {
		return Value{}, nil, false
	}
	value, found = known[string(figures)]
	if !found {
		var decoded Value
		if json.Unmarshal(slices.Concat([]byte(start+`""`), figures, []byte(end)), &decoded) != nil || decoded.Value != "" {
			return Value{}, nil, false
		}
		// Values must not share pointers.
		if len(known) < maxKnownFigures && decoded.True == nil && decoded.Share.True == nil {
			known[string(figures)] = decoded
		}
		value = decoded
	}
	value.Value = name
	return value, after, true
}

// cutString reads the JSON string that data begins with.
func cutString(data []byte) (text string, after []byte, ok bool) {
	if len(data) == 0 || data[0] != '"' {
		return "", nil, false
	}
	plain := true
	for i := 1; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			plain = false
			i++
		case c < ' ':
			return "", nil, false
		case c == '"' && plain && utf8.Valid(data[1:i]):
			return string(data[1:i]), data[i+1:], true
		case c == '"':
			var unescaped string
			err := json.Unmarshal(data[:i+1], &unescaped)
			return unescaped, data[i+1:], err == nil
		}
	}
	return "", nil, false
}
