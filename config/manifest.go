package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Manifest lists what devices may report and the keys to seal it to. It is the same for every
// device. Treat one as immutable: each transition returns a new one.
type Manifest struct {
	Serial   uint64          `json:"serial"`
	Issued   time.Time       `json:"issued"`
	Expires  time.Time       `json:"expires"`
	Versions []ListedVersion `json:"versions"` // oldest first
	Keys     []ListedKey     `json:"keys"`
	// Reviews has the purpose, owner and expiry of each metric that declares any.
	Reviews map[string]Review `json:"reviews,omitempty"`
	// PassKeys has the issuer's public key for each day, counted from 1970. If it has any, reports need passes.
	PassKeys map[uint32][]byte `json:"pass_keys,omitempty"`
	// Changeovers delay the edits and key rotations of crowd metrics. They are oldest first.
	Changeovers []Changeover `json:"changeovers,omitempty"`
}

// ListedVersion is a version whose reports are accepted for windows that start no later than
// Until. Devices use it only while it is Offered.
type ListedVersion struct {
	*Version
	Offered bool
	Until   time.Time
}

// ListedKey is a key whose reports are accepted for windows that start no later than Until.
// Devices use it only while it is Offered. A staged key has never been offered, and its Until is zero.
type ListedKey struct {
	PublicKey
	Offered bool
	Until   time.Time
}

// listing is the stored form of both kinds of entry, whose embedded JSON methods would drop
// Offered and Until.
type listing[T any] struct {
	Entry   *T        `json:"entry"`
	Offered bool      `json:"offered"`
	Until   time.Time `json:"until,omitzero"`
}

var errEmptyEntry = errors.New("an entry is empty")

func (l *listing[T]) read(data []byte) error {
	if err := json.Unmarshal(data, l); err != nil {
		return err
	}
	if l.Entry == nil {
		return errEmptyEntry
	}
	return nil
}

// MarshalJSON implements [json.Marshaler].
func (l ListedVersion) MarshalJSON() ([]byte, error) {
	return json.Marshal(listing[Version]{l.Version, l.Offered, l.Until})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (l *ListedVersion) UnmarshalJSON(data []byte) error {
	var s listing[json.RawMessage]
	if err := s.read(data); err != nil {
		return err
	}
	version, err := readShared(*s.Entry)
	*l = ListedVersion{version, s.Offered, s.Until}
	return err
}

// MarshalJSON implements [json.Marshaler].
func (l ListedKey) MarshalJSON() ([]byte, error) {
	return json.Marshal(listing[PublicKey]{&l.PublicKey, l.Offered, l.Until})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (l *ListedKey) UnmarshalJSON(data []byte) error {
	var s listing[PublicKey]
	if err := s.read(data); err != nil {
		return err
	}
	*l = ListedKey{*s.Entry, s.Offered, s.Until}
	return nil
}

// Version finds a version, offered or not.
func (m *Manifest) Version(f Fingerprint) (ListedVersion, bool) {
	if i := m.versionIndex(f); i >= 0 {
		return m.Versions[i], true
	}
	return ListedVersion{}, false
}

// Key finds a key, offered or not.
func (m *Manifest) Key(id uint8) (ListedKey, bool) {
	if i := m.keyIndex(id); i >= 0 {
		return m.Keys[i], true
	}
	return ListedKey{}, false
}

func (m *Manifest) versionIndex(f Fingerprint) int {
	return slices.IndexFunc(m.Versions, func(v ListedVersion) bool { return v.Fingerprint == f })
}

func (m *Manifest) keyIndex(id uint8) int {
	return slices.IndexFunc(m.Keys, func(k ListedKey) bool { return k.ID == id })
}

// Offered gives the versions of a metric that devices may use, newest first.
func (m *Manifest) Offered(metric string) []ListedVersion {
	var offered []ListedVersion
	for _, v := range slices.Backward(m.Versions) {
		if v.Offered && v.Name == metric {
			offered = append(offered, v)
		}
	}
	return offered
}

// Metrics gives the sorted names of all listed metrics, offered or not.
func (m *Manifest) Metrics() []string {
	names := make([]string, len(m.Versions))
	for i, v := range m.Versions {
		names[i] = v.Name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SealingKey gives the key that a device seals a window's report to.
func (m *Manifest) SealingKey(windowStart time.Time) (PublicKey, bool) {
	for _, k := range slices.Backward(m.Keys) {
		if k.Offered && !windowStart.After(k.Until) {
			return k.PublicKey, true
		}
	}
	return PublicKey{}, false
}

func (m *Manifest) check() error {
	if err := checkVersionCount(len(m.Versions)); err != nil {
		return err
	}
	seen := make(map[Fingerprint]bool, len(m.Versions))
	for _, v := range m.Versions {
		if v.Version == nil {
			return errors.New("it lists an empty version")
		}
		if seen[v.Fingerprint] {
			return fmt.Errorf("it lists version %v twice", v.Fingerprint)
		}
		seen[v.Fingerprint] = true
	}
	for i, k := range m.Keys {
		if m.keyIndex(k.ID) != i {
			return fmt.Errorf("it lists key %d twice", k.ID)
		}
	}
	return nil
}
