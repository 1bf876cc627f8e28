package config

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"

	"github.com/klauspost/compress/flate"

	"github.com/hushgram/hushgram/internal/formats"
)

// A signed manifest is one format byte, an Ed25519 signature, and the manifest's JSON compressed
// with DEFLATE. The signature covers manifestLabel and the compressed bytes.
const (
	manifestFormat = 1
	manifestLabel  = "hushgram manifest v1\x00"
	manifestHeader = formats.ManifestHeader
)

// Limits of a manifest.
const (
	MaxManifestBytes = 64 << 20 // signed, and also inflated
	MaxVersions      = 10_000
)

// ErrSignature means that a manifest was damaged, or signed by someone else.
var ErrSignature = errors.New("the manifest is damaged or has another signer; check the signer's public key")

var errManifestSize = fmt.Errorf("the manifest is larger than %d MiB; retire old versions or shorten dictionaries", MaxManifestBytes>>20)

// Sign gives the bytes that devices and workers read with [OpenManifest].
func (m *Manifest) Sign(signer ed25519.PrivateKey) ([]byte, error) {
	if err := m.check(); err != nil {
		return nil, fmt.Errorf("signing the manifest: %w", err)
	}
	plain, err := m.MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("signing the manifest: %w", err)
	}
	return signJSON(signer, plain)
}

func signJSON(signer ed25519.PrivateKey, plain []byte) ([]byte, error) {
	if len(plain) > MaxManifestBytes {
		return nil, errManifestSize
	}
	message := bytes.NewBufferString(manifestLabel)
	deflater, err := flate.NewWriter(message, flate.DefaultCompression)
	if err != nil {
		return nil, err
	}
	_, err = deflater.Write(plain)
	if err = errors.Join(err, deflater.Close()); err != nil {
		return nil, err
	}
	signature := ed25519.Sign(signer, message.Bytes())
	return slices.Concat([]byte{manifestFormat}, signature, message.Bytes()[len(manifestLabel):]), nil
}

// OpenManifest verifies a manifest and only then reads it. It does not look at Expires: workers go
// on with an expired manifest, and devices must check. It refuses a manifest that lists a definition
// which is too new for this program, since a worker would reject that version's reports.
func OpenManifest(signed []byte, signer SignerKey) (*Manifest, error) {
	return openManifest(signed, signer, false)
}

// OpenManifestOnDevice is like [OpenManifest], but leaves out definitions that are too new, so that
// a device keeps reporting everything else.
func OpenManifestOnDevice(signed []byte, signer SignerKey) (*Manifest, error) {
	return openManifest(signed, signer, true)
}

func openManifest(signed []byte, signer SignerKey, skipTooNew bool) (*Manifest, error) {
	switch {
	case signer == SignerKey{}:
		// The zero key has low order, so anyone could sign for it.
		return nil, errors.New("no signer's public key is set; give the one that belongs to the collector")
	case len(signed) > MaxManifestBytes:
		return nil, errManifestSize
	case len(signed) > 0 && signed[0] > manifestFormat:
		return nil, formats.Newer("manifest", int(signed[0]))
	case len(signed) < manifestHeader || signed[0] != manifestFormat:
		return nil, ErrSignature
	}
	read := func() (*Manifest, error) { return verifyAndRead(signed, signer, skipTooNew) }
	shared, err := sharedManifests.Get(read, signer[:], fmt.Appendf(nil, "%5t", skipTooNew), signed)
	if err != nil {
		return nil, err
	}
	// Each caller gets a manifest of its own, which keeps the shared one in use.
	own := *shared
	own.Versions, own.Keys = slices.Clone(own.Versions), slices.Clone(own.Keys)
	own.Reviews, own.PassKeys = maps.Clone(own.Reviews), maps.Clone(own.PassKeys)
	runtime.AddCleanup(&own, func(*Manifest) {}, shared)
	return &own, nil
}

func verifyAndRead(signed []byte, signer SignerKey, skipTooNew bool) (*Manifest, error) {
	body := signed[manifestHeader:]
	if !ed25519.Verify(signer[:], append([]byte(manifestLabel), body...), signed[1:manifestHeader]) {
		return nil, ErrSignature
	}
	plain, err := formats.InflateManifest(signed, MaxManifestBytes+1)
	if len(plain) > MaxManifestBytes {
		return nil, errManifestSize
	}
	m := new(Manifest)
	if err == nil {
		err = m.read(plain, skipTooNew)
	}
	if err == nil {
		err = m.check()
	}
	if err != nil {
		return nil, fmt.Errorf("reading the manifest: %w", err)
	}
	return m, nil
}

// checkEntryCounts counts a manifest's entries without reading them, which would compile each.
func checkEntryCounts(plain []byte) error {
	var entries struct {
		Versions, Keys []struct{}
		Newer          []struct{} `json:"newer_versions"`
	}
	if err := json.Unmarshal(plain, &entries); err != nil {
		return err
	}
	if len(entries.Keys) > math.MaxUint8+1 {
		return fmt.Errorf("it lists %d keys, which is more than there are ids", len(entries.Keys))
	}
	return checkVersionCount(len(entries.Versions) + len(entries.Newer))
}

func checkVersionCount(count int) error {
	if count > MaxVersions {
		return fmt.Errorf("it lists %d versions; retire some to keep to %d", count, MaxVersions)
	}
	return nil
}
