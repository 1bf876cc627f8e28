package config

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/privacy"
)

// Limits of a crowd.
const (
	MaxFragments = 16
	MinSample    = 1e-6

	maxSeparatorBytes = 16
	maxMatchBytes     = 256
)

// CrowdOptions are the choices of a crowd metric beyond its privacy.
type CrowdOptions struct {
	// PublicLabel declares that the edge may learn each sender's value. One stage then does all,
	// with plain crowd ids.
	PublicLabel bool `yaml:"public_label" json:"public_label,omitempty"`
	// Match is a regular expression. A value that it does not match whole is sent as a blank.
	Match string `yaml:"match" json:"match,omitempty"`
	// Sample is the chance that a device sends its value and not a blank. Zero means 1.
	Sample float64 `yaml:"sample" json:"sample,omitempty"`
	// Separator cuts a value into pieces, of which a device sends Fragments, each in a report of
	// its own and each at the full ε.
	Separator string `yaml:"separator" json:"separator,omitempty"`
	Fragments int    `yaml:"fragments" json:"fragments,omitempty"`
}

// Crowd holds the parameters of the crowd mechanism.
type Crowd struct {
	Epsilon  float64 `json:"epsilon"`
	Delta    float64 `json:"delta"`
	MinCrowd int     `json:"min_crowd"`
	MaxBytes int     `json:"max_bytes"`
	CrowdOptions

	filter *regexp.Regexp
}

// HasCrowd reports whether any of the versions is a crowd.
func HasCrowd(versions []*Version) bool {
	return slices.ContainsFunc(versions, (*Version).IsCrowd)
}

// Blinded reports whether a crowd takes two stages, neither of which can read its id.
func (c *Crowd) Blinded() bool { return !c.PublicLabel }

// Rate is the chance that a device takes part.
func (c *Crowd) Rate() float64 { return cmp.Or(c.Sample, 1) }

// Rule says how many of a value's reports the shufflers drop, given ε, δ and min_crowd.
func (c *Crowd) Rule() (*crowd.Rule, error) { return crowd.NewRule(c.Epsilon, c.Delta, c.MinCrowd) }

// Encoder decides what a device sends of a text.
func (c *Crowd) Encoder() crowd.Encoder {
	cut := func(text string) string { return Cut(text, c.MaxBytes) }
	return crowd.Encoder{Reports: max(c.Fragments, 1), Separator: c.Separator, Filter: c.filter, Rate: c.Rate(), Cut: cut}
}

// CrowdText is the text that a crowd's encoder takes for a value.
func (v *Version) CrowdText(x Value) string {
	if x.None {
		x = v.defaultValue
	}
	return normalize(x.Text)
}

// crowdModel sends values without noise, and relies on the shufflers to drop the rare ones.
type crowdModel struct{}

func (crowdModel) resolve(Metric, *Version) (privacy.Params, error) { return privacy.Params{}, nil }
func (crowdModel) mechanism(*Version) (*privacy.Mechanism, error)   { return nil, nil }

func (crowdModel) terms(v *Version) terms {
	c := v.Crowd
	return terms{MechanismCrowd, c.Epsilon, crowd.ChangeCost(c.Epsilon, 1), crowd.ChangeCost(c.Epsilon, c.Fragments)}
}

func (crowdModel) declare(m Metric, d *Definition) error {
	if m.Memoize != nil && *m.Memoize {
		return fieldError("memoize", "a crowd has no memoized answer; remove this field")
	}
	if m.EpsilonInf != 0 {
		return fieldError("epsilon_inf", "a crowd has no memoized answer; remove this field")
	}
	d.Release = cmp.Or(m.Release, ReleaseFinal)
	d.Crowd = &Crowd{Epsilon: m.Epsilon, Delta: m.Delta, MinCrowd: cmp.Or(m.MinCrowd, DefaultMinCrowd), MaxBytes: d.MaxBytes, CrowdOptions: m.CrowdOptions}
	d.Crowd.Separator, d.Crowd.Match = normalize(m.Separator), normalize(m.Match)
	return nil
}

func (crowdModel) check(d *Definition) error {
	c := d.Crowd
	if err := privacy.CheckEpsilon("ε", c.Epsilon); err != nil {
		return &FieldError{"epsilon", err}
	}
	switch {
	case d.Type != TypeString:
		return fieldError("type", "is %s; a crowd discovers strings, so use type string", d.Type)
	case d.Release != ReleaseFinal:
		return fieldError("release", "a crowd is released once a window; use final")
	case !(c.Delta >= crowd.MinDelta && c.Delta < 1):
		return fieldError("delta", "is %v; a crowd needs one from %v to below 1, such as 1e-6", c.Delta, crowd.MinDelta)
	case c.MaxBytes != d.MaxBytes:
		return fieldError("max_bytes", "differs from the crowd's")
	case d.Privacy != (privacy.Params{}):
		return fieldError("mechanism", "a crowd has no local randomizer")
	case len(d.Candidates) > 0:
		return fieldError("candidates", "a crowd finds its own values; remove this field")
	}
	if _, err := c.Rule(); err != nil {
		return &FieldError{"epsilon", err}
	}
	return cmp.Or(checkRange("min_crowd", c.MinCrowd, 1, MaxMinBatch), c.checkEncoder())
}

func (c *Crowd) checkEncoder() (err error) {
	switch {
	case !(c.Rate() >= MinSample && c.Rate() <= 1):
		return fieldError("sample", "is %v; give the share of devices that take part, from %v to 1", c.Sample, MinSample)
	case c.Separator != "" && c.Fragments == 0:
		return fieldError("fragments", "is missing; say how many pieces of a value a device sends, each at the full ε")
	case c.Separator == "" && c.Fragments != 0:
		return fieldError("separator", "is missing; say where a value is cut into fragments")
	}
	err = cmp.Or(checkRange("fragments", cmp.Or(c.Fragments, 1), 1, MaxFragments),
		checkText("separator", c.Separator, maxSeparatorBytes), checkText("match", c.Match, maxMatchBytes))
	if err != nil || c.Match == "" {
		return err
	}
	// The expression is compiled alone first, because "a)|(b" would escape the anchors.
	if _, err = regexp.Compile(c.Match); err == nil {
		c.filter, err = regexp.Compile(`^(?:` + c.Match + `)$`)
	}
	if err != nil {
		return fieldError("match", "%w; give a regular expression such as [a-z]+", err)
	}
	return nil
}
