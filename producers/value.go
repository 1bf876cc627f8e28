package producers

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

// Longer text is cut at once, so that no value takes noticeably longer to send than another.
// Normalizing shrinks text to no less than a third, so the cut changes no result.
const maxTextBytes = 4 * config.MaxValueBytes

// Value is what a device saw. Make one with [Text], [Bool], [Number], [Flags] or [Written].
// The zero Value says that nothing happened, and counts as the metric's default.
type Value struct{ raw machine.Value }

func ofKind(k machine.Kind, text string) Value { return Value{machine.Value{Kind: k, Text: text}} }

// Text is the value of an enum or string metric. It is cut at 4 KiB.
func Text(text string) Value { return ofKind(machine.Text, clip(text, maxTextBytes)) }

// Bool is the value of a boolean metric.
func Bool(on bool) Value { return ofKind(machine.Bool, strconv.FormatBool(on)) }

// Number is the value of a number or mean metric.
func Number(x float64) Value { return Value{machine.Value{Kind: machine.Number, Number: x}} }

// Flags is the value of a set metric: the flags that are on. The list is cut at 64 KiB.
func Flags(flags ...string) Value {
	return ofKind(machine.Flags, clip(strings.Join(flags, ","), machine.MaxFlagsBytes))
}

// Written is a value of any type as a person types it: "walking", "12.5", "wifi,gps" or "true;os=linux".
// A [Rule] applies to its meaning, so "2" adds 2 under [Sum].
func Written(text string) Value { return ofKind(machine.Written, clip(text, machine.MaxFlagsBytes)) }

// By adds the device's value for one dimension of a breakdown. A metric has at most four, and a fifth is ignored.
// For an observed metric, observe Value{}.By(…) at the start, so that idle devices have their dimensions too.
func (v Value) By(dimension, value string) Value {
	v.raw.SetDimension(clip(dimension, maxTextBytes), clip(value, maxTextBytes))
	return v
}

// String gives the value as [Written] takes it.
func (v Value) String() string {
	text := v.raw.Plain()
	for _, d := range v.raw.Dimensions[:v.raw.Used] {
		text += ";" + d.Name + "=" + d.Value
	}
	return text
}

// clip cuts text to at most limit bytes, without splitting a character.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > limit-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}
