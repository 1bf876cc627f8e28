package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/formats"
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
	stored, err := json.Marshal(s)
	if err != nil || s.Format > 1 || fitsFormatOne(stored) {
		return stored, err
	}
	s.Format = 2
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
	var d struct{ Format int }
	_ = json.Unmarshal(stored, &d) // reading the whole definition reports any damage
	return d.Format
}

// Format is the format of the stored definition. Devices of the first release read only format 1.
func (v *Version) Format() int { return v.format }

// manifestFields is a Manifest without its JSON methods.
type manifestFields Manifest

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
	for i, v := range m.Versions {
		if v.Version == nil || v.format <= 1 {
			s.Versions = append(s.Versions, v)
			continue
		}
		s.Newer = append(s.Newer, newerListing{listing[json.RawMessage]{new(json.RawMessage(v.stored)), v.Offered, v.Until}, i})
	}
	return json.Marshal(s)
}

// UnmarshalJSON refuses a manifest that lists a definition which is too new for this program.
func (m *Manifest) UnmarshalJSON(data []byte) error { return m.read(data, false) }

func (m *Manifest) read(data []byte, skipTooNew bool) error {
	var s storedManifest
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	older, skipped := s.Versions, 0
	s.Versions = older[:0:0]
	for _, l := range s.Newer {
		before := l.Position - skipped - len(s.Versions)
		if l.Entry == nil || l.Position < 0 || before < 0 || before > len(older) {
			return errors.New("an entry of newer_versions is empty or out of order")
		}
		s.Versions, older = append(s.Versions, older[:before]...), older[before:]
		if format := formatOf(*l.Entry); format > definitionFormat {
			if !skipTooNew {
				return formats.Newer("metric definition", format)
			}
			skipped++
			continue
		}
		version, err := readShared(*l.Entry)
		if err != nil {
			return err
		}
		s.Versions = append(s.Versions, ListedVersion{version, l.Offered, l.Until})
	}
	s.Versions = append(s.Versions, older...)
	*m = Manifest(s.manifestFields)
	return nil
}
