// Package histogramjson encodes histograms with many values quickly. [histogram.Parse] reads them.
package histogramjson

import (
	"bytes"
	"encoding/json"

	"github.com/hushgram/hushgram/streams/histogram"
)

// maxKnownFigures bounds the memory that encoding takes beside its result.
const maxKnownFigures = 1 << 16

// Marshal gives the same JSON as [json.Marshal]. Most values of a large dictionary differ only in
// name, so it encodes each distinct set of figures once.
func Marshal(h *histogram.Histogram) ([]byte, error) {
	if len(h.Values) == 0 {
		return json.Marshal(h)
	}
	const start = `{"value":`
	frame := *h
	frame.Values = nil
	around, err := json.Marshal(&frame)
	if err != nil {
		return nil, err
	}
	figures, known, size := make([][]byte, len(h.Values)), map[histogram.Value][]byte{}, len(around)
	for i, value := range h.Values {
		size += len(start) + len(value.Value) + len(`"",`)
		value.Value = ""
		encoded, found := known[value]
		if !found {
			encoded, err = json.Marshal(value)
			if err != nil {
				return nil, err
			}
			encoded = encoded[len(start+`""`):]
			if len(known) < maxKnownFigures {
				known[value] = encoded
			}
		}
		figures[i], size = encoded, size+len(encoded)
	}

	// The histogram's own list comes before those of its groups, and no string holds a bare quotation mark.
	before, after, _ := bytes.Cut(around, []byte(`"values":null`))
	out := bytes.NewBuffer(make([]byte, 0, size))
	out.Write(before)
	out.WriteString(`"values":[`)
	names := json.NewEncoder(out)
	for i := range h.Values {
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString(start)
		if err := names.Encode(&h.Values[i].Value); err != nil {
			return nil, err
		}
		out.Truncate(out.Len() - len("\n"))
		out.Write(figures[i])
	}
	out.WriteByte(']')
	out.Write(after)
	return out.Bytes(), nil
}
