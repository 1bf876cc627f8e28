package config

import "time"

// WithPassKeys replaces the keys of passes. With none, reports need no passes.
func (m *Manifest) WithPassKeys(now time.Time, keys map[uint32][]byte) *Manifest {
	return m.next(now, func(next *Manifest) { next.PassKeys = keys })
}
