package config

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hushgram/hushgram/privacy"
)

// The types of metric.
const (
	TypeBoolean = "boolean"
	TypeEnum    = "enum"
	TypeString  = "string"
	TypeNumber  = "number"
	TypeSet     = "set"
)

// When a window's histogram is published.
const (
	ReleaseLive  = "live"  // as reports arrive
	ReleaseFinal = "final" // once, after the window has closed
)

// MechanismCrowd selects thresholded crowds in place of local noise.
const MechanismCrowd = "crowd"

// What the zero fields of a [Metric] stand for.
const (
	DefaultWindow   = 24 * time.Hour
	DefaultLate     = 48 * time.Hour
	DefaultMinBatch = 100
	DefaultShards   = 16
	DefaultMinCrowd = 5
	DefaultMaxBytes = 128
)

// Metric is one entry of `metrics:` in hushgram.yaml. Zero fields take their defaults.
type Metric struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
	// Type defaults to number when there are Buckets, to string for a crowd, and otherwise to enum.
	Type string `yaml:"type"`

	// Values is the dictionary of an enum, or the flags of a set.
	Values []string `yaml:"values"`
	// Closed drops the catch-all. A value outside the dictionary then counts as Default, or is
	// refused if there is none.
	Closed bool `yaml:"closed"`
	// Default is what a device reports when nothing happened, in the form that Version.Parse takes.
	Default string `yaml:"default"`
	// Buckets divides the range of a number.
	Buckets *Buckets `yaml:"buckets"`
	// MaxFlags is how many flags of a set one device usually has at most. A small bound gives much
	// smaller errors; a device with more counts as a random MaxFlags of them.
	MaxFlags int `yaml:"max_flags"`
	// MaxBytes is the length at which a string is cut.
	MaxBytes int `yaml:"max_bytes"`
	// Candidates are the strings that live results estimate. Others can be named afterwards.
	Candidates []string `yaml:"candidates"`
	// Dimensions break a boolean, enum or number down. They are randomized together with the value.
	Dimensions []Dimension `yaml:"dimensions"`

	// Epsilon bounds what one report reveals. EpsilonInf makes the metric longitudinal, and bounds
	// what any number of reports of one value reveal.
	Epsilon    float64 `yaml:"epsilon"`
	EpsilonInf float64 `yaml:"epsilon_inf"`
	Mechanism  string  `yaml:"mechanism"`
	// Devices is the expected size of the fleet. A longitudinal metric needs it.
	Devices int64 `yaml:"devices"`
	// HashRange is the g of loloha: 0 for the most accurate, 2 for the least lifetime loss.
	HashRange int `yaml:"hash_range"`
	// Delta, MinCrowd and CrowdOptions belong to the crowd mechanism.
	Delta        float64 `yaml:"delta"`
	MinCrowd     int     `yaml:"min_crowd"`
	CrowdOptions `yaml:",inline"`

	Window   time.Duration `yaml:"window"`
	Late     time.Duration `yaml:"late"`
	MinBatch int           `yaml:"min_batch"`
	Shards   int           `yaml:"shards"`
	Release  string        `yaml:"release"`
}

// Dimension is one axis of a breakdown. Values outside its list fall into its catch-all.
type Dimension struct {
	Name   string   `yaml:"name" json:"name"`
	Values []string `yaml:"values" json:"values"`
}

// FieldError is a fault in one field of a metric, named as in hushgram.yaml.
type FieldError struct {
	Field string // such as "epsilon" or "dimensions[0].values[2]"
	Err   error
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }

func fieldError(field, format string, args ...any) error {
	return &FieldError{field, fmt.Errorf(format, args...)}
}

// Compile checks a metric, fills in its defaults and resolves its mechanism. A fault in one field
// is a [FieldError].
func Compile(m Metric) (*Version, error) {
	v, err := m.compile()
	if err != nil {
		return nil, fmt.Errorf("metric %.70q: %w", m.Name, err)
	}
	return v, nil
}

func (m Metric) compile() (*Version, error) {
	d, err := m.definition()
	if err != nil {
		return nil, err
	}
	v, err := newVersion(d)
	if err != nil {
		return nil, err
	}
	if d.Crowd == nil {
		if v.Privacy, err = m.resolve(v); err != nil {
			return nil, err
		}
	}
	stored, err := v.encode()
	if err != nil {
		return nil, err
	}
	if err := v.seal(stored); err != nil {
		return nil, err
	}
	return v, nil
}

func (m Metric) definition() (Definition, error) {
	d := Definition{
		Name:        m.Name,
		Description: Normalize(m.Description),
		Type:        cmp.Or(m.Type, m.impliedType()),
		Window:      cmp.Or(m.Window, DefaultWindow),
		Late:        cmp.Or(m.Late, DefaultLate),
		MinBatch:    cmp.Or(m.MinBatch, DefaultMinBatch),
		Shards:      cmp.Or(m.Shards, DefaultShards),
		Release:     cmp.Or(m.Release, ReleaseLive),
		Default:     Normalize(m.Default),
		Candidates:  normalizeAll(m.Candidates),
		Domain: Domain{
			Values:   normalizeAll(m.Values),
			Closed:   m.Closed,
			MaxFlags: m.MaxFlags,
			MaxBytes: m.MaxBytes,
		},
	}
	for _, dimension := range m.Dimensions {
		d.Dimensions = append(d.Dimensions, Dimension{dimension.Name, normalizeAll(dimension.Values)})
	}
	if d.Type == TypeString {
		d.MaxBytes = cmp.Or(d.MaxBytes, DefaultMaxBytes)
	}
	if m.Buckets != nil {
		var err error
		if d.Edges, err = m.Buckets.edges(); err != nil {
			return d, err
		}
	}
	switch {
	case m.Mechanism == MechanismCrowd && m.EpsilonInf != 0:
		return d, fieldError("epsilon_inf", "a crowd has no memoized answer; remove this field")
	case m.Mechanism == MechanismCrowd:
		d.Release = cmp.Or(m.Release, ReleaseFinal)
		d.Crowd = &Crowd{
			Epsilon:      m.Epsilon,
			Delta:        m.Delta,
			MinCrowd:     cmp.Or(m.MinCrowd, DefaultMinCrowd),
			MaxBytes:     d.MaxBytes,
			CrowdOptions: m.CrowdOptions,
		}
		d.Crowd.Separator, d.Crowd.Match = Normalize(m.Separator), Normalize(m.Match)
	case m.Delta != 0:
		return d, fieldError("delta", "applies only with `mechanism: crowd`; remove it")
	case m.firstSet() != "":
		return d, fieldError(m.firstSet(), "applies only with `mechanism: crowd`; remove it")
	case m.MinCrowd != 0:
		return d, fieldError("min_crowd", "applies only with `mechanism: crowd`; remove it")
	}
	return d, nil
}

func (m Metric) impliedType() string {
	switch {
	case m.Buckets != nil:
		return TypeNumber
	case m.Mechanism == MechanismCrowd:
		return TypeString
	}
	return TypeEnum
}

func (m Metric) resolve(v *Version) (privacy.Params, error) {
	if err := privacy.CheckEpsilon("ε", m.Epsilon); err != nil {
		return privacy.Params{}, &FieldError{"epsilon", err}
	}
	if m.Devices < 0 {
		return privacy.Params{}, fieldError("devices", "is %d; give the size of the fleet", m.Devices)
	}
	if m.EpsilonInf != 0 && v.Type != TypeSet { // Resolve refuses a longitudinal set, whatever its fleet
		if err := privacy.CheckEpsilon("ε∞", m.EpsilonInf); err != nil {
			return privacy.Params{}, &FieldError{"epsilon_inf", err}
		}
		if m.Devices == 0 {
			return privacy.Params{}, fieldError("devices", "is missing; a longitudinal metric must declare the size of its fleet")
		}
	}
	params, err := privacy.Resolve(privacy.Spec{
		Mechanism:  cmp.Or(m.Mechanism, "auto"),
		Epsilon:    m.Epsilon,
		EpsilonInf: m.EpsilonInf,
		Values:     v.Cells(),
		Set:        v.Type == TypeSet,
		MaxFlags:   v.MaxFlags,
		Devices:    m.Devices,
		HashRange:  m.HashRange,
	})
	if err != nil {
		return params, &FieldError{"mechanism", err}
	}
	return params, nil
}

func normalizeAll(texts []string) []string {
	texts = slices.Clone(texts)
	for i, text := range texts {
		texts[i] = Normalize(text)
	}
	return texts
}
