package config

import (
	"encoding/binary"
	"errors"

	"github.com/hushgram/hushgram/privacy"
)

// With public dimensions, a payload is the number of its public group and then what the mechanism
// made. Each public group has a block of counters: the mechanism's, and then the number of its reports.
// Without them, payloads and counters are the mechanism's alone.

// MaxPublicGroups bounds the combinations of a metric's public dimensions, counting catch-alls.
const MaxPublicGroups = 1000

const publicGroupBytes = 2

var errPublicGroup = errors.New("the payload names no public group of its metric")

// PublicDimensions lists the dimensions that are sent without noise. The caller must not change it.
func (v *Version) PublicDimensions() []Dimension { return v.layout.public.dimensions }

// PublicGroups is the number of combinations of the public dimensions, or 1 if there are none.
// The last is the catch-all of every one of them.
func (v *Version) PublicGroups() int { return v.layout.public.groups }

// PublicGroup numbers the public group of a value.
func (v *Version) PublicGroup(x Value) int { return v.layout.public.group(x.Dimensions) }

// PublicValues names a public group. A dimension in its catch-all has no entry.
func (v *Version) PublicValues(group int) map[string]string { return v.layout.public.values(group) }

// PrivateValues names the private group of a value in the same way.
func (v *Version) PrivateValues(x Value) map[string]string {
	return v.layout.private.values(v.layout.private.group(x.Dimensions))
}

// WithoutPublic is the version as one public group sees it: a metric with the same mechanism and
// only the private dimensions. It is for estimating, and keeps the fingerprint of the whole.
func (v *Version) WithoutPublic() *Version {
	if v.PublicGroups() == 1 {
		return v
	}
	private := *v
	private.Dimensions, private.layout.public, private.stored = v.layout.private.dimensions, grid{groups: 1}, ""
	private.counterKey = v.memoKey
	return &private
}

// Payload puts a public group before what the mechanism randomized. The result is ready to seal.
func (v *Version) Payload(publicGroup int, randomized []byte) []byte {
	if v.PublicGroups() == 1 {
		return randomized
	}
	return append(binary.BigEndian.AppendUint16(make([]byte, 0, v.PayloadSize()), uint16(publicGroup)), randomized...)
}

// PayloadGroup is the public group of a payload that [Version.Increments] accepts.
func (v *Version) PayloadGroup(payload []byte) int {
	if v.PublicGroups() == 1 {
		return 0
	}
	return int(binary.BigEndian.Uint16(payload))
}

// PayloadSize is the length of every payload of a local metric.
func (v *Version) PayloadSize() int {
	if v.PublicGroups() == 1 {
		return v.Mechanism.ReportSize()
	}
	return publicGroupBytes + v.Mechanism.ReportSize()
}

// Counters is the length of a local metric's sketch.
func (v *Version) Counters() int {
	if v.PublicGroups() == 1 {
		return v.Mechanism.Counters()
	}
	return v.PublicGroups() * (v.Mechanism.Counters() + 1)
}

// PublicBlock is the part of a sketch that belongs to one public group: the mechanism's counters,
// followed by the number of the group's reports. The version must have public dimensions.
func (v *Version) PublicBlock(counters []int64, group int) []int64 {
	size := v.Mechanism.Counters() + 1
	return counters[group*size:][:size:size]
}

// Increments appends to dst the distinct counters that a payload adds one to. For a payload that no
// honest device could send, it returns dst and an error.
func (v *Version) Increments(dst []uint32, payload []byte) ([]uint32, error) {
	if v.PublicGroups() == 1 {
		return v.Mechanism.Cells(dst, payload)
	}
	if len(payload) < publicGroupBytes || v.PayloadGroup(payload) >= v.PublicGroups() {
		return dst, errPublicGroup
	}
	cells, err := v.Mechanism.Cells(dst, payload[publicGroupBytes:])
	if err != nil {
		return dst, err
	}
	size := uint32(v.Mechanism.Counters() + 1)
	cells = append(cells, size-1)
	for i := len(dst); i < len(cells); i++ {
		cells[i] += uint32(v.PayloadGroup(payload)) * size
	}
	return cells, nil
}

// checkPublic needs the mechanism, so it follows all other checks.
func (v *Version) checkPublic() error {
	switch {
	case v.PublicGroups() == 1:
		return nil
	case v.IsCrowd():
		return fieldError("dimensions", "cannot be public in a crowd; remove `public`")
	case v.Mechanism.Counters() >= privacy.MaxCounters/v.PublicGroups():
		return fieldError("dimensions", "need more than %d counters in all public groups together; list fewer values", privacy.MaxCounters)
	}
	return nil
}
