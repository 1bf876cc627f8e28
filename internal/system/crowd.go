package system

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/keystore"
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

// InitShuffler makes the second shuffler's key and its server's own token, so that whoever made
// the project has seen neither. It returns the public key, and never replaces a secret key.
func (h Home) InitShuffler() (config.ShufflerKey, error) {
	if _, err := h.Secret(ShufflerRelayToken); err != nil {
		return config.ShufflerKey{}, err
	}
	if h.hasAny(ShufflerKey) {
		return config.ShufflerKey{}, fmt.Errorf("%s exists, and apps may pin it; if none does, remove it and run this again", h.Path(ShufflerKey))
	}
	if err := os.Remove(h.Path(ShufflerToken)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return config.ShufflerKey{}, err
	}
	if err := keystore.WriteSecret(h.Path(ShufflerToken), []byte(newToken()+"\n")); err != nil {
		return config.ShufflerKey{}, err
	}
	key := keystore.GenerateShuffler()
	return key.Public(), key.Save(h.Path(ShufflerKey))
}
