package config

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/cloudflare/circl/hpke"

	"github.com/hushgram/hushgram/internal/crowd"
)

const shufflerKeyPrefix = "shuffler:"

var layerScheme = hpke.KEM(X25519).Scheme()

// ShufflerKey is what a device seals one stage's part of a report to. It is no secret.
type ShufflerKey struct {
	Layer  PublicKey
	Masker crowd.Masker
}

// ParseShufflerKey reads what [ShufflerKey.String] wrote.
func ParseShufflerKey(text string) (ShufflerKey, error) {
	// The text is not quoted, in case it is the private key.
	malformed := errors.New(`a shuffler's public key is malformed; give "shuffler:" and its 128 hexadecimal digits`)
	digits, labelled := strings.CutPrefix(strings.TrimSpace(text), shufflerKeyPrefix)
	raw, err := hex.DecodeString(digits)
	size := layerScheme.PublicKeySize()
	if !labelled || err != nil || len(raw) != size+crowd.KeySize {
		return ShufflerKey{}, malformed
	}
	layer, layerErr := layerScheme.UnmarshalBinaryPublicKey(raw[:size])
	masker, maskerErr := crowd.ParseMasker(raw[size:])
	if layerErr != nil || maskerErr != nil {
		return ShufflerKey{}, malformed
	}
	return ShufflerKey{Layer: PublicKey{KEM: X25519, Key: layer}, Masker: masker}, nil
}

// IsZero reports whether the key is unset.
func (k ShufflerKey) IsZero() bool { return k.Layer.Key == nil }

// String gives "shuffler:" and the key in hexadecimal.
func (k ShufflerKey) String() string {
	if k.IsZero() {
		return shufflerKeyPrefix
	}
	layer, _ := k.Layer.Key.MarshalBinary() // An X25519 key always encodes.
	return shufflerKeyPrefix + hex.EncodeToString(slices.Concat(layer, k.Masker.Bytes()))
}

// Shufflers are the public keys of a crowd's stages. A public label needs only the first.
type Shufflers struct{ First, Second ShufflerKey }
