package system

import (
	"fmt"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
)

// DelayedEdits tells an operator of each crowd metric whose newest version is not yet in use.
func DelayedEdits(manifest *config.Manifest, now time.Time) (notices []string) {
	for _, c := range manifest.Changeovers {
		inUse := func(t time.Time) bool {
			offered := manifest.OfferedAt(c.Metric, t)
			return len(offered) > 0 && offered[0].Fingerprint == c.Version
		}
		if now.Before(c.Before) && inUse(c.Before.Add(-time.Second)) && !inUse(c.Before) {
			notices = append(notices, fmt.Sprintf("Devices keep version %[1]s of %[2]s until %[3]s, so that no crowd is split. To switch sooner, run `hushgram retire %[1]s`.",
				c.Version, c.Metric, c.Before.Format(time.RFC3339)))
		}
	}
	return slices.Compact(notices)
}
