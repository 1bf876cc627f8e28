package packed

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/hushgram/hushgram/internal/formats"
	"github.com/hushgram/hushgram/streams/histogram"
)

// A stored histogram is magic, a format byte, some sections, and a big-endian CRC-32 of all before it.
// Each section has its length before it, as a varint. They are the frame in JSON, the figures as
// storedFigures in little-endian order, the histogram's rows, and those of each group.
const (
	magic  = "HGP"
	format = 1
)

// storedFigures leaves out the true counts, which only a simulation knows.
type storedFigures struct {
	Estimate, Unbiased, Low, High      float64
	ShareEstimate, ShareLow, ShareHigh float64
	OutOf                              int64
	Detected, Censored                 bool
	Base                               uint8 // a position in bases
}

// bases may only grow at its end.
var bases = []histogram.Base{"", histogram.OfReports, histogram.OfGroup, histogram.OfFound}

var errDamaged = errors.New("the stored histogram is damaged; restore it from a backup")

// MarshalBinary gives what [Decode] reads.
func (h *Histogram) MarshalBinary() ([]byte, error) {
	figures := make([]storedFigures, len(h.Values.figures))
	for i, v := range h.Values.figures {
		base := slices.Index(bases, v.Share.Of)
		if base < 0 {
			return nil, fmt.Errorf("a share of %q cannot be stored", v.Share.Of)
		}
		figures[i] = storedFigures{v.Estimate, v.Unbiased, v.Low, v.High, v.Share.Estimate, v.Share.Low, v.Share.High, v.OutOf, v.Detected, v.Censored, uint8(base)}
	}
	frame, frameErr := json.Marshal(&h.Frame)
	encoded, figuresErr := binary.Append(nil, binary.LittleEndian, figures)
	if err := errors.Join(frameErr, figuresErr); err != nil {
		return nil, err
	}
	data := appendSection(appendSection(append([]byte(magic), format), frame), encoded)
	for _, list := range h.lists() {
		data = appendSection(data, list.rows)
	}
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), nil
}

func appendSection[Text string | []byte](data []byte, section Text) []byte {
	return append(binary.AppendUvarint(data, uint64(len(section))), section...)
}

// Decode reads a stored histogram, whether it is packed or JSON.
func Decode(data []byte) (*Histogram, error) {
	if !bytes.HasPrefix(data, []byte(magic)) {
		h, err := histogram.Parse(data)
		if err != nil {
			return nil, err
		}
		return Pack(h), nil
	}
	sections, err := splitSections(data)
	if err != nil {
		return nil, err
	}
	h := new(Histogram)
	figures, ok := decodeFigures(sections[1])
	if !ok || json.Unmarshal(sections[0], &h.Frame) != nil || len(sections) != 3+len(h.Frame.Groups) {
		return nil, errDamaged
	}
	if h.Frame.Format > histogram.FormatVersion {
		return nil, formats.Newer("histogram", h.Frame.Format)
	}
	h.GroupValues = slices.Grow(h.GroupValues, len(h.Frame.Groups))[:len(h.Frame.Groups)]
	for i, list := range h.lists() {
		list.rows, list.figures = string(sections[2+i]), figures
		for rows := list.rows; rows != ""; list.length++ {
			_, index, rest := cutRow(rows)
			if index < 0 || index >= len(figures) {
				return nil, errDamaged
			}
			rows = rest
		}
	}
	return h, nil
}

// splitSections returns at least three.
func splitSections(data []byte) (sections [][]byte, _ error) {
	end := len(data) - crc32.Size
	switch {
	case end <= len(magic):
		return nil, errDamaged
	case data[len(magic)] > format:
		return nil, formats.Newer("packed histogram", int(data[len(magic)]))
	case crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]):
		return nil, errDamaged
	}
	for body := data[len(magic)+1 : end]; len(body) > 0 || len(sections) < 3; {
		size, n := binary.Uvarint(body)
		if n <= 0 || size > uint64(len(body)-n) {
			return nil, errDamaged
		}
		sections, body = append(sections, body[n:][:size]), body[n:][size:]
	}
	return sections, nil
}

func decodeFigures(section []byte) (figures []histogram.Value, ok bool) {
	stored := make([]storedFigures, len(section)/binary.Size(storedFigures{}))
	if n, err := binary.Decode(section, binary.LittleEndian, stored); err != nil || n != len(section) {
		return nil, false
	}
	figures = make([]histogram.Value, len(stored))
	for i, s := range stored {
		if int(s.Base) >= len(bases) {
			return nil, false
		}
		figures[i] = histogram.Value{
			Estimate: s.Estimate, Unbiased: s.Unbiased, Low: s.Low, High: s.High, Detected: s.Detected, Censored: s.Censored, OutOf: s.OutOf,
			Share: histogram.Share{Estimate: s.ShareEstimate, Low: s.ShareLow, High: s.ShareHigh, Of: bases[s.Base]},
		}
	}
	return figures, true
}
