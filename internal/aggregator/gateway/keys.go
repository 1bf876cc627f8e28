package gateway

import (
	"errors"
	"io/fs"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
)

// LoadKeys reads the gateway's keys from their folder, and makes the first if there is none.
// They are separate from the keys that open reports, because apps bundle them and so they last for years.
func LoadKeys(dir string) ([]*keystore.PrivateKey, error) {
	keys, err := keystore.LoadKeys(dir)
	if len(keys) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return keys, err
	}
	key, err := keystore.GenerateKey(1, config.X25519)
	if err != nil {
		return nil, err
	}
	// If another process was quicker, its key is the one.
	if err := key.Save(dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return keystore.LoadKeys(dir)
}
