package generate

import (
	"fmt"
	"strings"
	"unicode"
)

var (
	goReserved     = []string{"device", "value", "flags"}
	pythonReserved = strings.Fields(`self value and as assert async await break class continue def del elif else except finally
		for from global if import in is lambda nonlocal not or pass raise return try while with yield`)
)

// scope hands out identifiers, and numbers those that would otherwise repeat.
type scope map[string]bool

func newScope(reserved ...string) scope {
	s := scope{}
	for _, name := range reserved {
		s[name] = true
	}
	return s
}

func (s scope) add(wanted string) string {
	name := wanted
	for n := 2; s[name]; n++ {
		name = fmt.Sprintf("%s_%d", wanted, n)
	}
	s[name] = true
	return name
}

// addExported is add for a Go type. Its prefix keeps it apart from the functions, which begin with Report and Observe.
func (s scope) addExported(wanted string) string {
	if wanted == "" || !unicode.IsUpper(rune(wanted[0])) || strings.HasPrefix(wanted, "Report") || strings.HasPrefix(wanted, "Observe") {
		wanted = "Metric" + wanted
	}
	return s.add(wanted)
}

// camelCase keeps the letters and digits of a text. An underscore parts two numbers, so that 1.10 and 11.0 stay readable.
func camelCase(text string) string {
	var name []rune
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		letters := []rune(word)
		if len(name) > 0 && unicode.IsDigit(name[len(name)-1]) && unicode.IsDigit(letters[0]) {
			name = append(name, '_')
		}
		letters[0] = unicode.ToUpper(letters[0])
		name = append(name, letters...)
	}
	return string(name)
}

// snakeCase takes the name of a metric or a dimension, which is ASCII.
func snakeCase(name string) string {
	name = strings.ToLower(strings.ReplaceAll(name, "-", "_"))
	if !unicode.IsLetter(rune(name[0])) {
		return "n" + name
	}
	return name
}
