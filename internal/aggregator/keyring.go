package aggregator

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"sync/atomic"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
)

// keyring is the private keys in a folder. It is safe for concurrent use.
type keyring struct {
	dir    string
	loaded atomic.Pointer[[]*keystore.PrivateKey]
}

func (k *keyring) reload() error {
	keys, err := keystore.LoadKeys(k.dir)
	if err == nil {
		k.loaded.Store(&keys)
	}
	return err
}

func (k *keyring) all() []*keystore.PrivateKey { return *k.loaded.Load() }

// find returns the private half of a listed key, looking in the folder again if need be.
func (k *keyring) find(listed config.PublicKey) (*keystore.PrivateKey, error) {
	for reloaded := false; ; reloaded = true {
		for _, key := range k.all() {
			if key.Public().Equal(listed) {
				return key, nil
			}
		}
		if reloaded {
			return nil, fmt.Errorf("the manifest lists key %d, and %s lacks it; copy that key's file there", listed.ID, k.dir)
		}
		if err := k.reload(); err != nil {
			return nil, err
		}
	}
}

// digest identifies a key permanently, whereas its id may be reused.
func digest(key config.PublicKey) string {
	// Only an empty key fails to encode, and neither a manifest nor a key file can have one.
	encoded, _ := json.Marshal(key)
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}
