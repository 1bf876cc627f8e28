package crowd

import (
	"crypto/rand"
	"errors"
	"slices"

	"github.com/cloudflare/circl/group"
)

// Sizes in bytes.
const (
	IDSize     = elementSize
	MaskedSize = 2 * elementSize
	KeySize    = elementSize
)

// ID is equal for the reports of one crowd.
type ID [IDSize]byte

var errNoPoint = errors.New("not a point of ristretto255, or the identity")

func parsePoint(data []byte) (group.Element, error) {
	point := ristretto.NewElement()
	if point.UnmarshalBinary(data) != nil || point.IsIdentity() {
		return nil, errNoPoint
	}
	return point, nil
}

func parsePair(masked []byte) (left, right group.Element, err error) {
	if len(masked) != MaskedSize {
		return nil, nil, errNoPoint
	}
	left, err = parsePoint(masked[:elementSize])
	if err == nil {
		right, err = parsePoint(masked[elementSize:])
	}
	return left, right, err
}

// point hashes a value to the group. Each blank is a crowd of its own.
func (s Scheme) point(value string) group.Element {
	if value == Blank {
		return ristretto.RandomElement(rand.Reader)
	}
	return ristretto.HashToElement([]byte(value), s.domain("id"))
}

// PlainID is a value's crowd id in the clear. Whoever sees it can test guesses of the value.
func (s Scheme) PlainID(value string) ID { return ID(encode(s.point(value))) }

// Masker is the second shuffler's public El Gamal key.
type Masker struct{ key group.Element }

// ParseMasker reads what [Masker.Bytes] gave.
func ParseMasker(data []byte) (Masker, error) {
	key, err := parsePoint(data)
	return Masker{key}, err
}

// Bytes gives the key in [KeySize] bytes.
func (m Masker) Bytes() []byte { return encode(m.key) }

// Mask encrypts a value's crowd id µ as (g^r, h^r·µ).
func (m Masker) Mask(scheme Scheme, value string) []byte {
	r := ristretto.RandomNonZeroScalar(rand.Reader)
	hidden := ristretto.NewElement().Mul(m.key, r)
	return slices.Concat(encode(ristretto.NewElement().MulGen(r)), encode(hidden.Add(hidden, scheme.point(value))))
}

// Blinder is the first shuffler's secret exponent α, for one release.
type Blinder struct{ alpha group.Scalar }

// NewBlinder derives α from a secret seed.
func NewBlinder(seed [32]byte) Blinder {
	return Blinder{ristretto.HashToScalar(seed[:], []byte("hushgram crowd v1 blind"))}
}

// Blind raises both halves of a masked id to α, which makes it a mask of µ^α.
func (b Blinder) Blind(masked []byte) ([]byte, error) {
	left, right, err := parsePair(masked)
	if err != nil {
		return nil, err
	}
	return slices.Concat(encode(left.Mul(left, b.alpha)), encode(right.Mul(right, b.alpha))), nil
}

// ID is what the second shuffler reads from the blinded masks of a value.
func (b Blinder) ID(scheme Scheme, value string) ID {
	point := scheme.point(value)
	return ID(encode(point.Mul(point, b.alpha)))
}

// Unmasker is the second shuffler's secret El Gamal key.
type Unmasker struct{ key group.Scalar }

// NewUnmasker derives the key from a secret seed.
func NewUnmasker(seed [32]byte) Unmasker {
	return Unmasker{ristretto.HashToScalar(seed[:], []byte("hushgram crowd v1 mask"))}
}

// Masker is the public half.
func (u Unmasker) Masker() Masker { return Masker{ristretto.NewElement().MulGen(u.key)} }

// Unmask decrypts a blinded id. Without α, it says only which reports belong together.
func (u Unmasker) Unmask(masked []byte) (ID, error) {
	left, right, err := parsePair(masked)
	if err != nil {
		return ID{}, err
	}
	// The identity is its own blinding, so a sender could use it to mark a crowd.
	if right.Add(right, left.Neg(left.Mul(left, u.key))).IsIdentity() {
		return ID{}, errNoPoint
	}
	return ID(encode(right)), nil
}
