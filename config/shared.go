package config

import (
	"github.com/hushgram/hushgram/internal/inuse"
)

// Every part of a process follows the manifest, and each manifest and each stored tally repeats the
// dictionaries of the last. So a process reads each manifest and each definition only once.
var (
	sharedVersions  inuse.Values[Version]
	sharedManifests inuse.Values[Manifest]
)

func readShared(definition []byte) (*Version, error) {
	return sharedVersions.Get(func() (*Version, error) { return readDefinition(definition) }, definition)
}

// borrow gives a copy of a shared version, which keeps that version in use.
func (v *Version) borrow() Version {
	borrowed := *v
	borrowed.origin = v
	return borrowed
}
