package isolation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// from proves a FROM clause. where is a condition that all of its rows must pass.
func (p *prover) from(n node, env environment, where node) (r relation, err error) {
	name, fields := "", ""
	switch kind := n.text("type"); kind {
	case "EMPTY":
		return r, n.only("")
	case "JOIN":
		return p.join(n, env, where)
	case "BASE_TABLE":
		name, fields = n.text("table_name"), "table_name"
		if schema := n.text("schema_name"); schema != "" {
			return r, undeclared(schema + "." + name)
		}
		var isCTE bool
		if r, isCTE = env.ctes[fold(name)]; !isCTE {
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
		err = unknown(kind)
	}
	if err := cmp.Or(err, n.only("column_name_alias "+fields)); err != nil {
		return r, err
	}
	name = cmp.Or(n.text("alias"), name)
	if fold(name) == "alias" || strings.HasPrefix(fold(name), unnamedTable) {
		return r, fmt.Errorf("DuckDB gives the name %q a meaning of its own; give the table another with AS", name)
	}
	return r.named(name, n.texts("column_name_alias"))
}

func (p *prover) values(n node, env environment) (r relation, err error) {
	for _, row := range n.list("values") {
		cells, _ := row.([]any)
		if err := p.expressions(nodes(cells), &scope{environment: env}); err != nil {
			return r, err
		}
		for i := len(r.columns); i < len(cells); i++ {
			r.columns = append(r.columns, column{Column: Column{Name: "col" + strconv.Itoa(i)}})
		}
	}
	return r, nil
}

const jsonColumns = "key value type atom id parent fullkey path"

// rowMakers holds the columns of the table functions that read only their arguments.
var rowMakers = map[string]string{
	"range": "range", "generate_series": "generate_series", "unnest": "unnest", "json_each": jsonColumns, "json_tree": jsonColumns,
}

func (p *prover) tableFunction(n node, env environment) (r relation, err error) {
	call := n.child("function")
	name, arguments := fold(call.text("function_name")), call.children("children")
	names := strings.Fields(rowMakers[name])
	if len(names) == 0 {
		return r, undeclared(name)
	}
	if name == "unnest" && len(arguments) != 1 {
		return r, errors.New("unnest in FROM may take one list only; unnest each list by itself")
	}
	if n.text("with_ordinality") == "WITH_ORDINALITY" {
		// DuckDB numbers the rows with a window, which a lateral join need not restart.
		return r, errors.New("WITH ORDINALITY may number the rows of several devices together; use range(1, len(list) + 1) and index the list")
	}
	for _, name := range names {
		r.columns = append(r.columns, column{Column: Column{Name: name}})
	}
	return r, cmp.Or(call.only("function_name children order_bys"), p.expressions(arguments, &scope{environment: env}))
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
		return relation{}, unknown(n.text("join_type"))
	}
	if !slices.Contains([]string{"REGULAR", "CROSS", "NATURAL"}, method) {
		return relation{}, unknown(method)
	}
	if n.text("join_type") != "INNER" {
		where = nil // Here WHERE comes too late to decide which rows match.
	}
	left, err := p.from(n.child("left"), env, where)
	if err := cmp.Or(err, n.only("left right condition join_type ref_type using_columns")); err != nil {
		return relation{}, err
	}
	right, err := p.from(n.child("right"), (&scope{environment: env, relation: left}).inner(), where)
	if err != nil {
		return relation{}, err
	}
	for _, c := range right.columns {
		if c.table != "" && left.hasTable(c.table) {
			return relation{}, fmt.Errorf("two tables of a join are named %q; rename one with AS", c.table)
		}
	}
	shared := sharedNames(n, left, right)
	matched := p.matchesDevice(n, where, left, right, shared)
	switch {
	case left.private && right.private && !matched:
		return relation{}, errors.New("a join can pair the rows of different devices; require their device columns to be equal, with USING or a plain = outside any OR. " +
			"Both need the same type, which a table's types can set. If one is a public lookup table, set public: true on it")
	case !left.private && right.private && (kind.keepsLeft || kind.filters), left.private && !right.private && kind.keepsRight:
		return relation{}, errors.New("an outer, SEMI or ANTI join keeps a public row by what all devices hold; put the devices' table first, and use JOIN or LEFT JOIN")
	}
	both := relation{slices.Concat(left.columns, right.columns), left.private || right.private}
	if err := p.expression(n.child("condition"), &scope{environment: env, relation: both}); err != nil || kind.filters {
		return left, err
	}
	both.columns, err = joinedColumns(left.columns, right.columns, shared, kind.keepsLeft, kind.keepsRight)
	return both, err
}

// sharedNames lists the columns of a USING clause or of a natural join.
func sharedNames(n node, left, right relation) []string {
	names := n.texts("using_columns")
	if n.text("ref_type") == "NATURAL" {
		for _, c := range left.columns {
			if _, found := lookup(right.columns, "", c.Name); found && !c.hidden {
				names = append(names, c.Name)
			}
		}
	}
	return names
}

// matchesDevice says whether a join pairs only rows of the same device.
func (p *prover) matchesDevice(n, where node, left, right relation, shared []string) (matched bool) {
	for _, name := range shared {
		l, _ := lookup(left.columns, "", name)
		r, _ := lookup(right.columns, "", name)
		matched = p.sameDevice(l, r) || matched
	}
	// In WHERE, a name without its table could belong to an alias or a later table.
	qualified := slices.DeleteFunc(equalities(where), func(pair [2]node) bool {
		return len(pair[0].texts("column_names")) != 2 || len(pair[1].texts("column_names")) != 2
	})
	for _, pair := range append(equalities(n.child("condition")), qualified...) {
		l, _ := left.column(pair[0])
		r, _ := right.column(pair[1])
		_, firstOnRight := right.column(pair[0])
		_, secondOnLeft := left.column(pair[1])
		matched = !firstOnRight && !secondOnLeft && p.sameDevice(l, r) || matched
	}
	return matched
}

// joinedColumns lists a join's columns. One column stands for each shared pair,
// in the place of the left one, and the pair then needs its tables' names.
func joinedColumns(left, right []column, shared []string, keepsLeft, keepsRight bool) ([]column, error) {
	left, right = slices.Clone(left), slices.Clone(right)
	merged := map[int]column{}
	for _, name := range shared {
		matches := func(c column) bool { return !c.hidden && SameName(c.Name, name) }
		l, r := slices.IndexFunc(left, matches), slices.IndexFunc(right, matches)
		if l < 0 || r < 0 || slices.ContainsFunc(left[l+1:], matches) || slices.ContainsFunc(right[r+1:], matches) {
			return nil, errors.New("a column of USING or of a natural join is not on each side exactly once; join with ON")
		}
		c := either(left[l], right[r])
		if c.id == noID && !keepsRight {
			c.origin = left[l].origin
		}
		c.table, left[l].hidden, right[r].hidden = "", true, true
		merged[l] = c
	}
	var columns []column
	for i, c := range slices.Concat(left, right) {
		if m, ok := merged[i]; ok {
			columns = append(columns, m)
		}
		if i < len(left) && keepsRight || i >= len(left) && keepsLeft {
			c.id = min(c.id, idOrNull)
		}
		columns = append(columns, c)
	}
	return columns, nil
}
