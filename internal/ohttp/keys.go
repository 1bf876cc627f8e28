package ohttp

import (
	"errors"
	"slices"

	"github.com/cloudflare/circl/hpke"
	"github.com/cloudflare/circl/kem"
	"golang.org/x/crypto/cryptobyte"

	"github.com/hushgram/hushgram/config"
)

const kdf = hpke.KDF_HKDF_SHA256

var aeads = []hpke.AEAD{hpke.AEAD_AES128GCM, hpke.AEAD_ChaCha20Poly1305}

var errKeys = errors.New("the gateway's key configuration is damaged, or is not " + KeysMediaType + "; download it from the gateway again")

// Key is a gateway's public key, with the suite that a client uses for it.
type Key struct {
	id     uint8
	kem    hpke.KEM
	aead   hpke.AEAD
	public kem.PublicKey
}

// MarshalKeys writes keys as application/ohttp-keys. Clients prefer the first.
func MarshalKeys(keys []config.PublicKey) ([]byte, error) {
	var list cryptobyte.Builder
	for _, key := range keys {
		public, err := key.Key.MarshalBinary()
		if err != nil {
			return nil, err
		}
		list.AddUint16LengthPrefixed(func(entry *cryptobyte.Builder) {
			entry.AddUint8(key.ID)
			entry.AddUint16(uint16(key.KEM))
			entry.AddBytes(public)
			entry.AddUint16LengthPrefixed(func(suites *cryptobyte.Builder) {
				for _, aead := range aeads {
					suites.AddUint16(uint16(kdf))
					suites.AddUint16(uint16(aead))
				}
			})
		})
	}
	return list.Bytes()
}

// ParseKeys returns the first usable key of an application/ohttp-keys list. Any encoding
// error invalidates the whole list, since clients that recover differently can be told apart.
func ParseKeys(data []byte) (Key, error) {
	var usable []Key
	for list := cryptobyte.String(data); !list.Empty(); {
		var entry cryptobyte.String
		if !list.ReadUint16LengthPrefixed(&entry) {
			return Key{}, errKeys
		}
		keys, ok := parseKey(entry)
		if !ok {
			return Key{}, errKeys
		}
		usable = append(usable, keys...)
	}
	if len(usable) == 0 {
		return Key{}, errors.New("the gateway's key configuration offers no suite that this release knows; download it from the gateway again")
	}
	return usable[0], nil
}

// parseKey gives a Key for each suite of the entry that is known here.
func parseKey(entry cryptobyte.String) (keys []Key, ok bool) {
	var key Key
	if !entry.ReadUint8(&key.id) || !entry.ReadUint16((*uint16)(&key.kem)) {
		return nil, false
	}
	scheme, unknown := config.KEM(key.kem).Scheme()
	if unknown != nil {
		return nil, true
	}
	var public []byte
	var suites cryptobyte.String
	if !entry.ReadBytes(&public, scheme.PublicKeySize()) || !entry.ReadUint16LengthPrefixed(&suites) || !entry.Empty() || suites.Empty() {
		return nil, false
	}
	parsed, err := scheme.UnmarshalBinaryPublicKey(public)
	if err != nil {
		return nil, false
	}
	key.public = parsed
	for !suites.Empty() {
		var offered hpke.KDF
		if !suites.ReadUint16((*uint16)(&offered)) || !suites.ReadUint16((*uint16)(&key.aead)) {
			return nil, false
		}
		if offered == kdf && slices.Contains(aeads, key.aead) {
			keys = append(keys, key)
		}
	}
	return keys, true
}
