package keystore

import (
	"crypto/ed25519"

	"github.com/hushgram/hushgram/config"
)

const signerKind = "Hushgram manifest signer"

// Signer is the Ed25519 key that signs manifests. It prints as a placeholder.
type Signer struct {
	hidden[ed25519.PrivateKey]
}

// GenerateSigner draws a new signer.
func GenerateSigner() (*Signer, error) {
	_, secret, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	return &Signer{hide(secret)}, nil
}

// LoadSigner reads what [Signer.Save] wrote.
func LoadSigner(path string) (*Signer, error) {
	file, err := loadKeyFile(path, signerKind)
	if err != nil {
		return nil, err
	}
	if len(file.Secret) != ed25519.SeedSize {
		return nil, damagedKey(path, signerKind)
	}
	return &Signer{hide(ed25519.NewKeyFromSeed(file.Secret))}, nil
}

// Save stores the signer as [WriteSecret] does.
func (s *Signer) Save(path string) error {
	return keyFile{Kind: signerKind, Secret: s.reveal().Seed()}.save(path)
}

// Public is the key that apps and workers pin.
func (s *Signer) Public() config.SignerKey { return config.SignerKey(s.reveal()[ed25519.SeedSize:]) }

// Sign gives the bytes that devices and workers read with [config.OpenManifest].
func (s *Signer) Sign(m *config.Manifest) ([]byte, error) { return m.Sign(s.reveal()) }
