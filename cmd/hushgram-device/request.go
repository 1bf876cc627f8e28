package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hushgram/hushgram/producers"
)

// protocolVersion changes only if a host that follows the present protocol would break.
const protocolVersion = 1

// request is one line from the host. Each call reads its own fields.
type request struct {
	// ID is copied into the answer. A request without one gets no answer.
	ID   json.RawMessage `json:"id"`
	Call string          `json:"call"`

	Protocol int             `json:"protocol"`
	Options  json.RawMessage `json:"options"`

	Metric  string            `json:"metric"`
	Value   any               `json:"value"`
	Written *string           `json:"written"`
	By      map[string]string `json:"by"`

	Consent producers.Consent `json:"consent"`
	Token   string            `json:"token"`
	Seconds float64           `json:"seconds"`
}

// parseRequest also returns as much as it could read of a faulty request, so that its ID can be answered.
func parseRequest(line []byte) (request, error) {
	var r request
	err := json.Unmarshal(line, &r)
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrongType.Field != "" {
		return r, fmt.Errorf("the field %s has the wrong type or size; see docs/pipe.md", wrongType.Field)
	}
	if err != nil {
		// The decoder's own message could quote part of a value.
		return r, errors.New("the line is not a JSON object; write one object on each line")
	}
	return r, nil
}

// value never fails, because a device that kept silent about an odd value would reveal it.
// What is no value of any metric counts as the metric's default.
func (r request) value() producers.Value {
	var value producers.Value
	switch given := r.Value.(type) {
	case string:
		value = producers.Text(given)
	case bool:
		value = producers.Bool(given)
	case float64:
		value = producers.Number(given)
	case []any:
		var flags []string
		for _, entry := range given {
			if flag, ok := entry.(string); ok {
				flags = append(flags, flag)
			}
		}
		value = producers.Flags(flags...)
	}
	if r.Written != nil {
		value = producers.Written(*r.Written)
	}
	for _, dimension := range slices.Sorted(maps.Keys(r.By)) {
		value = value.By(dimension, r.By[dimension])
	}
	return value
}

// decodeStrictly refuses unknown fields, since a misspelt cap or pin would otherwise protect nobody.
func decodeStrictly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}
