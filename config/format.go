package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/formats"
	"github.com/hushgram/hushgram/internal/rawjson"
)

// A device of the first release refuses a whole manifest if it cannot read one entry of "versions",
// and ignores other top-level fields. So a definition has format 1 only if that release can read it,
// and all others are listed under "newer_versions".

// formatOne has the fields of a definition in format 1. It must never change.
type formatOne struct {
	Format, Name, Description, Values, Closed, Edges, Default, Candidates, Shards, Release json.RawMessage

	Type          string
	MaxFlags      json.RawMessage `json:"max_flags"`
	MaxBytes      json.RawMessage `json:"max_bytes"`
	MinBatch      json.RawMessage `json:"min_batch"`
	WindowSeconds json.RawMessage `json:"window_seconds"`
	LateSeconds   json.RawMessage `json:"late_seconds"`
	Dimensions    []struct{ Name, Values json.RawMessage }
	Privacy       json.RawMessage // privacy.Params.Format judges these
	Crowd         struct {
		Epsilon, Delta, Match, Sample, Separator, Fragments json.RawMessage

		MinCrowd    json.RawMessage `json:"min_crowd"`
		MaxBytes    json.RawMessage `json:"max_bytes"`
		PublicLabel json.RawMessage `json:"public_label"`
	}
}

// encode gives a definition the oldest format that can hold it. A new field, type or mechanism
// selects format 2 by itself.
func (v *Version) encode() ([]byte, error) {
	s := storedDefinition{v.Privacy.Format(), v.Definition, uint32(v.Window / time.Second), uint32(v.Late / time.Second)}
	// The length of the dictionary has no bearing on the format.
	short := s
	short.Values = s.Values[:min(len(s.Values), 1)]
	sample, err := json.Marshal(short)
	if err != nil {
		return nil, err
	}
	if s.Format == 1 && !fitsFormatOne(sample) {
		s.Format = 2
	}
	return json.Marshal(s)
}

func fitsFormatOne(stored []byte) bool {
	var d formatOne
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&d) == nil && slices.Contains([]string{TypeBoolean, TypeEnum, TypeString, TypeNumber, TypeSet}, d.Type)
}

// formatOf gives the format of a stored definition, or 0 if it names none.
func formatOf(stored []byte) int {
	if first, _, found := bytes.Cut(stored, []byte(",")); found && bytes.HasPrefix(first, []byte(`{"format":`)) {
		stored = slices.Concat(first, []byte("}"))
	}
	var d struct{ Format int }
	_ = json.Unmarshal(stored, &d) // reading the whole definition reports any damage
	return d.Format
}

// Format is the format of the stored definition. Devices of the first release read only format 1.
func (v *Version) Format() int { return v.format }

// manifestFields is a Manifest without its JSON methods.
type manifestFields Manifest

// entryField holds a definition or a key in the stored form of a listing.
const entryField = "entry"

type storedManifest struct {
	manifestFields
	Newer []newerListing `json:"newer_versions,omitempty"`
}

// newerListing is an entry of "newer_versions". Position is its index among all versions.
type newerListing struct {
	listing[json.RawMessage]
	Position int `json:"position"`
}

// MarshalJSON implements [json.Marshaler].
func (m Manifest) MarshalJSON() ([]byte, error) {
	s := storedManifest{manifestFields: manifestFields(m)}
	s.Versions = m.Versions[:0:0]
	var definitions rawjson.Definitions
	for i, v := range m.Versions {
		if v.Version == nil {
			s.Versions = append(s.Versions, v)
			continue
		}
		definition, err := v.Version.MarshalJSON()
		if err != nil {
			return nil, err
		}
		placeholder := definitions.Add(definition)
		if v.format <= 1 {
			s.Versions = append(s.Versions, ListedVersion{&Version{stored: string(placeholder)}, v.Offered, v.Until})
		} else {
			s.Newer = append(s.Newer, newerListing{listing[json.RawMessage]{&placeholder, v.Offered, v.Until}, i})
		}
	}
	short, err := json.Marshal(s)
	return definitions.Restore(short, entryField), err
}

// UnmarshalJSON refuses a manifest that lists a definition which is too new for this program.
func (m *Manifest) UnmarshalJSON(data []byte) error { return m.read(data, false) }

func (m *Manifest) read(data []byte, skipTooNew bool) error {
	short, definitions := rawjson.Lift(data, entryField)
	if err := checkEntryCounts(short); err != nil {
		return err
	}
	var s struct {
		storedManifest
		Older []listing[json.RawMessage] `json:"versions"`
	}
	if err := json.Unmarshal(short, &s); err != nil {
		return err
	}
	older, skipped := make([]ListedVersion, len(s.Older)), 0
	for i, l := range s.Older {
		if l.Entry == nil {
			return errEmptyEntry
		}
		version, err := readShared(definitions.Resolve(*l.Entry))
		if err != nil {
			return err
		}
		older[i] = ListedVersion{version, l.Offered, l.Until}
	}
	for _, l := range s.Newer {
		before := l.Position - skipped - len(s.Versions)
		if l.Entry == nil || l.Position < 0 || before < 0 || before > len(older) {
			return errors.New("an entry of newer_versions is empty or out of order")
		}
		s.Versions, older = append(s.Versions, older[:before]...), older[before:]
		definition := definitions.Resolve(*l.Entry)
		if format := formatOf(definition); format > definitionFormat {
			if !skipTooNew {
				return formats.Newer("metric definition", format)
			}
			skipped++
			continue
		}
		version, err := readShared(definition)
		if err != nil {
			return err
		}
		s.Versions = append(s.Versions, ListedVersion{version, l.Offered, l.Until})
	}
	s.Versions = append(s.Versions, older...)
	*m = Manifest(s.manifestFields)
	return nil
}
