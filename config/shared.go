package config

import (
	"crypto/sha256"
	"maps"
	"sync"
	"weak"
)

// Every part of a process follows the manifest, and each manifest and each stored tally repeats the
// dictionaries of the last. So a process reads each manifest and each definition only once.
var (
	sharedVersions  inUse[Version]
	sharedManifests inUse[Manifest]
)

// inUse finds the values that the process still uses, by a hash of what they were read from.
type inUse[T any] struct {
	mu      sync.Mutex
	values  map[[sha256.Size]byte]weak.Pointer[T]
	pruneAt int
}

// get calls read only if no value from the same source is in use. The source is all its parts together.
func (u *inUse[T]) get(read func() (*T, error), source ...[]byte) (*T, error) {
	hash := sha256.New()
	for _, part := range source {
		hash.Write(part)
	}
	key := [sha256.Size]byte(hash.Sum(nil))
	u.mu.Lock()
	defer u.mu.Unlock()
	if value := u.values[key].Value(); value != nil {
		return value, nil
	}
	value, err := read()
	if err != nil {
		return nil, err
	}
	if u.values == nil {
		u.values = map[[sha256.Size]byte]weak.Pointer[T]{}
	}
	if len(u.values) >= u.pruneAt {
		maps.DeleteFunc(u.values, func(_ [sha256.Size]byte, p weak.Pointer[T]) bool { return p.Value() == nil })
		u.pruneAt = 2 * len(u.values)
	}
	u.values[key] = weak.Make(value)
	return value, nil
}

func readShared(definition []byte) (*Version, error) {
	return sharedVersions.get(func() (*Version, error) { return readDefinition(definition) }, definition)
}

// borrow gives a copy of a shared version, which keeps that version in use.
func (v *Version) borrow() Version {
	borrowed := *v
	borrowed.origin = v
	return borrowed
}
