package analysis

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/formats"
	"github.com/hushgram/hushgram/internal/rawjson"
)

// A stored tally is tallyMagic, a format byte, the length of a JSON header as a varint, that header,
// the counters of each part that has them, and a big-endian CRC-32 of all before it. A counter is a
// varint, and a run of zeros is a zero followed by the run's length.
const (
	tallyMagic  = "HGT"
	tallyFormat = 1
)

// Limits of a stored tally.
const (
	maxTallyBytes    = 1 << 30
	maxTallyParts    = 1024
	maxTallyCounters = 1 << 26 // over all parts

	maxReports = 1 << 48 // of a part, so that sums stay far from overflow
)

var errDamaged = errors.New("the stored tally is damaged; restore it from a backup")

// Tally is the record of one metric's window. It holds all that is needed to estimate from it.
type Tally struct {
	Metric     string
	Start, End time.Time
	Final      bool
	// Incomplete says that acknowledged reports may have been lost.
	Incomplete bool
	Parts      []Part // oldest version first
}

// Part is what one version received in a window.
type Part struct {
	Version *config.Version `json:"version"`
	Reports int64           `json:"reports"`
	// Counters is nil when it is withheld, and for a crowd.
	Counters []int64 `json:"-"`
	// Found holds the values of a crowd metric that passed the threshold.
	Found []Found `json:"found,omitempty"`
	// SmallestStep is the fewest reports between two publications, which an analyst can isolate.
	// SmallestPool is the fewest valid reports that the collector can isolate. Zero claims nothing.
	SmallestStep int64            `json:"smallest_step,omitempty"`
	SmallestPool int64            `json:"smallest_pool,omitempty"`
	Rejected     map[string]int64 `json:"rejected,omitempty"`
	// Apart says that the collector ran apart from the edge and the shufflers. Without it, nothing
	// is claimed against the collector.
	Apart bool `json:"apart,omitempty"`
	// GroupsWithheld says that some public groups were left out, being too small even together.
	GroupsWithheld bool `json:"groups_withheld,omitempty"`
	// MixedEpsilonInf says that some reports had a larger ε∞ than Version, or fresh noise.
	MixedEpsilonInf bool `json:"mixed_epsilon_inf,omitempty"`
	// Checkpoint belongs to a live update. Releases that held nothing back wrote none.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`

	// start is that of the part's window, in Unix seconds. It is set only while estimating.
	start int64
}

// Checkpoint is what a worker needs to make the next live update a superset of this one.
type Checkpoint struct {
	// The core held Batches of the version's window, up to the sequence Through. The update
	// counts no report from outside them.
	Through uint64 `json:"through"`
	Batches uint64 `json:"batches"`
	// ReserveAfter, if set, says that the reports held back are the first to reach the core after it.
	ReserveAfter time.Time `json:"reserve_after,omitzero"`
}

// Found is a value and the number of its reports that the shufflers forwarded.
type Found struct {
	Value     string `json:"value"`
	Forwarded int64  `json:"forwarded"`
}

type tallyHeader struct {
	Metric     string       `json:"metric"`
	Start      time.Time    `json:"start"`
	End        time.Time    `json:"end"`
	Final      bool         `json:"final"`
	Incomplete bool         `json:"incomplete,omitempty"`
	Parts      []storedPart `json:"parts"`
}

// versionField holds a part's definition. A large one is most of the header.
const versionField = "version"

type storedPart struct {
	// Definition takes the place of the part's Version.
	Definition json.RawMessage `json:"version"`
	Part
	Length int `json:"counters"`
}

func (h *tallyHeader) marshal() ([]byte, error) {
	var definitions rawjson.Definitions
	for i, p := range h.Parts {
		definition, err := p.Version.MarshalJSON()
		if err != nil {
			return nil, err
		}
		h.Parts[i].Definition = definitions.Add(definition)
	}
	short, err := json.Marshal(h)
	return definitions.Restore(short, versionField), err
}

// unmarshal compiles no definition that the process has in use already.
func (h *tallyHeader) unmarshal(data []byte) error {
	short, definitions := rawjson.Lift(data, versionField)
	if err := json.Unmarshal(short, h); err != nil {
		return err
	}
	for i, p := range h.Parts {
		h.Parts[i].Version = new(config.Version)
		if err := h.Parts[i].Version.UnmarshalJSON(definitions.Resolve(p.Definition)); err != nil {
			return err
		}
	}
	return nil
}

// check takes the number of counters as an argument, so that a reader can check it before allocating them.
func (p *Part) check(metric string, counters int) error {
	switch {
	case p.Version == nil:
		return errors.New("a part has no version")
	case p.Version.Name != metric:
		return fmt.Errorf("version %v belongs to metric %s", p.Version.Fingerprint, p.Version.Name)
	case p.Reports < 0 || p.Reports > maxReports || p.SmallestStep < 0 || p.SmallestPool < 0:
		return fmt.Errorf("version %v has an impossible number of reports", p.Version.Fingerprint)
	case counters != 0 && (p.Version.Mechanism == nil || counters != p.Version.Counters()):
		return fmt.Errorf("version %v does not have %d counters", p.Version.Fingerprint, counters)
	}
	for _, found := range p.Found {
		if !p.Version.IsCrowd() || found.Forwarded < 1 || found.Forwarded > maxReports {
			return fmt.Errorf("version %v has an impossible crowd", p.Version.Fingerprint)
		}
	}
	return nil
}

func (h *tallyHeader) check() error {
	total := 0
	for _, p := range h.Parts {
		if err := p.check(h.Metric, p.Length); err != nil {
			return fmt.Errorf("tally of %.70q: %w", h.Metric, err)
		}
		total += p.Length
	}
	if len(h.Parts) > maxTallyParts || total > maxTallyCounters {
		return fmt.Errorf("tally of %.70q has more than %d versions or %d counters; retire old versions", h.Metric, maxTallyParts, maxTallyCounters)
	}
	return nil
}

// MarshalBinary implements [encoding.BinaryMarshaler].
func (t Tally) MarshalBinary() ([]byte, error) {
	header := tallyHeader{Metric: t.Metric, Start: t.Start.UTC(), End: t.End.UTC(), Final: t.Final, Incomplete: t.Incomplete}
	for _, p := range t.Parts {
		header.Parts = append(header.Parts, storedPart{Part: p, Length: len(p.Counters)})
	}
	if err := header.check(); err != nil {
		return nil, err
	}
	encoded, err := header.marshal()
	if err != nil {
		return nil, err
	}
	data := binary.AppendUvarint(append([]byte(tallyMagic), tallyFormat), uint64(len(encoded)))
	data = append(data, encoded...)
	for _, p := range t.Parts {
		if data, err = appendCounters(data, p.Counters); err != nil {
			return nil, err
		}
	}
	if len(data) > maxTallyBytes-crc32.Size {
		return nil, fmt.Errorf("tally of %s is larger than 1 GiB; retire old versions", t.Metric)
	}
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), nil
}

func appendCounters(data []byte, counters []int64) ([]byte, error) {
	for i := 0; i < len(counters); {
		start := i
		for i < len(counters) && counters[i] == 0 {
			i++
		}
		switch {
		case i > start:
			data = binary.AppendUvarint(append(data, 0), uint64(i-start))
		case counters[i] < 0 || counters[i] > maxReports:
			return nil, fmt.Errorf("counter %d is %d, which no reports add up to", i, counters[i])
		default:
			data = binary.AppendUvarint(data, uint64(counters[i]))
			i++
		}
	}
	return data, nil
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler]. On an error it leaves t as it was.
func (t *Tally) UnmarshalBinary(data []byte) error {
	body, ok := bytes.CutPrefix(data, []byte(tallyMagic))
	if !ok || len(body) <= crc32.Size || len(data) > maxTallyBytes {
		return errDamaged
	}
	if body[0] > tallyFormat {
		return formats.Newer("stored tally", int(body[0]))
	}
	end := len(data) - crc32.Size
	if body[0] != tallyFormat || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return errDamaged
	}
	body = body[1 : len(body)-crc32.Size]
	size, n := binary.Uvarint(body)
	if n <= 0 || size > uint64(len(body)-n) {
		return errDamaged
	}
	var header tallyHeader
	if err := header.unmarshal(body[n:][:size]); err != nil {
		return fmt.Errorf("reading a stored tally: %w", err)
	}
	if err := header.check(); err != nil {
		return err
	}
	body = body[n:][size:]
	read := Tally{Metric: header.Metric, Start: header.Start, End: header.End, Final: header.Final, Incomplete: header.Incomplete}
	for _, p := range header.Parts {
		if p.Length > 0 {
			p.Counters = make([]int64, p.Length)
		}
		body, ok = readCounters(body, p.Counters)
		if !ok {
			return errDamaged
		}
		read.Parts = append(read.Parts, p.Part)
	}
	if len(body) > 0 {
		return errDamaged
	}
	*t = read
	return nil
}

func readCounters(data []byte, counters []int64) (rest []byte, ok bool) {
	for i := 0; i < len(counters); {
		counter, n := binary.Uvarint(data)
		if n <= 0 || counter > maxReports {
			return nil, false
		}
		data = data[n:]
		if counter > 0 {
			counters[i] = int64(counter)
			i++
			continue
		}
		run, n := binary.Uvarint(data)
		if n <= 0 || run == 0 || run > uint64(len(counters)-i) {
			return nil, false
		}
		data, i = data[n:], i+int(run)
	}
	return data, true
}
