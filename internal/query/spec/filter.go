package spec

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// A List is values as they were typed, so `no` and `1.10` stay text. A single
// value may stand for a list of one.
type List []string

// UnmarshalYAML implements yaml.Unmarshaler.
func (l *List) UnmarshalYAML(node *yaml.Node) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	*l = make(List, 0, len(items))
	for _, item := range items {
		if item.Kind == yaml.AliasNode {
			item = item.Alias
		}
		if item.Kind != yaml.ScalarNode {
			return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: expected a value, or a list such as [a, b]", item.Line)}}
		}
		if blank := item.Tag == "!!null" && item.Value == ""; !blank {
			*l = append(*l, item.Value)
		}
	}
	return nil
}

// A Filter keeps the rows whose column passes every test that is set. A missing
// value passes only Missing and IsNot.
type Filter struct {
	Column  string  `yaml:"column"`
	Is      List    `yaml:"is"`
	IsNot   List    `yaml:"is_not"`
	Above   *string `yaml:"above"`
	AtLeast *string `yaml:"at_least"`
	Below   *string `yaml:"below"`
	AtMost  *string `yaml:"at_most"`
	Missing *bool   `yaml:"missing"`
}

// A Test compares a column with values.
type Test struct {
	// Field is the test's name in the file, and Operator its name in SQL.
	Field, Operator string
	Values          List
}

// Tests returns the comparisons that are set.
func (f Filter) Tests() []Test {
	one := func(value *string) List {
		if value == nil {
			return nil
		}
		return List{*value}
	}
	var tests []Test
	for _, test := range []Test{
		{"is", "IN", f.Is}, {"is_not", "NOT IN", f.IsNot},
		{"above", ">", one(f.Above)}, {"at_least", ">=", one(f.AtLeast)},
		{"below", "<", one(f.Below)}, {"at_most", "<=", one(f.AtMost)},
	} {
		if test.Values != nil {
			tests = append(tests, test)
		}
	}
	return tests
}
