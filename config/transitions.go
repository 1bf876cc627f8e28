package config

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// ManifestLifetime is how long devices may use a manifest.
const ManifestLifetime = 30 * 24 * time.Hour

// An entry that stops being offered keeps its Until: a device may hold the last manifest that
// offered it until that one expires, and its reports must still count.

// NewManifest offers the versions and the key.
func NewManifest(now time.Time, versions []*Version, key PublicKey) *Manifest {
	first := Manifest{Keys: []ListedKey{{PublicKey: key, Offered: true}}}
	return first.next(now, func(m *Manifest) { m.declare(versions) })
}

// next copies the manifest, edits the copy and renews it. The serial follows the clock, so that a
// collector restored from a backup still moves forward.
func (m *Manifest) next(now time.Time, edit func(*Manifest)) *Manifest {
	issued := now.UTC().Truncate(time.Second)
	next := &Manifest{
		Serial:   max(m.Serial+1, uint64(max(now.UnixMilli(), 0))),
		Issued:   issued,
		Expires:  issued.Add(ManifestLifetime),
		Versions: slices.Clone(m.Versions),
		Keys:     slices.Clone(m.Keys),
		Reviews:  m.Reviews,
		PassKeys: m.PassKeys,
	}
	edit(next)
	for i, v := range next.Versions {
		if next.Reviews[v.Name].Expired(now) {
			next.Versions[i].Offered = false
		} else if v.Offered && v.Until.Before(next.Expires) {
			next.Versions[i].Until = next.Expires
		}
	}
	for i, k := range next.Keys {
		if k.Offered && k.Until.Before(next.Expires) {
			next.Keys[i].Until = next.Expires
		}
	}
	next.Changeovers = m.changeoversTo(next, now)
	return next
}

// WithVersions makes each version the newest of its metric. Older versions stay offered until they
// are retired, and a metric that is not among versions stops being offered. If all of that holds
// already, it returns m and false.
func (m *Manifest) WithVersions(now time.Time, versions []*Version) (*Manifest, bool) {
	var changed bool
	next := m.next(now, func(next *Manifest) { changed = next.declare(versions) })
	if !changed {
		return m, false
	}
	return next, true
}

func (m *Manifest) declare(versions []*Version) (changed bool) {
	declared := make(map[string]bool, len(versions))
	reviews := map[string]Review{}
	for _, v := range versions {
		if v.Review != (Review{}) {
			reviews[v.Name] = v.Review
		}
		if v.Review.Expired(m.Issued) {
			continue
		}
		declared[v.Name] = true
		if offered := m.Offered(v.Name); len(offered) > 0 && v.isPublishedAs(offered[0].Version) {
			continue
		}
		entry := ListedVersion{Version: v, Offered: true}
		if i := m.versionIndex(v.Fingerprint); i >= 0 {
			entry.Until = m.Versions[i].Until
			m.Versions = slices.Delete(m.Versions, i, i+1)
		}
		m.Versions, changed = append(m.Versions, entry), true
	}
	for i, v := range m.Versions {
		if v.Offered && !declared[v.Name] {
			m.Versions[i].Offered, changed = false, true
		}
	}
	if !maps.Equal(reviews, m.Reviews) {
		m.Reviews, changed = reviews, true
	}
	return changed
}

// formerDefaultLate is the late period that the first release gave a metric that named none.
const formerDefaultLate = 48 * time.Hour

// isPublishedAs reports whether a published version comes from the same declaration as v. An
// upgrade that only changes the default late period must not make a new version of every metric.
func (v *Version) isPublishedAs(published *Version) bool {
	if !v.lateIsDefault || published.Late != formerDefaultLate {
		return v.Fingerprint == published.Fingerprint
	}
	former := *v
	former.Late = formerDefaultLate
	stored, err := former.encode()
	return err == nil && fingerprint(fingerprintLabel, stored) == published.Fingerprint
}

// Retire stops offering a version. Its reports count until it is spent.
func (m *Manifest) Retire(now time.Time, f Fingerprint) (*Manifest, error) {
	i := m.versionIndex(f)
	if i < 0 {
		return nil, fmt.Errorf("the manifest has no version %v; check the fingerprint", f)
	}
	return m.next(now, func(next *Manifest) { next.Versions[i].Offered = false }), nil
}

// StageKey lists a key without offering it, so that workers can load it first.
func (m *Manifest) StageKey(now time.Time, key PublicKey) (*Manifest, error) {
	if m.keyIndex(key.ID) >= 0 {
		return nil, fmt.Errorf("the manifest already has a key %d; choose another id", key.ID)
	}
	return m.next(now, func(next *Manifest) { next.Keys = append(next.Keys, ListedKey{PublicKey: key}) }), nil
}

// OfferKey makes a listed key the only one offered.
func (m *Manifest) OfferKey(now time.Time, id uint8) (*Manifest, error) {
	if m.keyIndex(id) < 0 {
		return nil, fmt.Errorf("the manifest has no key %d; stage it first", id)
	}
	return m.next(now, func(next *Manifest) {
		for i, k := range next.Keys {
			next.Keys[i].Offered = k.ID == id
		}
	}), nil
}

// Renew extends the manifest, and every offered entry, by a full lifetime from now.
func (m *Manifest) Renew(now time.Time) *Manifest { return m.next(now, func(*Manifest) {}) }

// ClockSlack is how far ahead of a clock a manifest may be dated before devices doubt that clock.
const ClockSlack = 10 * time.Minute

// NeedsRenewal reports whether a third of the manifest's life has passed, so that a device always
// fetches one with 20 days left, or whether a wrong clock dated it in the future, or whether it
// still offers a metric that has expired.
func (m *Manifest) NeedsRenewal(now time.Time) bool {
	expired := func(v ListedVersion) bool { return v.Offered && m.Reviews[v.Name].Expired(now) }
	return m.Expires.Sub(now) < ManifestLifetime*2/3 || m.Issued.Sub(now) > ClockSlack || slices.ContainsFunc(m.Versions, expired)
}

// Without drops entries altogether, after which their reports are rejected.
func (m *Manifest) Without(now time.Time, versions []Fingerprint, keys []uint8) *Manifest {
	return m.next(now, func(next *Manifest) {
		next.Versions = slices.DeleteFunc(next.Versions, func(v ListedVersion) bool { return slices.Contains(versions, v.Fingerprint) })
		next.Keys = slices.DeleteFunc(next.Keys, func(k ListedKey) bool { return slices.Contains(keys, k.ID) })
	})
}

// Spent gives the entries that are no longer offered and whose last window's deadline has passed.
// Drop them once those windows are final. A staged key is never spent.
func (m *Manifest) Spent(now time.Time) (versions []Fingerprint, keys []uint8) {
	over := func(v ListedVersion, until time.Time) bool { return now.After(v.Deadline(v.WindowAt(until))) }
	for _, v := range m.Versions {
		if !v.Offered && over(v, v.Until) {
			versions = append(versions, v.Fingerprint)
		}
	}
	for _, k := range m.Keys {
		needs := func(v ListedVersion) bool { return !over(v, k.Until) }
		if !k.Offered && !k.Until.IsZero() && now.After(k.Until) && !slices.ContainsFunc(m.Versions, needs) {
			keys = append(keys, k.ID)
		}
	}
	return versions, keys
}
