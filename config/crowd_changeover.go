package config

import (
	"slices"
	"time"
)

// changeoverNotice is how long a manifest takes to reach every device that is online. Devices fetch it at least once a day.
const changeoverNotice = 25 * time.Hour

// Changeover keeps a crowd metric on its former version and key in the windows that start before
// Before. Reports of different versions or keys cannot be matched, so if some devices switched
// sooner than others, each crowd would be split, and both parts might fall below the threshold.
type Changeover struct {
	Metric  string      `json:"metric"`
	Before  time.Time   `json:"before"`
	Version Fingerprint `json:"version"`
	Key     uint8       `json:"key"`
}

// OfferedAt is like [Manifest.Offered], but in the order in which a device tries the versions for
// a value from time t. A version that a [Changeover] keeps in use comes first.
func (m *Manifest) OfferedAt(metric string, t time.Time) []ListedVersion {
	offered := m.Offered(metric)
	for _, c := range m.Changeovers {
		if c.Metric != metric || !t.Before(c.Before) {
			continue
		}
		if i := slices.IndexFunc(offered, func(v ListedVersion) bool { return v.Fingerprint == c.Version }); i >= 0 {
			return slices.Concat(offered[i:i+1], offered[:i], offered[i+1:])
		}
	}
	return offered
}

// KeyFor is like [Manifest.SealingKey], but follows any [Changeover] of the version's metric.
func (m *Manifest) KeyFor(v *Version, window Window) (PublicKey, bool) {
	start := v.Start(window)
	for _, c := range m.Changeovers {
		if c.Metric != v.Name || !start.Before(c.Before) {
			continue
		}
		if key, listed := m.Key(c.Key); listed && !start.After(key.Until) {
			return key.PublicKey, true
		}
	}
	return m.SealingKey(start)
}

// changeoversTo gives the changeovers of the manifest that follows m, oldest first: those whose windows
// still take reports, and a new one for each crowd metric whose version or key changes.
func (m *Manifest) changeoversTo(next *Manifest, now time.Time) []Changeover {
	before, after := m.newestCrowds(), next.newestCrowds()
	changeovers := slices.DeleteFunc(slices.Clone(m.Changeovers), func(c Changeover) bool {
		v, listed := next.Version(c.Version)
		return !listed || after[c.Metric] == nil || now.After(c.Before.Add(v.Late))
	})
	oldKey, hadKey := m.SealingKey(now)
	if !hadKey {
		return changeovers
	}
	newKey, _ := next.SealingKey(now)
	for _, metric := range m.Metrics() {
		old, newest := before[metric], after[metric]
		if old != nil && newest != nil && (old.Fingerprint != newest.Fingerprint || oldKey.ID != newKey.ID) {
			changeovers = append(changeovers, Changeover{metric, old.End(old.WindowAt(now.Add(changeoverNotice))), old.Fingerprint, oldKey.ID})
		}
	}
	return changeovers
}

// newestCrowds gives each metric's newest offered version, or nil if that is not a crowd.
func (m *Manifest) newestCrowds() map[string]*Version {
	newest := map[string]*Version{}
	for _, v := range m.Versions {
		if v.Offered && v.IsCrowd() {
			newest[v.Name] = v.Version
		} else if v.Offered {
			delete(newest, v.Name)
		}
	}
	return newest
}
