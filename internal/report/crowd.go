package report

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/keystore"
)

// Crowd is a report with no local noise, whose outer layers only the shufflers open.
const Crowd Kind = 2

// These kinds never reach an edge.
const (
	crowdMiddle   Kind = 3 // for the second stage
	crowdInner    Kind = 4 // for the collector
	crowdNote     Kind = 5 // from the first stage to the collector
	crowdWithheld Kind = 6 // from the last stage to the collector
)

// Layers are the nested reports of one route of a crowd metric. Each is a complete report,
// with the route's header and a kind of its own:
//
//	device → first stage       outer(masked id, middle(inner(share)))
//	first → second stage       blinded masked id, middle(inner(share))
//	second stage → collector   blinded id, inner(share)
//
// With a public label there is no middle, and the id is plain. Until the stage that thresholds, a
// digest of the thresholding rule replaces the inner header.
type Layers struct {
	Scheme crowd.Scheme

	shufflers                  config.Shufflers
	outer, middle, inner, note *Shape
	ruleDigest                 []byte
}

// NewLayers describes a crowd's reports. Only a device needs the shufflers' keys.
func NewLayers(metric *config.Version, window config.Window, collector config.PublicKey, shufflers config.Shufflers) (*Layers, error) {
	if !metric.IsCrowd() {
		return nil, fmt.Errorf("metric %s is not a crowd; seal its reports with a Shape", metric.Name)
	}
	route := Route{Version: metric.Fingerprint, Window: window, Key: collector.ID}
	l := &Layers{shufflers: shufflers, Scheme: crowd.Scheme{Context: route.Subject(), MaxBytes: metric.MaxBytes, Shares: 1}}
	if metric.Crowd.Blinded() {
		l.Scheme.Shares = min(metric.Crowd.MinCrowd, crowd.MaxShares)
	}
	stage := func(key config.ShufflerKey) config.PublicKey {
		return config.PublicKey{ID: collector.ID, KEM: config.X25519, Key: key.Layer.Key}
	}
	inner, err := newShape(crowdInner, metric, window, collector, l.Scheme.PayloadSize())
	if err != nil {
		return nil, err
	}
	l.inner = inner
	l.ruleDigest = ruleDigest(l.inner)
	content := l.LabelledSize()
	if metric.Crowd.Blinded() {
		var noteErr error
		l.note, noteErr = newShape(crowdNote, metric, window, collector, 32)
		l.middle, err = newShape(crowdMiddle, metric, window, stage(shufflers.Second), l.inner.Size)
		if err != nil || noteErr != nil {
			return nil, errors.Join(err, noteErr)
		}
		content = l.BlindedSize()
	}
	l.outer, err = newShape(Crowd, metric, window, stage(shufflers.First), content)
	return l, err
}

// ruleDigest binds a report to the thresholding rule that its device agreed to. The fingerprint is too short for
// that: a collector could find two definitions that share one, and show the shuffler the weaker.
func ruleDigest(inner *Shape) []byte {
	c := inner.Metric.Crowd
	sum := sha256.Sum256(fmt.Appendf(nil, "hushgram crowd v1 stamp %x %x %x %d", inner.header, c.Epsilon, c.Delta, c.MinCrowd))
	return sum[:HeaderSize]
}

// restoreHeader puts back a record's inner header. It returns nil if the device agreed to another rule.
func (l *Layers) restoreHeader(labelled []byte) []byte {
	if !bytes.HasPrefix(labelled[crowd.IDSize:], l.ruleDigest) {
		return nil
	}
	copy(labelled[crowd.IDSize:], l.inner.header)
	return labelled
}

// Layers gives the layers within a shape that [Admit] found for a crowd.
func (s *Shape) Layers() *Layers { return s.layers }

// crowdShape is what the edge sees of a crowd's reports.
func crowdShape(metric *config.Version, window config.Window, collector config.PublicKey) (*Shape, error) {
	l, err := NewLayers(metric, window, collector, config.Shufflers{})
	if err != nil {
		return nil, err
	}
	l.outer.layers = l
	return l.outer, nil
}

// BlindedSize is the length of a record from the first stage to the second.
func (l *Layers) BlindedSize() int { return crowd.MaskedSize + l.middle.Size }

// LabelledSize is the length of a crowd id with the collector's layer.
func (l *Layers) LabelledSize() int { return crowd.IDSize + l.inner.Size }

// Seal makes the report of one value, which may be [crowd.Blank].
func (l *Layers) Seal(value string) ([]byte, error) {
	if l.shufflers.First.IsZero() || l.middle != nil && l.shufflers.Second.IsZero() {
		return nil, fmt.Errorf("metric %s is a crowd; give the public keys of its shufflers", l.outer.Metric.Name)
	}
	content, err := l.Scheme.Encode(value)
	if err == nil {
		content, err = l.inner.Seal(content)
	}
	if err != nil {
		return nil, err
	}
	copy(content, l.ruleDigest)
	if l.middle == nil {
		id := l.Scheme.PlainID(value)
		return l.outer.Seal(slices.Concat(id[:], content))
	}
	content, err = l.middle.Seal(content)
	if err != nil {
		return nil, err
	}
	return l.outer.Seal(slices.Concat(l.shufflers.Second.Masker.Mask(l.Scheme, value), content))
}

// Blind is the first stage's work on a report. It gives a blinded record, or nil for a bad report.
func (l *Layers) Blind(key *keystore.PrivateKey, blinder crowd.Blinder, sealed []byte) []byte {
	record, err := l.outer.Open(key, sealed)
	if err == nil {
		_, _, err = l.middle.Check(record[crowd.MaskedSize:])
	}
	if err != nil {
		return nil
	}
	blinded, err := blinder.Blind(record[:crowd.MaskedSize])
	if err != nil {
		return nil
	}
	copy(record, blinded)
	return record
}

// Unmask is the second stage's work on a blinded record. It gives a labelled one, or nil.
func (l *Layers) Unmask(key *keystore.PrivateKey, unmasker crowd.Unmasker, blinded []byte) []byte {
	id, err := unmasker.Unmask(blinded[:crowd.MaskedSize])
	inner, unopened := l.middle.Open(key, blinded[crowd.MaskedSize:])
	if err != nil || unopened != nil {
		return nil
	}
	return l.restoreHeader(slices.Concat(id[:], inner))
}

// OpenLabel is the only stage's work on the report of a public label. It gives a labelled record, or nil.
func (l *Layers) OpenLabel(key *keystore.PrivateKey, sealed []byte) []byte {
	labelled, err := l.outer.Open(key, sealed)
	if err != nil {
		return nil
	}
	return l.restoreHeader(labelled)
}

// MiddleEnc is what all copies of a blinded record share, however they were wrapped.
func (l *Layers) MiddleEnc(blinded []byte) []byte { return l.middle.enc(blinded[crowd.MaskedSize:]) }

// InnerEnc is the same for a labelled record.
func (l *Layers) InnerEnc(labelled []byte) []byte { return l.inner.enc(labelled[crowd.IDSize:]) }

// CrowdOf is the id of a labelled record's crowd.
func CrowdOf(labelled []byte) []byte { return labelled[:crowd.IDSize] }

// Check returns a labelled record's ID and shard. Its error is a [Reason].
func (l *Layers) Check(labelled []byte) (ID, int, error) {
	return l.inner.Check(labelled[min(len(labelled), crowd.IDSize):])
}

// Open gives the collector the payload of a labelled record that passed Check. Its error is a [Reason].
func (l *Layers) Open(key *keystore.PrivateKey, labelled []byte) ([]byte, error) {
	return l.inner.Open(key, labelled[crowd.IDSize:])
}

// SealNote seals the seed of the first stage's blinder to the collector, who needs it to check that
// each value came in its own crowd. The second stage carries the note, and cannot read it.
func (l *Layers) SealNote(blinderSeed, randomness [32]byte) ([]byte, error) {
	return l.note.seal(rand.NewChaCha8(randomness), blinderSeed[:])
}

// NoteRecord gives a note the form of a labelled record, so that it travels in a batch.
func NoteRecord(note []byte) []byte { return append(make([]byte, crowd.IDSize), note...) }

// OpenNote reads a record from [NoteRecord], and reports false for any other.
func (l *Layers) OpenNote(key *keystore.PrivateKey, record []byte) (crowd.Blinder, bool) {
	if l.note == nil || len(record) < crowd.IDSize {
		return crowd.Blinder{}, false
	}
	seed, err := l.note.Open(key, record[crowd.IDSize:])
	if err != nil {
		return crowd.Blinder{}, false
	}
	return crowd.NewBlinder([32]byte(seed)), true
}

// WithheldRecord tells the collector that the route's reports will not come. It has the form of a
// labelled record that ends after its header, which no device can get past the shufflers.
func (l *Layers) WithheldRecord() []byte {
	record := append(make([]byte, crowd.IDSize), l.inner.header...)
	record[crowd.IDSize+1] = byte(crowdWithheld)
	return record
}

// IsWithheld reports whether a record is the [Layers.WithheldRecord].
func (l *Layers) IsWithheld(record []byte) bool { return bytes.Equal(record, l.WithheldRecord()) }
