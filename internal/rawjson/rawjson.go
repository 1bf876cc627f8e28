// Package rawjson keeps large parts of a JSON document away from encoding/json, which passes over
// every byte several times for each level of custom encoding.
//
// [Lift] and [Definitions] handle the metric definitions within a manifest or a tally. [CutList] and
// [CutString] help to read a long list of values, and [AppendString] to write one.
package rawjson

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	definitionStart  = `{"format":`
	placeholderStart = `{"lifted":`
)

// Definitions holds the JSON objects that placeholders stand for in a document.
type Definitions [][]byte

// Add gives the placeholder for a definition.
func (d *Definitions) Add(definition []byte) json.RawMessage {
	*d = append(*d, definition)
	return json.RawMessage(placeholderStart + strconv.Itoa(len(*d)-1) + "}")
}

// Resolve gives the definition that a placeholder stands for. It returns any other JSON as it is.
func (d Definitions) Resolve(value []byte) []byte {
	number, isPlaceholder := bytes.CutPrefix(value, []byte(placeholderStart))
	if !isPlaceholder {
		return value
	}
	i, err := strconv.Atoi(strings.TrimSuffix(string(number), "}"))
	if err != nil || i < 0 || i >= len(d) {
		return value
	}
	return d[i]
}

// Lift puts placeholders in the place of the definitions that are values of the named field. It does not
// check that they are valid JSON. One that is not laid out as Hushgram writes it stays in the document.
func Lift(document []byte, field string) (short []byte, lifted Definitions) {
	short = replace(document, field, definitionStart, func(definition []byte) []byte { return lifted.Add(definition) })
	return short, lifted
}

// Restore undoes [Lift].
func (d Definitions) Restore(short []byte, field string) []byte {
	return replace(short, field, placeholderStart, d.Resolve)
}

// replace rewrites each object that is a value of the field and begins with start. The text that it
// looks for has bare quotation marks, so it cannot match inside a string.
func replace(document []byte, field, start string, with func(object []byte) []byte) []byte {
	marker := []byte(`"` + field + `":` + start)
	var pieces [][]byte
	for {
		at := bytes.Index(document, marker)
		if at < 0 {
			return bytes.Join(append(pieces, document), nil)
		}
		at += len(marker) - len(start)
		end := at + objectLength(document[at:])
		if end == at {
			return bytes.Join(append(pieces, document), nil)
		}
		pieces, document = append(pieces, document[:at], with(document[at:end])), document[end:]
	}
}

// objectLength is the length of the object that data begins with, or 0 if it does not end.
func objectLength(data []byte) int {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

// CutList finds the list in the field "values" of an object, unless that is its first field. It returns
// what comes before the field, and what follows the list's opening bracket.
func CutList(object []byte) (before, list []byte, found bool) {
	before, list, found = bytes.Cut(object, []byte(`,"values":[`))
	// What comes before closes with one brace only if the list is the object's own, and not that of an object within it.
	var earlier struct{ Values json.RawMessage }
	return before, list, found && json.Unmarshal(slices.Concat(before, []byte(`,"":0}`)), &earlier) == nil && earlier.Values == nil
}

// CutString reads the JSON string that data begins with. Unless it has escapes, the text is a part of data.
func CutString[Text string | []byte](data Text) (text, after Text, ok bool) {
	if len(data) == 0 || data[0] != '"' {
		return text, after, false
	}
	escaped, allBits := false, byte(0)
	for i := 1; i < len(data); i++ {
		c := data[i]
		allBits |= c
		switch {
		case c == '\\':
			escaped = true
			i++
		case c < ' ':
			return text, after, false
		case c == '"' && !escaped && (allBits < utf8.RuneSelf || utf8.ValidString(string(data[1:i]))):
			return data[1:i], data[i+1:], true
		case c == '"':
			var unescaped string
			err := json.Unmarshal([]byte(data[:i+1]), &unescaped)
			return Text(unescaped), data[i+1:], err == nil
		}
	}
	return text, after, false
}

// AppendString appends text as [json.Marshal] writes it.
func AppendString(data []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := json.Marshal(text) // A string always encodes.
			return append(data, quoted...)
		}
	}
	return append(append(append(data, '"'), text...), '"')
}
