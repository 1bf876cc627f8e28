package system

import (
	"os"
	"slices"
)

// Shuffling adds no privacy against an operator who sees both its input and its output. A process counts
// as the collector or as a shuffling party if it has one of that party's roles, or can read its secrets.

func (s *System) runsCollector() bool {
	return s.roles.Core || s.roles.Aggregators > 0 || s.Home.hasAny(CollectorToken, CollectorKeys)
}

func (s *System) runsShuffle() bool {
	return s.roles.Edge || s.roles.Relays > 0 || s.roles.Shuffler || s.Home.hasAny(EdgeRelayToken, EdgeShufflerKey, ShufflerKey)
}

func (h Home) hasAny(files ...File) bool {
	return slices.ContainsFunc(files, func(file File) bool {
		_, err := os.Stat(h.Path(file))
		return err == nil
	})
}
