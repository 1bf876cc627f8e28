package producers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/internal/state"
)

// Crowds are the app's choices about crowd metrics, whose reports carry the true value under three
// layers of encryption and no local noise. The zero value allows none.
type Crowds struct {
	// Metrics names those that the device may report through both shufflers.
	Metrics []string
	// PublicLabels names those that it may also report through the first shuffler alone, which
	// can then learn this device's value.
	PublicLabels []string
	// FirstShuffler and SecondShuffler are their public keys, each "shuffler:" and 128 hexadecimal
	// digits. They come from the app only: no manifest names them.
	FirstShuffler, SecondShuffler string

	keys config.Shufflers
}

func (c *Crowds) check() (err error) {
	if err := checkNames("Options.Crowds", slices.Concat(c.Metrics, c.PublicLabels)...); err != nil {
		return err
	}
	if len(c.Metrics)+len(c.PublicLabels) > 0 {
		if c.keys.First, err = config.ParseShufflerKey(c.FirstShuffler); err != nil {
			return fmt.Errorf("Options.Crowds.FirstShuffler: %w", err)
		}
	}
	if len(c.Metrics) > 0 || c.SecondShuffler != "" {
		if c.keys.Second, err = config.ParseShufflerKey(c.SecondShuffler); err != nil {
			return fmt.Errorf("Options.Crowds.SecondShuffler: %w", err)
		}
		if c.keys.First.String() == c.keys.Second.String() {
			return errors.New("Options.Crowds has one key for both shufflers, so one party could read the crowd ids; give each its own")
		}
	}
	return nil
}

// allowCrowd refuses what the app has not named. A manifest cannot take the blinding off a metric.
func (o *Options) allowCrowd(v *config.Version) error {
	c := &o.Crowds
	switch label := slices.Contains(c.PublicLabels, v.Name); {
	case v.Crowd == nil:
		return nil
	case !label && !slices.Contains(c.Metrics, v.Name):
		return ErrNotAllowed.because("%s is a crowd metric, which adds no noise on the device, and this app has not allowed it", v.Name)
	case !label && v.Crowd.PublicLabel:
		return ErrNotAllowed.because("%s is declared a public label, whose value the edge can learn, and this app has not allowed that", v.Name)
	case v.Crowd.Blinded() && c.keys.Second.IsZero():
		return ErrNotAllowed.because("%s needs a second shuffler, and this app pins none", v.Name)
	case strings.HasPrefix(strings.ToLower(o.Edge.URL), "ohttp+"):
		return ErrNotAllowed.because("%s is a crowd metric, which must go to an edge and not to the collector's gateway", v.Name)
	}
	return nil
}

// sealCrowd gives the same number of reports for every value. None keeps its payload, since that
// would be the true value.
func (t *turn) sealCrowd(h state.Held, v *config.Version, window config.Window) ([]state.Entry, error) {
	key, err := t.sealingKey(v, window)
	if err != nil {
		return nil, err
	}
	layers, err := report.NewLayers(v, window, key, t.device.options.Crowds.keys)
	if err != nil {
		return nil, err
	}
	x, _ := restore(h.Value).in(v) // a string metric takes any value
	var entries []state.Entry
	t.LastID = max(t.LastID, h.ID)
	for i, value := range v.Crowd.Encoder().Values(privacy.NewRand(), v.CrowdText(x)) {
		entry := entryOf(h)
		date(&entry, v, window)
		if entry.Sealed, t.failed = layers.Seal(value); t.failed != nil {
			return nil, t.failed
		}
		if i > 0 {
			entry.ID = t.newID()
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
