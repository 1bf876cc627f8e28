package policy

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/hushgram/hushgram/config"
)

// History has, for each metric, the answers that a device has drawn if it reported every published version.
type History map[string]Drawn

// With returns the history after these versions are published too. It does not change h.
func (h History) With(versions []*config.Version) History {
	next := History{}
	maps.Copy(next, h)
	for _, v := range versions {
		if v.Longitudinal() {
			next[v.Name] = next[v.Name].With(v)
		}
	}
	return next
}

// Check refuses each version that a device with this history and these caps would refuse.
func (h History) Check(versions []*config.Version, caps Caps) error {
	var refusals []error
	for _, v := range versions {
		refusals = append(refusals, caps.Check(v, h[v.Name], 0))
	}
	if err := errors.Join(refusals...); err != nil {
		return fmt.Errorf("devices would send nothing for these metrics:\n%w\nIf the app sets higher caps, repeat them under `caps:` in hushgram.yaml", err)
	}
	return nil
}

// DailyNeed is the ε that a device spends in an average day if it reports each version in every window.
func DailyNeed(versions []*config.Version) (total float64) {
	for _, v := range versions {
		total += v.Cost() * float64(24*time.Hour) / float64(v.Window)
	}
	return total
}
