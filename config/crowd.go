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
	return slices.ContainsFunc(versions, func(v *Version) bool { return v.Crowd != nil })
}

// Blinded reports whether a crowd takes two stages, neither of which can read its id.
func (c *Crowd) Blinded() bool { return !c.PublicLabel }

// Rate is the chance that a device takes part.
func (c *Crowd) Rate() float64 { return cmp.Or(c.Sample, 1) }

// Rule is the drop that the crowd's ε, δ and min_crowd call for.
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
	return Normalize(x.Text)
}

// Cost is the ε that a device spends in one window, for a change of its value. A crowd's own ε is
// for adding or removing one report, so it costs twice that for each fragment.
func (v *Version) Cost() float64 {
	if v.Crowd != nil {
		return crowd.ChangeCost(v.Crowd.Epsilon, v.Crowd.Fragments)
	}
	return v.Epsilon()
}

// ReportCost is one report's part of [Version.Cost].
func (v *Version) ReportCost() float64 {
	if v.Crowd != nil {
		return crowd.ChangeCost(v.Crowd.Epsilon, 1)
	}
	return v.Epsilon()
}

// firstSet names a field that only a crowd may have, if any is set.
func (o CrowdOptions) firstSet() string {
	switch {
	case o.PublicLabel:
		return "public_label"
	case o.Match != "":
		return "match"
	case o.Sample != 0:
		return "sample"
	case o.Separator != "":
		return "separator"
	case o.Fragments != 0:
		return "fragments"
	}
	return ""
}

func (d *Definition) checkCrowd() error {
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
	// Alone first, or "a)|(b" would escape the anchors.
	if _, err = regexp.Compile(c.Match); err == nil {
		c.filter, err = regexp.Compile(`^(?:` + c.Match + `)$`)
	}
	if err != nil {
		return fieldError("match", "%w; give a regular expression such as [a-z]+", err)
	}
	return nil
}
