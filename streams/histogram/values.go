package histogram

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/hushgram/hushgram/internal/rawjson"
)

// maxKnownFigures bounds the memory that reading a list of values takes beside its result.
const maxKnownFigures = 1 << 16

// cutValues reads the list of values out of a histogram's JSON, and returns the rest. Most values of a
// large dictionary differ only in name, so it decodes each distinct set of figures once.
// If the JSON is not laid out as Hushgram writes it, it returns no values and all of the data.
func cutValues(data []byte) (values []Value, rest []byte) {
	before, list, found := rawjson.CutList(data)
	if !found {
		return nil, data
	}
	likelyList, _, _ := bytes.Cut(list, []byte("}]"))
	values = make([]Value, 0, bytes.Count(likelyList, []byte("},{"))+1)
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

// cutValue reads a value that begins with its name, and ends with its share if it has one.
func cutValue(list []byte, known map[string]Value) (value Value, after []byte, ok bool) {
	const start = `{"value":`
	list, ok = bytes.CutPrefix(list, []byte(start))
	if !ok {
		return Value{}, nil, false
	}
	name, list, ok := rawjson.CutString(list)
	_, after, found := bytes.Cut(list, []byte("}"))
	if !ok || !found {
		return Value{}, nil, false
	}
	after = bytes.TrimPrefix(after, []byte("}"))
	figures := list[:len(list)-len(after)]
	value, found = known[string(figures)]
	if !found {
		var decoded Value
		if json.Unmarshal(slices.Concat([]byte(start+`""`), figures), &decoded) != nil || decoded.Value != "" {
			return Value{}, nil, false
		}
		// Values must not share pointers.
		if len(known) < maxKnownFigures && decoded.True == nil && decoded.Share.True == nil {
			known[string(figures)] = decoded
		}
		value = decoded
	}
	value.Value = string(name)
	return value, after, true
}
