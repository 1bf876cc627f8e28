package pass

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// KeyBits is the size of every key.
const KeyBits = 2048

// keyHeader is the DER of a SubjectPublicKeyInfo up to its RSAPublicKey: RSASSA-PSS with SHA-384, MGF1
// with SHA-384 and a salt of 48 bytes. crypto/x509 does not write this form, which RFC 9578 requires.
const keyHeader = "\x30\x82\x01\x52\x30\x3d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0a\x30\x30" +
	"\xa0\x0d\x30\x0b\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x02" +
	"\xa1\x1a\x30\x18\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x08\x30\x0b\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x02" +
	"\xa2\x03\x02\x01\x30\x03\x82\x01\x0f\x00"

// Key is the issuer's public key for one day.
type Key struct {
	public  *rsa.PublicKey
	encoded []byte
	id      [sha256.Size]byte
}

var errKey = errors.New("the issuer's key is not a 2,048-bit RSA key in the encoding of RFC 9578")

func newKey(public *rsa.PublicKey) (*Key, error) {
	if public.N.BitLen() != KeyBits || public.E != 65537 {
		return nil, errKey
	}
	encoded := slices.Concat([]byte(keyHeader), x509.MarshalPKCS1PublicKey(public))
	return &Key{public: public, encoded: encoded, id: sha256.Sum256(encoded)}, nil
}

// ParseKey reads what [Key.Bytes] wrote.
func ParseKey(encoded []byte) (*Key, error) {
	public, err := x509.ParsePKCS1PublicKey(bytes.TrimPrefix(encoded, []byte(keyHeader)))
	if err != nil {
		return nil, errKey
	}
	key, err := newKey(public)
	if err != nil || !bytes.Equal(key.encoded, encoded) {
		return nil, errKey
	}
	return key, nil
}

// Bytes is the key's encoding. The caller must not change it.
func (k *Key) Bytes() []byte { return k.encoded }

// PrivateKey signs one day's passes.
type PrivateKey struct {
	*Key
	private *rsa.PrivateKey
}

// GenerateKey returns a new private key in PKCS #1 form.
func GenerateKey() ([]byte, error) {
	private, err := rsa.GenerateKey(rand.Reader, KeyBits)
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS1PrivateKey(private), nil
}

// ParsePrivateKey reads what [GenerateKey] returned.
func ParsePrivateKey(stored []byte) (*PrivateKey, error) {
	private, err := x509.ParsePKCS1PrivateKey(stored)
	if err != nil {
		return nil, fmt.Errorf("the issuer's private key is damaged: %w", err)
	}
	key, err := newKey(&private.PublicKey)
	return &PrivateKey{Key: key, private: private}, err
}
