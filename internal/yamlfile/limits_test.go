package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

func TestEveryWayToWriteEntriesIsCounted(t *testing.T) {
	for _, entry := range []string{"a,", "- a\n", "-\u2028", "a:\n", "? a\n", "[", "{", "#\n"} {
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			wide, err := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(entry)
			if err != nil || checkText("f", []byte(strings.Repeat(wide, maxEntries+1))) == nil {
				t.Errorf("too many of %q passed in UTF-16: %v", entry, err)
			}
		}
		if checkText("f", []byte(strings.Repeat(entry, maxEntries+1))) == nil {
			t.Errorf("too many of %q passed", entry)
		}
	}
	if err := checkText("f", []byte(strings.Repeat("-1:2,", maxEntries))); err != nil {
		t.Errorf("dashes and colons inside values were counted: %v", err)
	}
}

// chain anchors each level of a text on the level before it.
func chain(levels int, format string) string {
	text := "a0: &a0 [x]\n"
	for level := 1; level <= levels; level++ {
		text += fmt.Sprintf("a%d: &a%[1]d %s\n", level, strings.ReplaceAll(format, "*", fmt.Sprint("*a", level-1)))
	}
	return text
}

func TestCostlyTreesAreRefused(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"doubling aliases": {chain(40, "[*, *]"), "f:21: aliases add more"},
		"a repeated text":  {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 65) + "]", "f:2: aliases add more"},
		"a cycle":          {"a: &a [*a]", "f:1: the alias *a is inside its own anchor"},
		"deep brackets":    {strings.Repeat("[", 65) + strings.Repeat("]", 65), "f:1: entries nest"},
		"deep merges":      {chain(70, "{<<: *}"), "entries nest"},
		"many fields":      {"{" + strings.Repeat("a,", maxKeys+1) + "}", "f:1: there are more than 10000 fields"},
		"modest aliases":   {chain(10, "[*, *]"), "<nil>"},
	} {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(c.text), &document); err != nil {
			t.Fatal(err)
		}
		if err := checkTree("f", document.Content[0]); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s gave %v, want %q", name, err, c.want)
		}
	}
}
