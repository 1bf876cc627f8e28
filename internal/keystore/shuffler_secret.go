package keystore

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"

	"github.com/cloudflare/circl/hpke"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/crowd"
)

const shufflerKind = "Hushgram shuffler key"

// ShufflerSecret is the key of one stage of a crowd. All of that stage's randomness derives from
// it. It prints as a placeholder.
type ShufflerSecret struct {
	hidden[[32]byte]
}

// GenerateShuffler draws a new key.
func GenerateShuffler() *ShufflerSecret {
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // documented never to fail
	return &ShufflerSecret{hide(seed)}
}

// LoadShuffler reads what [ShufflerSecret.Save] wrote.
func LoadShuffler(path string) (*ShufflerSecret, error) {
	file, err := loadKeyFile(path, shufflerKind)
	if err != nil {
		return nil, err
	}
	if len(file.Secret) != 32 {
		return nil, damagedKey(path, shufflerKind)
	}
	return &ShufflerSecret{hide([32]byte(file.Secret))}, nil
}

// Save stores the key as [WriteSecret] does.
func (s *ShufflerSecret) Save(path string) error {
	seed := s.reveal()
	return keyFile{Kind: shufflerKind, Secret: seed[:]}.save(path)
}

// Derive gives a secret seed for one purpose.
func (s *ShufflerSecret) Derive(purpose string) [32]byte {
	seed := s.reveal()
	// It fails only for a longer output.
	derived, _ := hkdf.Expand(sha256.New, seed[:], "hushgram shuffler v1 "+purpose, 32)
	return [32]byte(derived)
}

// Layer is the key that opens this stage's layer of encryption on a report.
func (s *ShufflerSecret) Layer() *PrivateKey {
	seed := s.Derive("layer")
	_, secret := hpke.KEM(config.X25519).Scheme().DeriveKeyPair(seed[:])
	return newPrivateKey(0, config.X25519, secret)
}

// Unmasker decrypts blinded crowd ids. Only the second stage uses it.
func (s *ShufflerSecret) Unmasker() crowd.Unmasker { return crowd.NewUnmasker(s.Derive("mask")) }

// Public is the key that apps pin.
func (s *ShufflerSecret) Public() config.ShufflerKey {
	return config.ShufflerKey{Layer: s.Layer().Public(), Masker: s.Unmasker().Masker()}
}
