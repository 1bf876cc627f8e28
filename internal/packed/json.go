package packed

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"

	"github.com/hushgram/hushgram/internal/rawjson"
	"github.com/hushgram/hushgram/streams/histogram"
)

// maxRemembered bounds the memory that a [Memo] takes.
const maxRemembered = 1 << 16

// Memo wraps a function that formats a row's figures, so that it runs about once for each distinct set.
func Memo[T any](format func(*histogram.Value) T) func(*histogram.Value) T {
	known := map[*histogram.Value]T{}
	return func(figures *histogram.Value) T {
		result, found := known[figures]
		if !found {
			if len(known) == maxRemembered {
				clear(known)
			}
			result = format(figures)
			known[figures] = result
		}
		return result
	}
}

// JSONOptions adjust [Histogram.WriteJSON].
type JSONOptions struct {
	// Wrap gives a struct that embeds the frame, to add fields to the object.
	Wrap func(frame histogram.Histogram) any
	// Figures gives what to encode in the place of a value without its name. Its JSON must begin as the value's does.
	Figures func(histogram.Value) any
}

// WriteJSON writes what [json.Marshal] gives for the unpacked histogram, a few values at a time.
// No write ends within a character.
func (h *Histogram) WriteJSON(w io.Writer, options JSONOptions) error {
	e := &jsonEncoder{out: bufio.NewWriterSize(w, 32<<10)}
	e.figures = Memo(func(figures *histogram.Value) []byte {
		var form any = figures
		if options.Figures != nil {
			form = options.Figures(*figures)
		}
		return bytes.TrimPrefix(e.marshal(form), []byte(valueStart+`""`))
	})
	// One empty group marks the place of them all.
	frame := h.Frame
	frame.Groups = make([]histogram.Group, min(len(frame.Groups), 1))
	var object any = &frame
	if options.Wrap != nil {
		object = options.Wrap(frame)
	}
	beforeGroups, afterGroups, _ := bytes.Cut(e.marshal(object), e.marshal(histogram.Group{}))
	e.writeWithList(beforeGroups, h.Values)
	for i, list := range h.GroupValues {
		if i > 0 {
			e.write([]byte(","))
		}
		e.writeWithList(e.marshal(&h.Frame.Groups[i]), list)
	}
	e.write(afterGroups)
	if e.err != nil {
		return e.err
	}
	return e.out.Flush()
}

// MarshalJSON implements [json.Marshaler].
func (h *Histogram) MarshalJSON() ([]byte, error) {
	var out bytes.Buffer
	err := h.WriteJSON(&out, JSONOptions{})
	return out.Bytes(), err
}

const valueStart = `{"value":`

// jsonEncoder writes nothing after its first error.
type jsonEncoder struct {
	out     *bufio.Writer
	figures func(*histogram.Value) []byte
	row     []byte
	err     error
}

func (e *jsonEncoder) marshal(value any) (data []byte) {
	if e.err == nil {
		data, e.err = json.Marshal(value)
	}
	return data
}

// write keeps data in one piece.
func (e *jsonEncoder) write(data []byte) {
	if e.err == nil && len(data) > e.out.Available() {
		e.err = e.out.Flush()
	}
	if e.err == nil {
		_, e.err = e.out.Write(data)
	}
}

// writeWithList writes an object with a list in the place of its null values. The text that it looks for
// has bare quotation marks, so it cannot match inside a string.
func (e *jsonEncoder) writeWithList(object []byte, list List) {
	before, after, _ := bytes.Cut(object, []byte(`"values":null`))
	e.write(before)
	e.write([]byte(`"values":[`))
	separator := ""
	for row := range list.All() {
		e.row = append(append(e.row[:0], separator...), valueStart...)
		e.row = append(rawjson.AppendString(e.row, row.Name), e.figures(row.Figures)...)
		e.write(e.row)
		if e.err != nil {
			return
		}
		separator = ","
	}
	e.write([]byte("]"))
	e.write(after)
}
