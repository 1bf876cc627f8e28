package analysis

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hushgram/hushgram/config"
)

// TallyReader reads the stored tallies of a range. Each repeats its versions' definitions, and with
// a large dictionary those take far longer to parse than the counters, so it parses each only once.
// The zero value is ready, and is for one goroutine.
type TallyReader struct{ known knownVersions }

// maxKnownVersions bounds how many definitions a header is checked against.
const maxKnownVersions = 16

type knownVersions []knownVersion

type knownVersion struct {
	version    *config.Version
	definition []byte // as it stands in a header
}

// Read is [Tally.UnmarshalBinary]. The tallies that it gives share their versions.
func (r *TallyReader) Read(data []byte) (Tally, error) {
	var t Tally
	if err := t.unmarshal(data, r.known); err != nil {
		return Tally{}, err
	}
	return t, r.Know(versionsOf([]Tally{t})...)
}

// Know gives the reader versions that are compiled already, so that it need not parse them.
func (r *TallyReader) Know(versions ...*config.Version) error {
	for _, version := range versions {
		if slices.ContainsFunc(r.known, func(k knownVersion) bool { return k.version.Fingerprint == version.Fingerprint }) {
			continue
		}
		definition, err := version.MarshalJSON()
		if err != nil {
			return err
		}
		r.known = append(r.known, knownVersion{version, definition})
	}
	r.known = r.known[max(0, len(r.known)-maxKnownVersions):]
	return nil
}

// skipKnown puts the number of each known definition in its place. The field's name has bare
// quotation marks, so it cannot match inside a string.
func (known knownVersions) skipKnown(header []byte) (short []byte) {
	field := []byte(`"version":`)
	for {
		before, after, found := bytes.Cut(header, field)
		short = append(short, before...)
		if !found {
			return short
		}
		i := slices.IndexFunc(known, func(k knownVersion) bool { return bytes.HasPrefix(after, k.definition) })
		if i < 0 {
			short, header = append(short, field...), after
		} else {
			short, header = fmt.Appendf(short, `"known":%d`, i+1), after[len(known[i].definition):]
		}
	}
}

func (known knownVersions) readHeader(data []byte) (header tallyHeader, _ error) {
	if err := json.Unmarshal(known.skipKnown(data), &header); err != nil {
		return header, err
	}
	for i, p := range header.Parts {
		if p.Known > 0 && p.Known <= len(known) {
			header.Parts[i].Version = known[p.Known-1].version
		}
	}
	return header, nil
}
