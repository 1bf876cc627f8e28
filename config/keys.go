package config

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/cloudflare/circl/hpke"
	"github.com/cloudflare/circl/kem"
)

// KEM is the HPKE identifier of a key encapsulation mechanism.
type KEM uint16

// The KEMs that reports can be sealed with.
const (
	X25519 KEM = 0x0020 // the default
	XWing  KEM = 0x647a // post-quantum; adds 1,088 bytes to a report
)

// ParseKEM reads "x25519" or "xwing". The empty name is the default.
func ParseKEM(name string) (KEM, error) {
	switch strings.ToLower(name) {
	case "", "x25519":
		return X25519, nil
	case "xwing", "x-wing":
		return XWing, nil
	}
	return 0, fmt.Errorf("unknown KEM %.70q; use x25519 or xwing", name)
}

func (k KEM) String() string {
	switch k {
	case X25519:
		return "x25519"
	case XWing:
		return "xwing"
	}
	return fmt.Sprintf("0x%04x", uint16(k))
}

// Scheme gives circl's implementation of the KEM.
func (k KEM) Scheme() (kem.Scheme, error) {
	if k != X25519 && k != XWing {
		return nil, fmt.Errorf("unknown KEM %v; use x25519 or xwing", k)
	}
	return hpke.KEM(k).Scheme(), nil
}

// Suite joins the KEM with HKDF-SHA256 and AES-128-GCM.
func (k KEM) Suite() (hpke.Suite, error) {
	if _, err := k.Scheme(); err != nil {
		return hpke.Suite{}, err
	}
	return hpke.NewSuite(hpke.KEM(k), hpke.KDF_HKDF_SHA256, hpke.AEAD_AES128GCM), nil
}

// PublicKey is a key that devices seal reports to.
type PublicKey struct {
	ID  uint8
	KEM KEM
	Key kem.PublicKey
}

type storedPublicKey struct {
	ID  uint8  `json:"id"`
	KEM KEM    `json:"kem"`
	Key []byte `json:"key"`
}

// Equal reports whether both are the same key under the same id.
func (k PublicKey) Equal(other PublicKey) bool {
	return k.ID == other.ID && k.KEM == other.KEM && k.Key != nil && k.Key.Equal(other.Key)
}

// MarshalJSON implements [json.Marshaler].
func (k PublicKey) MarshalJSON() ([]byte, error) {
	if k.Key == nil {
		return nil, fmt.Errorf("public key %d is empty", k.ID)
	}
	raw, err := k.Key.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return json.Marshal(storedPublicKey{k.ID, k.KEM, raw})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (k *PublicKey) UnmarshalJSON(data []byte) error {
	var s storedPublicKey
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	scheme, err := s.KEM.Scheme()
	if err != nil {
		return err
	}
	if len(s.Key) != scheme.PublicKeySize() {
		return fmt.Errorf("public key %d has %d bytes, and %v needs %d", s.ID, len(s.Key), s.KEM, scheme.PublicKeySize())
	}
	key, err := scheme.UnmarshalBinaryPublicKey(s.Key)
	if err != nil {
		return fmt.Errorf("public key %d: %w", s.ID, err)
	}
	*k = PublicKey{s.ID, s.KEM, key}
	return nil
}
