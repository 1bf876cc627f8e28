package config

import (
	"time"
)

// The types of metric.
const (
	TypeBoolean = "boolean"
	TypeEnum    = "enum"
	TypeString  = "string"
	TypeNumber  = "number"
	TypeSet     = "set"
	TypeMean    = "mean"
)

// metricTypes lists every type, in the order in which messages name them.
var metricTypes = []metricType{booleanType{}, enumType{}, stringType{}, numberType{}, setType{}, meanType{}}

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
	DefaultLate     = 7 * 24 * time.Hour
	DefaultMinBatch = 100
	DefaultShards   = 16
	DefaultMinCrowd = 5
	DefaultMaxBytes = 128
)

// Metric is one entry of `metrics:` in hushgram.yaml. Zero fields take their defaults.
type Metric struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
	Review      `yaml:",inline"`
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
	// Min and Max bound the numbers of a mean. One outside them counts as the nearer.
	Min float64 `yaml:"min"`
	Max float64 `yaml:"max"`
	// MaxFlags is how many flags of a set one device usually has at most. A small bound gives much
	// smaller errors; a device with more counts as a random MaxFlags of them.
	MaxFlags int `yaml:"max_flags"`
	// MaxBytes is the length at which a string is cut.
	MaxBytes int `yaml:"max_bytes"`
	// Candidates are the strings that live results estimate. Others can be named afterwards.
	Candidates []string `yaml:"candidates"`
	// Dimensions break any type but a string down. Unless public, they are randomized together with the value.
	Dimensions []Dimension `yaml:"dimensions"`

	// Epsilon bounds what one report reveals. EpsilonInf bounds what any number of reports of an
	// unchanging value reveal. With the mechanism auto it defaults to Epsilon + 1.
	Epsilon    float64 `yaml:"epsilon"`
	EpsilonInf float64 `yaml:"epsilon_inf"`
	Mechanism  string  `yaml:"mechanism"`
	// Memoize, if false, makes auto add fresh noise in every window.
	Memoize *bool `yaml:"memoize"`
	// Devices is the expected size of the fleet. The mechanisms loloha and dbitflip need it.
	Devices int64 `yaml:"devices"`
	// HashRange is the g of loloha: 0 for the most accurate, 2 for the fewest memoized answers.
	HashRange int `yaml:"hash_range"`
	// Delta, MinCrowd and CrowdOptions belong to the crowd mechanism.
	Delta        float64 `yaml:"delta"`
	MinCrowd     int     `yaml:"min_crowd"`
	CrowdOptions `yaml:",inline"`

	// Window is a length of time, counted from the Unix epoch. Calendar takes its place for a window
	// of the UTC calendar: "day", "week" (ISO, from Monday) or "month".
	Window   time.Duration `yaml:"window"`
	Calendar string        `yaml:"-"`
	Late     time.Duration `yaml:"late"`
	MinBatch int           `yaml:"min_batch"`
	Shards   int           `yaml:"shards"`
	Release  string        `yaml:"release"`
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

// Domain is the part of a definition that decides which item a value becomes.
type Domain struct {
	Values     []string    `json:"values,omitempty"`
	Closed     bool        `json:"closed,omitempty"`
	Edges      []float64   `json:"edges,omitempty"`
	Min        float64     `json:"min,omitempty"`
	Max        float64     `json:"max,omitempty"`
	MaxFlags   int         `json:"max_flags,omitempty"`
	MaxBytes   int         `json:"max_bytes,omitempty"`
	Dimensions []Dimension `json:"dimensions,omitempty"`
}

func (m Metric) domain() (d Domain, err error) {
	d = Domain{Values: normalizeAll(m.Values), Closed: m.Closed, Min: m.Min, Max: m.Max, MaxFlags: m.MaxFlags, MaxBytes: m.MaxBytes}
	for _, dimension := range m.Dimensions {
		d.Dimensions = append(d.Dimensions, Dimension{dimension.Name, normalizeAll(dimension.Values), dimension.Public})
	}
	if m.Buckets != nil {
		d.Edges, err = m.Buckets.edges()
	}
	return d, err
}

// typeFields lists the fields that only some types accept.
func (d *Definition) typeFields() []optionalField {
	return []optionalField{
		{"values", len(d.Values) > 0},
		{"closed", d.Closed},
		{"buckets", len(d.Edges) > 0},
		{"min", d.Min != 0},
		{"max", d.Max != 0},
		{"max_flags", d.MaxFlags != 0},
		{"max_bytes", d.MaxBytes != 0},
		{"candidates", len(d.Candidates) > 0},
		{"dimensions", len(d.Dimensions) > 0},
	}
}
