package engine

import (
	"regexp"
	"slices"
	"strings"
)

// A file chooses the names of its fields, and a name may look like a type. So the text of a type is
// only ever searched and rewritten token by token.

// noType is what DuckDB calls Arrow's null type.
const noType = `"NULL"`

var (
	// typeToken matches one part of a type. A field's name includes the space after it, so it never equals a type.
	typeToken = regexp.MustCompile(`(?s)TIME(STAMP)? WITH TIME ZONE|ENUM\(('[^']*'|, )*\)|\[\d*\]|("[^"]*")+ ?|\w+ ?|.`)
	fieldName = regexp.MustCompile(`^(("[^"]*")+|\w+) `)
)

// holdsType says whether a type is, or contains, one of the given ones.
func holdsType(stored string, types ...string) bool {
	return slices.ContainsFunc(typeToken.FindAllString(stored, -1), func(token string) bool { return slices.Contains(types, token) })
}

// fillUntyped puts a type wherever another has none.
func fillUntyped(stored, with string) string {
	return typeToken.ReplaceAllStringFunc(stored, func(token string) string {
		if token == noType {
			return with
		}
		return token
	})
}

// commonType merges types that differ only where some have none.
func commonType(types []string) (common string, agree bool) {
	types = slices.Compact(slices.DeleteFunc(slices.Clone(types), func(t string) bool { return t == noType }))
	if len(types) < 2 {
		return append(types, noType)[0], true
	}
	around, _ := splitType(types[0])
	inner := make([][]string, len(around)-1)
	for _, t := range types {
		own, children := splitType(t)
		if !slices.Equal(own, around) {
			return "", false
		}
		for i, child := range children {
			inner[i] = append(inner[i], child)
		}
	}
	common = around[0]
	for i, children := range inner {
		child, agree := commonType(children)
		if !agree {
			return "", false
		}
		common += child + around[i+1]
	}
	return common, true
}

// splitType returns the types directly inside a list, a struct or a map, and the text before, between and after them.
func splitType(stored string) (around, children []string) {
	if item, isList := strings.CutSuffix(stored, "[]"); isList {
		return []string{"", "[]"}, []string{item}
	}
	kind, fields, _ := strings.Cut(stored, "(")
	if kind != "STRUCT" && kind != "MAP" {
		return []string{stored}, nil
	}
	before, start, depth := kind+"(", 0, 0
	for _, at := range typeToken.FindAllStringIndex(fields, -1) {
		switch token := fields[at[0]:at[1]]; {
		case depth == 0 && (token == "," || token == ")"):
			field, name := strings.TrimPrefix(fields[start:at[0]], " "), ""
			if kind == "STRUCT" {
				name = fieldName.FindString(field)
			}
			around, children = append(around, before+name), append(children, field[len(name):])
			before, start = ", ", at[1]
		case token == "(":
			depth++
		case token == ")":
			depth--
		}
	}
	return append(around, ")"), children
}
