package keystore

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cloudflare/circl/kem"

	"github.com/hushgram/hushgram/config"
)

const (
	hpkeKeyKind  = "Hushgram report key"
	keyExtension = ".hpke"
)

// PrivateKey opens reports. It prints as a placeholder, and is safe for concurrent use.
type PrivateKey struct {
	hidden[kem.PrivateKey]
	public config.PublicKey
}

func newPrivateKey(id uint8, k config.KEM, secret kem.PrivateKey) *PrivateKey {
	// circl caches the public half on first use, without a lock. Filling the cache here keeps
	// concurrent workers from failing to open valid reports.
	return &PrivateKey{hide(secret), config.PublicKey{ID: id, KEM: k, Key: secret.Public()}}
}

// GenerateKey draws a new key. The zero KEM is X25519.
func GenerateKey(id uint8, k config.KEM) (*PrivateKey, error) {
	k = cmp.Or(k, config.X25519)
	scheme, err := k.Scheme()
	if err != nil {
		return nil, err
	}
	_, secret, err := scheme.GenerateKeyPair()
	if err != nil {
		return nil, err
	}
	return newPrivateKey(id, k, secret), nil
}

// Public is the half that the manifest lists.
func (k *PrivateKey) Public() config.PublicKey { return k.public }

// Secret is the half that opens reports. It does not redact itself: never print it.
func (k *PrivateKey) Secret() kem.PrivateKey { return k.reveal() }

// Save stores the key in dir under its id, as [WriteSecret] does.
func (k *PrivateKey) Save(dir string) error {
	secret, err := k.Secret().MarshalBinary()
	if err != nil {
		return err
	}
	return keyFile{Kind: hpkeKeyKind, ID: k.public.ID, KEM: k.public.KEM, Secret: secret}.save(keyPath(dir, k.public.ID))
}

func keyPath(dir string, id uint8) string {
	return filepath.Join(dir, fmt.Sprintf("key-%d%s", id, keyExtension))
}

// LoadKeys reads the keys saved in dir, in order of id. It ignores other files.
func LoadKeys(dir string) ([]*PrivateKey, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("reading keys: %w", err)
	}
	var keys []*PrivateKey
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, "key-") || filepath.Ext(name) != keyExtension {
			continue
		}
		key, err := loadKey(filepath.Join(dir, entry.Name()))
		if errors.Is(err, os.ErrNotExist) {
			continue // destroyed since the listing
		}
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b *PrivateKey) int { return cmp.Compare(a.public.ID, b.public.ID) })
	return keys, nil
}

func loadKey(path string) (*PrivateKey, error) {
	file, err := loadKeyFile(path, hpkeKeyKind)
	if err != nil {
		return nil, err
	}
	if want := keyPath(filepath.Dir(path), file.ID); path != want {
		return nil, fmt.Errorf("%s holds key %d; rename it to %s", path, file.ID, filepath.Base(want))
	}
	scheme, err := file.KEM.Scheme()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(file.Secret) != scheme.PrivateKeySize() {
		return nil, damagedKey(path, hpkeKeyKind)
	}
	secret, err := scheme.UnmarshalBinaryPrivateKey(file.Secret)
	if err != nil {
		return nil, damagedKey(path, hpkeKeyKind)
	}
	return newPrivateKey(file.ID, file.KEM, secret), nil
}

// DestroyKey removes a key's file durably. A key that is already gone is no error. Backups,
// snapshots and flash storage may keep a copy.
func DestroyKey(dir string, id uint8) error {
	if err := os.Remove(keyPath(dir, id)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return syncDir(dir)
}
