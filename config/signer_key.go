package config

import (
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"strings"
)

const signerKeyPrefix = "ed25519:"

// SignerKey verifies manifests. It is no secret.
type SignerKey [ed25519.PublicKeySize]byte

// ParseSignerKey reads what [SignerKey.String] wrote.
func ParseSignerKey(text string) (SignerKey, error) {
	digits, labelled := strings.CutPrefix(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")), signerKeyPrefix)
	raw, err := hex.DecodeString(digits)
	if !labelled || err != nil || len(raw) != len(SignerKey{}) {
		// The text is not quoted, in case it is the private key.
		return SignerKey{}, errors.New(`the signer's public key is malformed; give "ed25519:" and its 64 hexadecimal digits`)
	}
	return SignerKey(raw), nil
}

// String gives "ed25519:" and the key in hexadecimal.
func (k SignerKey) String() string { return signerKeyPrefix + hex.EncodeToString(k[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (k SignerKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (k *SignerKey) UnmarshalText(text []byte) (err error) {
	*k, err = ParseSignerKey(string(text))
	return err
}
