package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/formats"
)

const (
	pinFormat = 1
	// MaxPinBytes is far more than the pin of the largest project needs.
	MaxPinBytes = 4 << 20
)

// Pin lists the metrics that an app collects. A device refuses any version that its pin does not cover.
type Pin struct {
	Format  int                     `json:"format"`
	Metrics map[string]PinnedMetric `json:"metrics"`
}

// PinnedMetric bounds every version of one metric.
type PinnedMetric struct {
	Type string `json:"type"`
	// Epsilon is the most that one window may cost.
	Epsilon float64 `json:"epsilon"`
	// EpsilonInf, if set, requires memoized answers with at most this ε∞.
	EpsilonInf float64 `json:"epsilon_inf,omitempty"`
	// PublicDimensions names the dimensions that may be sent without noise.
	PublicDimensions []string `json:"public_dimensions,omitempty"`
}

// NewPin covers these versions, and later ones that reveal no more.
func NewPin(versions []*config.Version) *Pin {
	pin := &Pin{Format: pinFormat, Metrics: map[string]PinnedMetric{}}
	for _, v := range versions {
		pin.Metrics[v.Name] = pinned(v)
	}
	return pin
}

func pinned(v *config.Version) PinnedMetric {
	m := PinnedMetric{Type: v.Type, Epsilon: v.Cost(), EpsilonInf: Drawn{}.Cost(v)}
	for _, dimension := range v.PublicDimensions() {
		m.PublicDimensions = append(m.PublicDimensions, dimension.Name)
	}
	return m
}

// ParsePin reads a pin's JSON. It refuses unknown fields, because one could be a limit that this program would not enforce.
func ParsePin(data []byte) (*Pin, error) {
	if len(data) > MaxPinBytes {
		return nil, fmt.Errorf("the pin is larger than %d MiB; write it again with `hushgram pin`", MaxPinBytes>>20)
	}
	var pin Pin
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&pin); {
	case pin.Format > pinFormat:
		return nil, formats.Newer("pin", pin.Format)
	case err != nil:
		return nil, fmt.Errorf("the pin cannot be read: %w; write it again with `hushgram pin`", err)
	case pin.Format != pinFormat || decoder.More():
		return nil, fmt.Errorf("the pin is not one JSON object of format %d; write it again with `hushgram pin`", pinFormat)
	}
	for name, m := range pin.Metrics {
		if m.Type == "" || m.Epsilon <= 0 || m.EpsilonInf < 0 {
			return nil, fmt.Errorf("the pin gives %.70q no type or no positive ε; write it again with `hushgram pin`", name)
		}
	}
	return &pin, nil
}

// Check refuses a version that the pin does not cover. A nil Pin covers every version.
func (p *Pin) Check(v *config.Version) error {
	if p == nil {
		return nil
	}
	var fault string
	allowed, listed := p.Metrics[v.Name]
	switch got := pinned(v); {
	case !listed:
		fault = "is not in the app's pin"
	case got.Type != allowed.Type:
		fault = fmt.Sprintf("has type %s, and the app's pin says %.20q", got.Type, allowed.Type)
	case Exceeds(got.Epsilon, allowed.Epsilon):
		fault = fmt.Sprintf("costs ε = %g, and the app's pin allows %g", got.Epsilon, allowed.Epsilon)
	case allowed.EpsilonInf > 0 && got.EpsilonInf == 0:
		fault = "draws fresh noise, and the app's pin requires memoized answers"
	case allowed.EpsilonInf > 0 && Exceeds(got.EpsilonInf, allowed.EpsilonInf):
		fault = fmt.Sprintf("has ε∞ = %g, and the app's pin allows %g", got.EpsilonInf, allowed.EpsilonInf)
	case slices.ContainsFunc(got.PublicDimensions, func(name string) bool { return !slices.Contains(allowed.PublicDimensions, name) }):
		fault = fmt.Sprintf("sends the dimensions %q without noise, and the app's pin allows %.70q", got.PublicDimensions, allowed.PublicDimensions)
	default:
		return nil
	}
	return fmt.Errorf("%s %s; undo the edit, or release the app with a new pin from `hushgram pin`", v.Name, fault)
}
