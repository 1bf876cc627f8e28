package config

import (
	"errors"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/privacy"
)

// booleanType is true or false. Its default is false.
type booleanType struct{ baseType }

func (booleanType) name() string                        { return TypeBoolean }
func (booleanType) fields() []string                    { return []string{"dimensions", "closed"} }
func (booleanType) labels(*Definition) ([]string, bool) { return []string{"false", "true"}, false }

func (booleanType) parse(text string) (Value, error) {
	on, ok := ParseBool(text)
	if !ok {
		return Value{}, errors.New("the value is not a boolean; send true or false")
	}
	return Value{Text: strconv.FormatBool(on)}, nil
}

func (booleanType) item(v *Version, x Value) (privacy.Item, error) {
	return v.cellItem(x, func(x Value) (int, bool) {
		if on, _ := ParseBool(x.Text); on {
			return 1, true
		}
		return 0, true
	})
}

// ParseBool reads true, yes, on or 1, and false, no, off or 0, in any case.
func ParseBool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}
