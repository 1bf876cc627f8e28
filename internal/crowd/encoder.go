package crowd

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/privacy"
)

// Blank is the value of a report that only pads a device's traffic. It belongs to no crowd.
const Blank = ""

// Encoder turns a text into the values that a device reports.
type Encoder struct {
	// Reports is how many reports a device sends, whatever its text.
	Reports int
	// Separator, if set, cuts a text into fragments, which lose the spaces around them.
	Separator string
	// Filter, if set, blanks the fragments that it does not match.
	Filter *regexp.Regexp
	// Rate is the chance that a device takes part. One that does not sends blanks, so that nobody can tell which it is.
	Rate float64
	// Cut shortens a fragment to what a report holds.
	Cut func(string) string
}

// Values gives one value for each report: distinct fragments, chosen at random if there are too
// many, then blanks. They are distinct so that a device adds at most one report to any crowd.
func (e Encoder) Values(random *privacy.Rand, text string) []string {
	values := make([]string, e.Reports)
	if random.Float64() >= e.Rate {
		return values
	}
	fragments := e.Fragments(text)
	random.Shuffle(len(fragments), func(i, j int) { fragments[i], fragments[j] = fragments[j], fragments[i] })
	copy(values, fragments)
	return values
}

// Sends reports whether a value is one that a device could have sent, other than a blank.
func (e Encoder) Sends(value string) bool {
	return value != Blank && e.Cut(value) == value && (e.Filter == nil || e.Filter.MatchString(value))
}

// Fragments gives all that a device could send of a text.
func (e Encoder) Fragments(text string) []string {
	pieces := []string{text}
	if e.Separator != "" {
		pieces = strings.Split(text, e.Separator)
	}
	fragments := pieces[:0]
	for _, piece := range pieces {
		if e.Separator != "" {
			piece = strings.TrimSpace(e.Cut(strings.TrimSpace(piece)))
		}
		piece = e.Cut(piece)
		if e.Sends(piece) {
			fragments = append(fragments, piece)
		}
	}
	slices.Sort(fragments)
	return slices.Compact(fragments)
}
