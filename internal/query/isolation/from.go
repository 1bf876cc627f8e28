package isolation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// from proves a FROM clause. where is a condition that all of its rows must pass.
func (p *prover) from(n node, env environment, where node) (r relation, err error) {
	name, fields := "", ""
	switch kind := n.text("type"); kind {
	case "EMPTY":
		return r, n.allowOnly("")
	case "JOIN":
		env.outermost = false
		return p.join(n, env, where)
	case "BASE_TABLE":
		name, fields = n.text("table_name"), "table_name"
		if schema := n.text("schema_name"); schema != "" {
			return r, undeclared(schema + "." + name)
		}
		if with, isCTE := env.ctes[fold(name)]; isCTE {
			r, n["table_name"] = with.relation, with.alias
		} else {
			r, err = p.source(name)
		}
	case "SUBQUERY":
		fields = "subquery"
		r, err = p.statement(n.child("subquery"), env)
	case "EXPRESSION_LIST":
		fields = "values"
		r, err = p.values(n, env)
	case "TABLE_FUNCTION":
		name, fields = n.child("function").text("function_name"), "function with_ordinality"
		r, err = p.tableFunction(n, env)
	default:
		err = unsupported(kind)
	}
	if err := cmp.Or(err, n.allowOnly("column_name_alias "+fields)); err != nil {
		return r, err
	}
	r, err = r.withNames(n.texts("column_name_alias"))
	alias, names := p.newAlias(), make([]string, len(r.columns))
	for i := range r.columns {
		c := &r.columns[i]
		c.table, c.reference, names[i] = cmp.Or(n.text("alias"), name), columnReference(alias, c.Name), c.Name
	}
	n["alias"], n["column_name_alias"] = alias, jsonList(names)
	return r, err
}

func (p *prover) values(n node, env environment) (r relation, err error) {
	for _, row := range n.list("values") {
		cells := node{"cells": row}.children("cells")
		if err := p.expressions(cells, &scope{environment: env}); err != nil {
			return r, err
		}
		for i := len(r.columns); i < len(cells); i++ {
			r.columns = append(r.columns, column{Column: Column{Name: "col" + strconv.Itoa(i)}})
		}
	}
	return r, nil
}

// tableFunctions holds the table functions that read only their arguments. Each gives one column, of its own name.
var tableFunctions = set("range generate_series unnest")

func (p *prover) tableFunction(n node, env environment) (r relation, err error) {
	call := n.child("function")
	name, arguments := fold(call.text("function_name")), call.children("children")
	if !tableFunctions[name] {
		return r, undeclared(name)
	}
	if name == "unnest" && len(arguments) != 1 {
		return r, errors.New("unnest in FROM may take one list only; unnest each list by itself")
	}
	if n.text("with_ordinality") == "WITH_ORDINALITY" {
		// DuckDB numbers the rows with a window, which a lateral join need not restart.
		return r, errors.New("WITH ORDINALITY may number the rows of several devices together; index the list with FROM range(1, 101) t(i) WHERE i <= len(list)")
	}
	r.columns = []column{{Column: Column{Name: name}}}
	return r, cmp.Or(call.allowOnly("function_name children order_bys"), call.child("order_bys").allowOnly(""),
		p.expressions(arguments, &scope{environment: env, seesOuter: env.outermost}))
}

// joinKinds says whose rows stay without a match, and whether only the left
// side's columns come out.
var joinKinds = map[string]struct{ keepsLeft, keepsRight, filters bool }{
	"INNER": {}, "LEFT": {keepsLeft: true}, "RIGHT": {keepsRight: true}, "FULL": {keepsLeft: true, keepsRight: true},
	"SEMI": {filters: true}, "ANTI": {filters: true},
}

func (p *prover) join(n node, env environment, where node) (relation, error) {
	method := n.text("ref_type")
	kind, known := joinKinds[n.text("join_type")]
	if !known {
		return relation{}, unsupported(n.text("join_type"))
	}
	if !slices.Contains([]string{"REGULAR", "CROSS", "NATURAL"}, method) {
		return relation{}, unsupported(method)
	}
	if n.text("join_type") != "INNER" {
		where = nil // Here WHERE comes too late to decide which rows match.
	}
	left, err := p.from(n.child("left"), env, where)
	if err := cmp.Or(err, n.allowOnly("left right condition join_type ref_type using_columns")); err != nil {
		return relation{}, err
	}
	right, err := p.from(n.child("right"), (&scope{environment: env, relation: left}).inner(), where)
	if err != nil {
		return relation{}, err
	}
	for _, c := range right.columns {
		if left.tableAlias(c.table) != "" {
			return relation{}, fmt.Errorf("two tables of a join are named %q; rename one with AS", c.table)
		}
	}
	both := &scope{environment: env, relation: relation{slices.Concat(left.columns, right.columns), left.private || right.private}}
	if err := p.expression(n.child("condition"), both); err != nil {
		return relation{}, err
	}
	columns, err := joinedColumns(n, left.columns, right.columns)
	if err != nil {
		return relation{}, err
	}
	joined, matched := &scope{relation: relation{columns, both.private}}, false
	for _, pair := range equalities(where) {
		joined.resolve(pair[0])
	}
	for _, pair := range append(equalities(n.child("condition")), equalities(where)...) {
		l, r := left.column(pair[0]), right.column(pair[1])
		if !p.sameDevice(l, r) {
			continue
		}
		matched = true
		if kind.keepsLeft && kind.keepsRight && l.reference != nil && r.reference != nil {
			id := coalesced(l, r) // Every row of a full join has one of the two ids.
			id.table, id.hidden = "", true
			joined.columns = append(joined.columns, id)
		}
	}
	switch {
	case left.private && right.private && !matched:
		return relation{}, errors.New("a join can pair the rows of different devices; require their device columns to be equal, with USING or a plain = outside any OR. " +
			"Both need the same type, which a table's types can set. If one is a public lookup table, set public: true on it")
	case !left.private && right.private && (kind.keepsLeft || kind.filters), left.private && !right.private && kind.keepsRight:
		return relation{}, errors.New("an outer, SEMI or ANTI join keeps a public row by what all devices hold; put the devices' table first, and use JOIN or LEFT JOIN")
	}
	if kind.filters {
		return left, nil
	}
	return joined.relation, nil
}

// coalesced describes COALESCE(a, b).
func coalesced(a, b column) column {
	c := either(a, b)
	c.reference = operator("OPERATOR_COALESCE", a.reference, b.reference)
	return c
}

// joinedColumns lists a join's columns, and rewrites USING or NATURAL as ON. One
// column stands for each shared pair, in the place of the left one, and the pair
// then needs its tables' names.
func joinedColumns(n node, left, right []column) ([]column, error) {
	kind, shared := joinKinds[n.text("join_type")], n.texts("using_columns")
	if err := checkPlaces("NATURAL JOIN", slices.Concat(left, right)); err != nil && n.text("ref_type") == "NATURAL" {
		return nil, err
	}
	for _, c := range left {
		if _, count := lookup(right, "", c.Name); n.text("ref_type") == "NATURAL" && count > 0 && !c.hidden {
			shared = append(shared, c.Name)
		}
	}
	left, right = slices.Clone(left), slices.Clone(right)
	merged, conditions := map[int]column{}, []node{}
	for _, name := range shared {
		matches := func(c column) bool { return c.isNamed("", name) }
		l, r := onlyIndex(left, matches), onlyIndex(right, matches)
		if l < 0 || r < 0 {
			return nil, errors.New("a column of USING or of a natural join is not on each side exactly once; join with ON")
		}
		c := left[l]
		if kind.keepsLeft && kind.keepsRight {
			c = coalesced(left[l], right[r])
		} else if kind.keepsRight {
			c = right[r]
		}
		c.table, left[l].hidden, right[r].hidden = "", true, true
		merged[l] = c
		conditions = append(conditions, node{"class": "COMPARISON", "type": "COMPARE_EQUAL", "left": map[string]any(left[l].reference), "right": map[string]any(right[r].reference)})
	}
	if len(conditions) > 0 {
		n["ref_type"], n["using_columns"] = "REGULAR", []any{}
		n["condition"] = map[string]any{"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": jsonList(conditions)}
	} else if n.text("ref_type") == "NATURAL" {
		return nil, errors.New("the sides of a natural join share no column; join with ON")
	}
	var columns []column
	for i, c := range slices.Concat(left, right) {
		if m, ok := merged[i]; ok {
			columns = append(columns, m)
		}
		if i < len(left) && kind.keepsRight || i >= len(left) && kind.keepsLeft {
			c.id = min(c.id, idOrNull)
		}
		columns = append(columns, c)
	}
	return columns, nil
}
