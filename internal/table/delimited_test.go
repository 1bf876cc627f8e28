package table

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestALineIsSplitAtEachDelimiterAndNowhereElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delimiter := rapid.SampledFrom([]byte{',', ';', '\t', '|', noDelimiter}).Draw(t, "delimiter")
		// Bytes that differ from the delimiter in one bit are the likeliest to pass for it.
		alike := rapid.SampledFrom([]byte{delimiter, delimiter ^ 1, delimiter ^ 0x80, 0, 0xff})
		line := string(rapid.SliceOfN(rapid.OneOf(alike, rapid.Byte()), 0, 40).Draw(t, "line"))
		if got, want := appendCells(nil, line, delimiter), strings.Split(line, string(delimiter)); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
