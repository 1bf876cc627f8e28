// Package inuse lets the parts of a process share large values that each would otherwise read for itself.
package inuse

import (
	"crypto/sha256"
	"maps"
	"sync"
	"weak"
)

// Values finds the values that the process still uses, by a hash of what they were read from. It keeps
// none of them in memory. The zero value is ready, and is safe for concurrent use.
type Values[T any] struct {
	mu      sync.Mutex
	entries map[[sha256.Size]byte]*entry[T]
	pruneAt int
}

type entry[T any] struct {
	// mu is locked while the value is read.
	mu    sync.Mutex
	value weak.Pointer[T]
}

// Get calls read only if no value from the same source is in use. The source is all its parts joined.
func (v *Values[T]) Get(read func() (*T, error), source ...[]byte) (*T, error) {
	hash := sha256.New()
	for _, part := range source {
		hash.Write(part)
	}
	e := v.entry([sha256.Size]byte(hash.Sum(nil)))
	e.mu.Lock()
	defer e.mu.Unlock()
	if value := e.value.Value(); value != nil {
		return value, nil
	}
	value, err := read()
	if err != nil {
		return nil, err
	}
	e.value = weak.Make(value)
	return value, nil
}

func (v *Values[T]) entry(key [sha256.Size]byte) *entry[T] {
	v.mu.Lock()
	defer v.mu.Unlock()
	if found := v.entries[key]; found != nil {
		return found
	}
	if v.entries == nil {
		v.entries = map[[sha256.Size]byte]*entry[T]{}
	}
	if len(v.entries) >= v.pruneAt {
		maps.DeleteFunc(v.entries, func(_ [sha256.Size]byte, e *entry[T]) bool { return e.unused() })
		v.pruneAt = 2 * len(v.entries)
	}
	v.entries[key] = new(entry[T])
	return v.entries[key]
}

func (e *entry[T]) unused() bool {
	if !e.mu.TryLock() {
		return false
	}
	defer e.mu.Unlock()
	return e.value.Value() == nil
}
