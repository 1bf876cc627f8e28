package config

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/hushgram/hushgram/privacy"
)

// stringType is any text. It has no labels and no cells, because its mechanism hashes the text.
type stringType struct{ baseType }

func (stringType) name() string                        { return TypeString }
func (stringType) fields() []string                    { return []string{"max_bytes", "candidates"} }
func (stringType) setDefaults(d *Definition)           { d.MaxBytes = cmp.Or(d.MaxBytes, DefaultMaxBytes) }
func (stringType) labels(*Definition) ([]string, bool) { return nil, false }

func (stringType) check(d *Definition) error {
	_, err := indexList("candidates", d.Candidates, d.MaxBytes)
	return cmp.Or(checkRange("max_bytes", d.MaxBytes, utf8.UTFMax, MaxValueBytes), err)
}

func (stringType) item(v *Version, x Value) (privacy.Item, error) {
	return privacy.Item{Text: Cut(x.Text, v.MaxBytes)}, nil
}

// Cut gives the text that a string metric counts for text: valid UTF-8 in form NFC, cut to
// maxBytes without splitting a code point or separating a letter from its accents.
func Cut(text string, maxBytes int) string {
	text = normalize(strings.ToValidUTF8(text, string(utf8.RuneError)))
	if len(text) <= maxBytes {
		return text
	}
	end := maxBytes
	for end > 0 && (!utf8.RuneStart(text[end]) || !norm.NFC.PropertiesString(text[end:]).BoundaryBefore()) {
		end--
	}
	return text[:end]
}
