package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/hushgram/hushgram/privacy"
)

const (
	definitionFormat = 2 // the newest that this program reads
	fingerprintLabel = "hushgram definition v1\x00"
	memoLabel        = "hushgram memo v1\x00"

	// MaxDefinitionBytes bounds the JSON of one version.
	MaxDefinitionBytes = 32 << 20
)

// Fingerprint names a version: the first 12 bytes of SHA-256 over "hushgram definition v1", a zero
// byte, and the definition's JSON as it stands in the manifest.
type Fingerprint [12]byte

func fingerprint(label string, data []byte) Fingerprint {
	h := sha256.New()
	h.Write([]byte(label))
	h.Write(data)
	return Fingerprint(h.Sum(nil))
}

// ParseFingerprint reads what [Fingerprint.String] wrote.
func ParseFingerprint(text string) (Fingerprint, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(Fingerprint{}) {
		return Fingerprint{}, fmt.Errorf("%.70q is not a fingerprint; one has 24 hexadecimal digits", text)
	}
	return Fingerprint(raw), nil
}

// String gives the fingerprint in lower-case hexadecimal.
func (f Fingerprint) String() string { return hex.EncodeToString(f[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (f Fingerprint) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (f *Fingerprint) UnmarshalText(text []byte) (err error) {
	*f, err = ParseFingerprint(string(text))
	return err
}

// Version is a compiled definition. It must not be changed, and is safe for concurrent use.
// Get one from [Compile], a [Manifest] or JSON.
type Version struct {
	Definition
	Fingerprint Fingerprint
	Mechanism   *privacy.Mechanism // nil for a crowd
	// Review is set by [Compile]. For a version in a manifest, read [Manifest.Reviews].
	Review Review

	// stored is the JSON that the fingerprint covers. Keeping the bytes, and never encoding them
	// again, keeps fingerprints the same whichever release reads them.
	stored       string
	format       int
	layout       layout
	defaultValue Value
	// lateIsDefault means that the metric that was compiled gave no late period.
	lateIsDefault bool
	// origin is the shared version that this one is a copy of, if any.
	origin *Version
	// Each key is worked out when it is first needed, since that encodes the whole dictionary.
	counterKey, memoKey *lazyKey
}

type lazyKey struct {
	once sync.Once
	key  Fingerprint
}

// newVersion checks all of a definition except its local mechanism, which finish adds.
func newVersion(d Definition) (*Version, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	l, err := newLayout(&d)
	if err != nil {
		return nil, err
	}
	v := &Version{Definition: d, layout: l, defaultValue: Value{None: true}, counterKey: new(lazyKey), memoKey: new(lazyKey)}
	if d.Default != "" {
		if v.defaultValue, err = v.parseDefault(); err != nil {
			return nil, &FieldError{"default", err}
		}
	}
	return v, nil
}

// finish sets the fingerprint from the stored JSON, and builds the local mechanism.
func (v *Version) finish(stored string, format int) (err error) {
	if len(stored) > MaxDefinitionBytes {
		return fieldError("values", "take more than %d MiB; use fewer or shorter ones", MaxDefinitionBytes>>20)
	}
	v.stored, v.format, v.Fingerprint = stored, format, fingerprint(fingerprintLabel, []byte(stored))
	v.Mechanism, err = v.model().mechanism(v)
	if err != nil {
		return err
	}
	return v.checkPublic()
}

// MemoKey names a device's set of memoized answers. It leaves out public dimensions, so a device that
// changes its public group draws no new answer. It covers the default, because otherwise an edit of
// that would change the answers of idle devices alone, and so show which they are.
func (v *Version) MemoKey() Fingerprint {
	key := v.WithoutPublic().CounterKey()
	if v.Default == "" {
		return key
	}
	return fingerprint(memoLabel, append(key[:], v.Default...))
}

// CounterKey covers the name, the domain and the randomizer only, so the counters of versions that share it add up.
func (v *Version) CounterKey() Fingerprint {
	v.counterKey.once.Do(func() { v.counterKey.key = v.counterKeyWith(v.Privacy) })
	return v.counterKey.key
}

// FreshCounterKey also leaves out whether devices memoize, which does not show in one window's counters.
func (v *Version) FreshCounterKey() Fingerprint { return v.counterKeyWith(v.Privacy.Fresh()) }

func (v *Version) counterKeyWith(randomizer privacy.Params) Fingerprint {
	// Every field was checked and encoded once before, so this cannot fail.
	data, _ := json.Marshal(struct {
		Name    string         `json:"name"`
		Type    string         `json:"type"`
		Domain  Domain         `json:"domain"`
		Privacy privacy.Params `json:"privacy"`
	}{v.Name, v.Type, v.Domain, randomizer})
	return fingerprint(memoLabel, data)
}

// HeldBack is how many reports every live update leaves out, so that the final result differs from
// the last one by at least MinBatch.
func (v *Version) HeldBack() int64 {
	if v.MinBatch == 1 {
		return 0 // any difference is at least one report
	}
	return int64(v.MinBatch)
}
