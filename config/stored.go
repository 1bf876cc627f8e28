package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hushgram/hushgram/internal/formats"
	"github.com/hushgram/hushgram/internal/rawjson"
)

type storedDefinition struct {
	Format int `json:"format"`
	Definition
	WindowSeconds uint32 `json:"window_seconds"`
	LateSeconds   uint32 `json:"late_seconds"`
}

// MarshalJSON gives the definition, in the bytes that the fingerprint covers.
func (v *Version) MarshalJSON() ([]byte, error) {
	if v.stored == "" {
		return nil, errors.New("the version was not compiled; get it from config.Compile")
	}
	return []byte(v.stored), nil
}

// UnmarshalJSON checks a definition in full and computes its fingerprint.
func (v *Version) UnmarshalJSON(data []byte) error {
	read, err := readShared(data)
	if err == nil {
		*v = read.borrow()
	}
	return err
}

func readDefinition(data []byte) (*Version, error) {
	stored := string(data)
	values, rest := cutDictionary(data, stored)
	// Encoders may indent a document or escape it for HTML. Neither may change a fingerprint.
	compact, err := json.Marshal(json.RawMessage(rest))
	if err == nil && !bytes.Equal(compact, rest) {
		compact, err = json.Marshal(json.RawMessage(data))
		values, stored = nil, string(compact)
	}
	if err != nil {
		return nil, fmt.Errorf("reading a metric definition: %w", err)
	}
	if len(stored) > MaxDefinitionBytes {
		return nil, fmt.Errorf("reading a metric definition: it is larger than %d MiB", MaxDefinitionBytes>>20)
	}
	var s storedDefinition
	s.Values = values
	decoder := json.NewDecoder(bytes.NewReader(compact))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&s)
	switch {
	case s.Format > definitionFormat:
		return nil, formats.Newer("metric definition", s.Format)
	case err != nil:
		return nil, fmt.Errorf("reading a metric definition: %w", err)
	case s.Format < 1:
		return nil, errors.New("reading a metric definition: it names no format")
	}
	s.Window, s.Late = time.Duration(s.WindowSeconds)*time.Second, time.Duration(s.LateSeconds)*time.Second
	v, err := newVersion(s.Definition)
	if err == nil {
		err = v.finish(stored, s.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("metric %.70q: %w", s.Name, err)
	}
	return v, nil
}

// cutDictionary reads the values out of a definition's JSON, and returns the rest. They share the memory
// of text, which is data as a string. If the list is not as [json.Marshal] would write it, it stays in the rest.
func cutDictionary(data []byte, text string) (values []string, rest []byte) {
	before, after, found := rawjson.CutList(data)
	escapedByMarshal := func(character string) bool { return strings.Contains(text, character) }
	if !found || slices.ContainsFunc([]string{"<", ">", "&", "\u2028", "\u2029"}, escapedByMarshal) {
		return nil, data
	}
	list := text[len(data)-len(after):]
	values = make([]string, 0, min(strings.Count(list, ",")+1, MaxValues))
	for {
		value, next, ok := rawjson.CutString(list)
		if !ok || next == "" || next[0] != ',' && next[0] != ']' {
			return nil, data
		}
		values, list = append(values, value), next[1:]
		if next[0] == ']' {
			return slices.Clip(values), slices.Concat(before, []byte(list))
		}
	}
}
