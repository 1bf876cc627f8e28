package crowd

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cloudflare/circl/group"
	"github.com/cloudflare/circl/math/polynomial"
	"github.com/cloudflare/circl/secretsharing"
)

// MaxShares is the most shares that a value needs to open, since the time to open it grows with their square.
const MaxShares = 20

const (
	elementSize = 32 // of a point or a scalar
	lengthSize  = 2
	tagSize     = 16
	shareSize   = 2 * elementSize
)

var ristretto = group.Ristretto255

// Scheme is how the values of one release are encoded.
type Scheme struct {
	// Context names the release, so that the ids and shares of different releases cannot be linked.
	Context  string
	MaxBytes int
	// Shares is how many reports of a value open it, from 1 to [MaxShares].
	Shares int
}

func (s Scheme) domain(use string) []byte {
	return []byte("hushgram crowd v1 " + use + " " + s.Context)
}

// PayloadSize is the length of what [Scheme.Encode] gives.
func (s Scheme) PayloadSize() int { return s.lockedSize() + shareSize }

func (s Scheme) lockedSize() int { return lengthSize + s.MaxBytes + tagSize }

// Encode gives a value encrypted under a key that derives from it, and one Shamir share of that key.
// Every device with the value derives the same polynomial, and picks its own point on it.
func (s Scheme) Encode(value string) ([]byte, error) {
	if len(value) > s.MaxBytes {
		return nil, fmt.Errorf("a value has %d bytes; cut it to %d", len(value), s.MaxBytes)
	}
	if value == Blank {
		return make([]byte, s.PayloadSize()), nil
	}
	x := ristretto.RandomNonZeroScalar(rand.Reader)
	return slices.Concat(s.lock(value), encode(x), encode(s.polynomial(value).Evaluate(x))), nil
}

func (s Scheme) polynomial(value string) polynomial.Polynomial {
	// secretsharing.New would draw these afresh: its ristretto255 ignores the reader it is given.
	coefficients := make([]group.Scalar, s.Shares)
	for degree := range coefficients {
		coefficients[degree] = s.coefficient(value, degree)
	}
	return polynomial.New(coefficients)
}

// countGenuine counts the shares that lie on a value's polynomial.
func (s Scheme) countGenuine(value string, shares []secretsharing.Share) (count int64) {
	own := s.polynomial(value)
	for _, share := range shares {
		if own.Evaluate(share.ID).IsEqual(share.Value) {
			count++
		}
	}
	return count
}

func (s Scheme) coefficient(value string, degree int) group.Scalar {
	return ristretto.HashToScalar(append([]byte{byte(degree)}, value...), s.domain("share"))
}

// Each key encrypts one text only, so the nonce can be fixed.
var fixedNonce = make([]byte, 12)

func (s Scheme) lock(value string) []byte {
	padded := make([]byte, lengthSize+s.MaxBytes)
	binary.BigEndian.PutUint16(padded, uint16(len(value)))
	copy(padded[lengthSize:], value)
	return cipherFor(s.coefficient(value, 0)).Seal(nil, fixedNonce, padded, nil)
}

// unlock opens a value with exactly s.Shares shares, which must have distinct points.
func (s Scheme) unlock(locked []byte, shares []secretsharing.Share) (string, bool) {
	secret, err := secretsharing.Recover(uint(s.Shares-1), shares)
	if err != nil {
		return "", false
	}
	padded, err := cipherFor(secret).Open(nil, fixedNonce, locked, nil)
	if err != nil {
		return "", false
	}
	value := string(padded[lengthSize:][:min(int(binary.BigEndian.Uint16(padded)), s.MaxBytes)])
	// Otherwise one value could be listed many times, under keys of a sender's choice.
	return value, value != Blank && bytes.Equal(s.lock(value), locked)
}

func parseShare(data []byte) (secretsharing.Share, bool) {
	share := secretsharing.Share{ID: ristretto.NewScalar(), Value: ristretto.NewScalar()}
	ok := share.ID.UnmarshalBinary(data[:elementSize]) == nil && share.Value.UnmarshalBinary(data[elementSize:]) == nil
	return share, ok && !share.ID.IsZero()
}

func cipherFor(secret group.Scalar) cipher.AEAD {
	key := sha256.Sum256(encode(secret))
	// Neither call can fail with a key of this length.
	block, _ := aes.NewCipher(key[:])
	aead, _ := cipher.NewGCM(block)
	return aead
}

// encode marshals a point or a scalar, which in ristretto255 cannot fail.
func encode(element interface{ MarshalBinary() ([]byte, error) }) []byte {
	data, _ := element.MarshalBinary()
	return data
}
