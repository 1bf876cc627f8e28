// Package keystore makes, stores and loads private keys and other secrets. None of them can be printed.
package keystore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/formats"
	"github.com/hushgram/hushgram/internal/textfile"
)

const (
	keyFileFormat = 1
	redacted      = "[redacted]"
)

// WriteSecret creates a file of mode 0600, and its folder if need be. The file appears whole or
// not at all, and is on disk on return. If it exists the error is [fs.ErrExist].
func WriteSecret(path string, data []byte) error {
	return CreateSecret(path, func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	})
}

// CreateSecret is [WriteSecret] for content that a function writes.
func CreateSecret(path string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".secret-*")
	if err != nil {
		return err
	}
	err = errors.Join(write(f), f.Sync(), f.Close())
	if err == nil {
		// Unlike a rename, a link never replaces a file.
		err = os.Link(f.Name(), path)
	}
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s: %w, and a secret is never overwritten; move it away first", path, fs.ErrExist)
	}
	return errors.Join(err, os.Remove(f.Name()), syncDir(dir))
}

// ReadSecret is [textfile.ReadKeyText], but refuses a file that is empty, that is
// open to all users or that its group can write. A group may read, as with Kubernetes mounts.
func ReadSecret(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if mode := info.Mode().Perm(); mode&0o027 != 0 && runtime.GOOS != "windows" {
		return "", fmt.Errorf("%s is open to other users (mode %04o); run chmod 600 on it", path, mode)
	}
	secret, err := textfile.ReadKeyText(path)
	if err != nil {
		return "", err
	}
	if secret == "" {
		return "", fmt.Errorf("%s is empty; put the secret in it", path)
	}
	return secret, nil
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // folders cannot be synced there
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// keyFile is how a private key of any kind is stored.
type keyFile struct {
	Format int        `json:"format"`
	Kind   string     `json:"kind"`
	ID     uint8      `json:"id,omitempty"`
	KEM    config.KEM `json:"kem,omitempty"`
	Secret []byte     `json:"secret"`
}

func (k keyFile) save(path string) error {
	k.Format = keyFileFormat
	data, err := json.Marshal(k)
	if err != nil {
		return err
	}
	return WriteSecret(path, append(data, '\n'))
}

func loadKeyFile(path, kind string) (k keyFile, err error) {
	text, err := ReadSecret(path)
	if err != nil {
		return k, err
	}
	// The decoder's own message could quote the secret.
	err = json.Unmarshal([]byte(text), &k)
	switch {
	case k.Format > keyFileFormat:
		return k, fmt.Errorf("%s: %w", path, formats.Newer("key file", k.Format))
	case err != nil || k.Format != keyFileFormat || k.Kind != kind:
		return k, damagedKey(path, kind)
	}
	return k, nil
}

func damagedKey(path, kind string) error {
	return fmt.Errorf("%s is not a %s, or is damaged; check the path or restore the file", path, kind)
}

// hidden keeps a secret from being printed. It holds a function because fmt prints an
// unexported field by reflection, without asking its methods, and shows a function as an address.
type hidden[T any] struct{ reveal func() T }

func hide[T any](secret T) hidden[T] { return hidden[T]{func() T { return secret }} }

// Format prints a placeholder under every verb.
func (hidden[T]) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText gives a placeholder, also to JSON and YAML.
func (hidden[T]) MarshalText() ([]byte, error) { return []byte(redacted), nil }
