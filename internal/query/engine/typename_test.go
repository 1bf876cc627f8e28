package engine

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzTypeNames(f *testing.F) {
	seeds := []string{"a", "NULL", `"NULL",`, `"`, "a, (b)[]", "cpu[0]", "n (INTEGER)", "ENUM('", "')", "BIT", "DOUBLE)",
		"TIMESTAMP WITH TIME ZONE", "TIMESTAMP_NS", "STRUCT(", "MAP(,)", "a\nb"}
	for i, seed := range seeds {
		f.Add(seed, seeds[(i+1)%len(seeds)])
	}
	word := regexp.MustCompile(`^[A-Za-z_]\w*$`)
	f.Fuzz(func(t *testing.T, a, b string) {
		commonType([]string{a, b}) // No text may make it panic.
		if !utf8.ValidString(a) || !utf8.ValidString(b) {
			return
		}
		// DuckDB quotes every name but a plain word, and some of those too.
		if !word.MatchString(a) {
			a = identifier(a)
		}
		b = identifier(b)
		nested := func(x, y, z string) string {
			return fmt.Sprintf("STRUCT(%[1]s STRUCT(%[2]s %[3]s, c %[4]s)[], %[2]s MAP(VARCHAR, STRUCT(%[1]s %[5]s)))", a, b, x, y, z)
		}
		enum := "ENUM(" + literals([]string{a, b}) + ")"
		read := func(stored string) string { return part{parquet: true, widened: true}.readType(Column{stored: stored}) }
		first, second := read(nested("INTEGER[3]", noType, enum)), read(nested(noType+"[]", "TIMESTAMP_NS", noType))
		want := nested("BIGINT[]", "TIMESTAMP", "VARCHAR")
		if got, agree := commonType([]string{first, noType, second}); !agree || got != want {
			t.Errorf("merging %s and %s gave %q, want %s", first, second, got, want)
		}
		if got := fillUntyped(first, "TIMESTAMP"); got != want {
			t.Errorf("filling %s gave %s", first, got)
		}
		for _, other := range []string{nested("DATE[]", noType, noType), strings.Replace(second, b+" MAP", identifier(b)+" MAP", 1)} {
			if got, agree := commonType([]string{first, other}); agree {
				t.Errorf("%s and %s were merged into %s", first, other, got)
			}
		}
		if holdsType(want, noType) || !isUsable(want) || hasUnstableText(want) {
			t.Errorf("a name in %s was taken for a type", want)
		}
		if rare := nested("INTERVAL", enum, "DATE"); isUsable(rare) || !hasUnstableText(rare) {
			t.Errorf("a name in %s hid a type", rare)
		}
	})
}
