package privacy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/privacy/internal/projective"
)

const (
	auto      = "auto"
	grr       = "grr"
	sue       = "sue"
	oue       = "oue"
	olh       = "olh"
	ss        = "ss"
	pgr       = "pgr"
	cms       = "cms"
	hcms      = "hcms"
	loloha    = "loloha"
	lgrr      = "l-grr"
	rappor    = "rappor"
	losue     = "l-osue"
	dbitflip  = "dbitflip"
	flags     = "flags"
	privset   = "privset"
	piecewise = "piecewise"
)

var (
	oneRound     = []string{grr, sue, oue, olh, ss, pgr, cms, hcms}
	longitudinal = []string{loloha, lgrr, rappor, losue, dbitflip}
	openStrings  = []string{olh, cms, hcms}
	// twoLevel lists the mechanisms that take an ε∞ by adding the general second round.
	twoLevel = []string{olh, ss, pgr, flags, privset, piecewise}
)

// Mechanisms lists the names that [Spec] takes, "auto" first. A set also
// takes "flags" and "privset", and a mean takes only "auto" and "piecewise".
func Mechanisms() []string { return slices.Concat([]string{auto}, oneRound, longitudinal) }

// Params fix a mechanism completely. They hold no probabilities. A device
// derives those from ε, so a manifest cannot make it reveal more than ε allows.
type Params struct {
	Mechanism  string  `json:"mechanism"`
	Epsilon    float64 `json:"epsilon"`
	EpsilonInf float64 `json:"epsilon_inf,omitempty"`
	// Values is the size of the dictionary or set, or zero for open strings. With
	// private groups it counts the flags of every group. For a mean it counts the groups.
	Values int `json:"values,omitempty"`
	// Groups is the number of private groups of a set, or zero.
	Groups int `json:"groups,omitempty"`
	// Levels is the odd number of levels to which piecewise rounds a number.
	Levels int `json:"levels,omitempty"`
	// Run is the number of consecutive flags in one report of the mechanism "flags".
	Run int `json:"run,omitempty"`
	// Padding lets a mechanism for single values count a set. A device adds blanks
	// to its flags until it has this many, and reports one entry at random.
	// The mechanism privset pads in the same way, and reports on all entries.
	Padding int `json:"padding,omitempty"`
	// Subset is the number of values in a report of ss or privset.
	Subset int `json:"subset,omitempty"`
	// Field is the prime order of pgr's field.
	Field int `json:"field,omitempty"`
	// HashRange is the prime number of buckets of olh and loloha.
	HashRange int `json:"hash_range,omitempty"`
	// Rows, Width and Seed describe the hash functions of a sketch.
	Rows  int    `json:"rows,omitempty"`
	Width int    `json:"width,omitempty"`
	Seed  uint32 `json:"seed,omitempty"`
}

// Format is the oldest format of metric definitions that can hold p. Devices that
// read only an older format do not know the mechanism.
func (p Params) Format() int {
	if p.Mechanism == privset || p.IsMean() || p.addsSecondRound() {
		return 2
	}
	return 1
}

// NeedsDevices reports whether each report names a choice that its device keeps for
// life. [Resolve] checks that the fleet is large enough to hide it, if it knows Devices.
func (p Params) NeedsDevices() bool { return p.Mechanism == loloha || p.Mechanism == dbitflip }

// Fresh returns the mechanism without memoized answers whose reports have the same distribution
// as one report of p, or p if there is none.
func (p Params) Fresh() Params {
	if p.Mechanism == lgrr {
		p.Mechanism = grr
	}
	if p.addsSecondRound() {
		p.EpsilonInf = 0
	}
	return p
}

func (p Params) addsSecondRound() bool {
	return p.EpsilonInf != 0 && !slices.Contains(longitudinal, p.Mechanism)
}

// domain is the number of values that the randomizer works on. A padded set
// has one more for the blank. A randomizer needs at least two, so a dictionary
// of one value gets a second that nobody holds.
func (p Params) domain() int {
	if p.Padding > 0 {
		return p.Values + 1
	}
	return max(p.Values, 2)
}

// sketched reports whether values are hashed into the columns of a sketch.
func (p Params) sketched() bool { return p.Values == 0 || p.Mechanism == cms || p.Mechanism == hcms }

// checkBasics checks the fields that a user chooses.
func (p Params) checkBasics() error {
	memoizes := slices.Contains(longitudinal, p.Mechanism)
	if !memoizes && !slices.Contains(oneRound, p.Mechanism) && !slices.Contains(twoLevel, p.Mechanism) {
		return fmt.Errorf("unknown mechanism %q: choose one of %s", p.Mechanism, strings.Join(Mechanisms(), ", "))
	}
	if err := CheckEpsilon("epsilon", p.Epsilon); err != nil {
		return err
	}
	if p.IsSet() {
		if err := p.checkSet(); err != nil {
			return err
		}
	}
	switch {
	case p.Values < 0 || p.Values > MaxValues:
		return fmt.Errorf("a dictionary of %d values is outside the range 1 to %d: count open strings for more", p.Values, MaxValues)
	case p.Values == 0 && memoizes:
		return fmt.Errorf("%s is longitudinal and needs a dictionary: list the values", p.Mechanism)
	case p.Values == 0 && !slices.Contains(openStrings, p.Mechanism):
		return fmt.Errorf("%s needs a dictionary: list the values, or choose auto, %s", p.Mechanism, strings.Join(openStrings, ", "))
	case p.EpsilonInf == 0 && memoizes:
		return fmt.Errorf("%s is longitudinal: set epsilon_inf, for example to twice epsilon", p.Mechanism)
	case p.EpsilonInf == 0:
		return nil
	case !memoizes && !slices.Contains(twoLevel, p.Mechanism) && (p.Mechanism != grr || !p.IsSet()):
		// With a dictionary, memoized grr has a name of its own: l-grr.
		return fmt.Errorf("%s memoizes nothing: remove epsilon_inf, or choose auto, %s", p.Mechanism, strings.Join(longitudinal, ", "))
	}
	if err := CheckEpsilon("epsilon_inf", p.EpsilonInf); err != nil {
		return err
	}
	if p.Epsilon >= p.EpsilonInf {
		return fmt.Errorf("epsilon %v is not below epsilon_inf %v, so reports would add no fresh noise: try half of epsilon_inf", p.Epsilon, p.EpsilonInf)
	}
	return nil
}

const (
	maxRows  = 1 << 12
	maxWidth = 1 << 16
	maxOrder = 1447 // the largest prime whose projective plane fits MaxCounters
)

// check refuses Params that are incomplete or out of range, or that set a
// parameter which their mechanism does not use.
func (p Params) check() error {
	if err := p.checkBasics(); err != nil {
		return err
	}
	// Each parameter is cleared once it is checked, so any that remains is unused.
	rest := p
	rest.Mechanism, rest.Epsilon, rest.EpsilonInf, rest.Values = "", 0, 0, 0
	if p.Mechanism != flags && !p.IsMean() {
		rest.Padding = 0
	}
	switch p.Mechanism {
	case flags:
		if most := min(p.Values, maxRun); p.Run < 1 || p.Run > most {
			return fmt.Errorf("run is %d: it must be from 1 to %d", p.Run, most)
		}
		rest.Run = 0
	case piecewise:
		if p.Levels < 3 || p.Levels > maxLevels || p.Levels%2 == 0 || p.Levels >= MaxCounters/p.Values {
			return fmt.Errorf("levels is %d: it must be odd and from 3 to %d, and need at most %d counters for %d groups", p.Levels, maxLevels, MaxCounters, p.Values)
		}
		rest.Levels = 0
	case privset:
		if most := p.maxSubset(); p.Subset < 1 || p.Subset > most {
			return fmt.Errorf("subset is %d: it must be from 1 to %d", p.Subset, most)
		}
		rest.Subset, rest.Groups = 0, 0
	case ss:
		if p.Subset < 1 || p.Subset > p.domain()/2 {
			return fmt.Errorf("subset is %d: it must be from 1 to %d", p.Subset, p.domain()/2)
		}
		rest.Subset = 0
	case pgr:
		if err := checkOrder("field", p.Field); err != nil {
			return err
		}
		rest.Field = 0
	case olh, loloha:
		if err := checkOrder("hash_range", p.HashRange); err != nil {
			return err
		}
		rest.HashRange = 0
	}
	if p.sketched() {
		if p.Rows < 1 || p.Rows > maxRows || p.Width < 2 || p.Width > maxWidth {
			return fmt.Errorf("a sketch of %d rows and width %d is out of range: use 1 to %d rows and a width of 2 to %d", p.Rows, p.Width, maxRows, maxWidth)
		}
		if p.Mechanism == hcms && p.Width&(p.Width-1) != 0 {
			return fmt.Errorf("width is %d: hcms needs a power of two", p.Width)
		}
		rest.Rows, rest.Width, rest.Seed = 0, 0, 0
	}
	if rest != (Params{}) {
		return fmt.Errorf("%s is given a parameter of another mechanism: remove it", p.Mechanism)
	}
	return nil
}

func checkOrder(name string, order int) error {
	if order > maxOrder || !projective.IsPrime(order) {
		return fmt.Errorf("%s is %d: it must be a prime from 2 to %d", name, order, maxOrder)
	}
	return nil
}
