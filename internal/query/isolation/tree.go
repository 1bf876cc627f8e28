package isolation

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A node is an object in DuckDB's syntax tree. A nil node is an absent one.
type node map[string]any

// A Statement is the syntax tree of one SELECT statement.
type Statement struct {
	root node
	// encoded is what root was parsed from, and gives a fresh copy to rewrite.
	encoded string
}

// Parse reads the result of DuckDB's json_serialize_sql. It must be made without
// skip_empty, which drops the empty grouping set of a ROLLUP.
func Parse(encoded string) (Statement, error) {
	parsed, err := decode(encoded)
	if err != nil {
		return Statement{}, fmt.Errorf("its syntax tree cannot be read; simplify it: %w", err)
	}
	if len(parsed.list("statements")) != 1 {
		return Statement{}, errors.New(strings.TrimPrefix(parsed.text("error_message")+"; write one SELECT statement", "; "))
	}
	return Statement{parsed.children("statements")[0], encoded}, nil
}

func decode(encoded string) (n node, err error) {
	decoder := json.NewDecoder(strings.NewReader(encoded))
	decoder.UseNumber() // Constants must keep every digit.
	err = decoder.Decode(&n)
	return n, err
}

// Tables lists the names that the statement reads from, in a fixed order.
func (s *Statement) Tables() []string { return s.root.collect("table_name") }

// Columns lists the names that the statement uses for columns.
func (s *Statement) Columns() []string { return s.root.collect("column_names", "using_columns") }

// Aliases lists the names that the statement gives with AS.
func (s *Statement) Aliases() []string {
	return s.root.collect("alias", "aliases", "column_name_alias")
}

// CheckSources refuses a statement that reads a file, or anything else by a name
// that cannot be a declared one. Unlike [Prove], it can run before DuckDB binds it.
func (s *Statement) CheckSources() error {
	for _, name := range s.Tables() {
		if strings.Contains(name, ".") {
			return undeclared(name)
		}
	}
	if schemas := s.root.collect("schema_name"); len(schemas) > 0 {
		return undeclared(schemas[0])
	}
	var err error
	s.root.walk(func(field string, value any) {
		call, _ := value.(map[string]any)
		if name := fold(node(call).text("function_name")); field == "function" && call != nil && !tableFunctions[name] {
			err = undeclared(name)
			if strings.HasPrefix(name, "json_") {
				err = fmt.Errorf("%s fails on a row that is not JSON; use unnest(json_keys(j)) or unnest(j ->> '$[*]')", name)
			}
		}
	})
	return err
}

// collect lists the texts in the given fields, at any depth.
func (n node) collect(fields ...string) (texts []string) {
	n.walk(func(field string, value any) {
		if text, _ := value.(string); text != "" && slices.Contains(fields, field) {
			texts = append(texts, text)
		}
	})
	return texts
}

// walk visits the value of every field, and every item of a list, at any depth.
func (n node) walk(visit func(field string, value any)) {
	walkValue("", map[string]any(n), visit)
}

func walkValue(field string, value any, visit func(field string, value any)) {
	visit(field, value)
	items, _ := value.([]any)
	for _, item := range items {
		walkValue(field, item, visit)
	}
	// A ledger identifies a view by its inputs in this order, so it must not change.
	fields, _ := value.(map[string]any)
	keys := slices.Sorted(maps.Keys(fields))
	slices.SortStableFunc(keys, func(a, b string) int { return slices.Index(clauseOrder, a) - slices.Index(clauseOrder, b) })
	for _, key := range keys {
		walkValue(key, fields[key], visit)
	}
}

// clauseOrder is the order in which DuckDB writes the fields that can hold a query.
var clauseOrder = strings.Fields(`modifiers cte_map select_list from_table where_clause group_expressions having qualify
	left right condition subquery child children partitions orders filter order_bys input lower upper case_checks when_expr then_expr else_expr`)

// jsonList converts nodes or texts to the types that decoding JSON gives.
func jsonList[T node | string](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
		if n, ok := list[i].(node); ok {
			list[i] = map[string]any(n)
		}
	}
	return list
}

func (n node) text(field string) string {
	text, _ := n[field].(string)
	return text
}

func (n node) flag(field string) bool { return n[field] == true }

func (n node) child(field string) node {
	child, _ := n[field].(map[string]any)
	return child
}

func (n node) list(field string) []any {
	items, _ := n[field].([]any)
	return items
}

func (n node) children(field string) (children []node) {
	for _, item := range n.list(field) {
		child, _ := item.(map[string]any)
		children = append(children, child)
	}
	return children
}

func (n node) texts(field string) (texts []string) {
	for _, item := range n.list(field) {
		text, _ := item.(string)
		texts = append(texts, text)
	}
	return texts
}

// allowOnly refuses a node that uses any field but the given ones, so that syntax
// which a later DuckDB adds is refused until it is understood.
func (n node) allowOnly(fields string) error {
	known := strings.Fields("type class alias query_location " + fields)
	for _, field := range slices.Sorted(maps.Keys(n)) {
		if !slices.Contains(known, field) && !empty(n[field]) {
			return unsupported(field)
		}
	}
	return nil
}

func empty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == false
}

// refusals explains the parts of the tree that people are likely to try.
var refusals = map[string]string{
	"sample":               "SAMPLE lets one device displace another's rows, which noise cannot hide; to read fewer, filter on a hash of the device",
	"RECURSIVE_CTE_NODE":   "WITH RECURSIVE cannot be proved to keep devices apart; write out each step",
	"PIVOT":                "PIVOT and UNPIVOT cannot be proved to keep devices apart; use aggregates with FILTER and GROUP BY the device, or UNION ALL",
	"ASOF":                 "ASOF JOIN breaks ties by the order of all devices' rows; use LATERAL (SELECT ... WHERE b.id = a.id AND b.t <= a.t ORDER BY b.t DESC LIMIT 1)",
	"COLLATE":              "COLLATE lets the order of all devices' rows choose among spellings; use lower or strip_accents",
	"POSITIONAL":           "POSITIONAL JOIN pairs the rows of different devices; join on the device column",
	"POSITIONAL_REFERENCE": "a position such as #1 is not supported; name the column",
	"STAR":                 "*, ALL and COLUMNS(...) are not supported inside an expression; name the columns",
	"OPERATOR_UNPACK":      "*COLUMNS(...) is not supported; name the columns",
	"columns":              "COLUMNS(...) is not supported; name the columns, or use * with EXCLUDE",
}

func unsupported(construct string) error {
	if text, ok := refusals[construct]; ok {
		return errors.New(text)
	}
	return fmt.Errorf("it uses what DuckDB calls %q, which cannot be proved to keep devices apart; write the view without it", construct)
}

// fold is a name as DuckDB compares it, ignoring the case of ASCII letters only.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, name)
}

// SameName says whether DuckDB takes two names for the same one.
func SameName(a, b string) bool { return fold(a) == fold(b) }

func containsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return SameName(name, other) })
}
