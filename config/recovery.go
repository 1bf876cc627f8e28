package config

import (
	"slices"
	"time"
)

// Recover returns the manifest that a restored collector continues with. The receiver is the last
// manifest known to have been signed, and restored is the one from the back-up; they may be the
// same. The result accepts what either offered, and its serial is above both.
//
// A later manifest, now lost, may have offered a key that the receiver only stages or does not list.
// So every key in keyring is accepted, and the newest is offered.
func (m *Manifest) Recover(now time.Time, restored *Manifest, keyring []PublicKey) *Manifest {
	return m.Renew(now).next(now, func(next *Manifest) {
		// The back-up may have batches for entries that the receiver has already dropped. Those
		// entries are listed again, with their old end, until their windows are final.
		for _, version := range slices.Backward(restored.Versions) {
			if next.versionIndex(version.Fingerprint) < 0 {
				version.Offered = false
				next.Versions = slices.Insert(next.Versions, 0, version)
			}
		}
		for _, key := range slices.Backward(restored.Keys) {
			if next.keyIndex(key.ID) < 0 && slices.ContainsFunc(keyring, key.Equal) {
				next.Keys = slices.Insert(next.Keys, 0, ListedKey{PublicKey: key.PublicKey, Until: key.Until})
			}
		}

		for _, key := range keyring {
			switch {
			case next.keyIndex(key.ID) >= 0:
			case len(next.Keys) == 0 || follows(key.ID, next.Keys[len(next.Keys)-1].ID):
				next.Keys = append(next.Keys, ListedKey{PublicKey: key})
			default:
				next.Keys = slices.Insert(next.Keys, 0, ListedKey{PublicKey: key})
			}
		}
		for i, key := range next.Keys {
			next.Keys[i].Offered = i == len(next.Keys)-1
			if key.Until.IsZero() {
				next.Keys[i].Until = next.Expires
			}
		}
	})
}

// follows reports whether a key id was given out after another. Ids count up, and wrap after 255.
func follows(id, other uint8) bool { return int8(id-other) > 0 }
