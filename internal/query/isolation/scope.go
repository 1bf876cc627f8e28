package isolation

import "slices"

// The proof must never take a name for one column while DuckDB takes it for
// another. So it gives every table a generated alias and a full list of columns,
// and rewrites each name that it resolves as alias.column. Only such rewritten
// references count as a device's id. Any other name is left to DuckDB, and the
// proof assumes nothing about it.

// An environment is what surrounds a query.
type environment struct {
	// ctes holds the results of WITH clauses, by folded name.
	ctes map[string]cte
	// outer holds the row that a correlated or lateral subquery may refer to.
	outer *scope
	// outermost is set for the subquery or joined table itself, and not for its parts.
	outermost bool
}

// A cte is the result of a WITH clause, and the name generated for it.
type cte struct {
	relation
	alias string
}

// A scope is what the names in an expression refer to.
type scope struct {
	environment
	relation
	// selected is the select list, whose aliases DuckDB also accepts as names.
	selected []column
	// query is nil outside a SELECT.
	query    node
	inLambda bool
	// seesOuter is set where a name may refer to the outer row.
	seesOuter bool
	// shadowed holds names that hide columns: a lambda's parameters, or aliases in HAVING.
	shadowed []string
	// countingWindow is a window of the SELECT whose result depends on the places of rows.
	countingWindow node
}

// inner is the environment of a subquery.
func (s *scope) inner() environment { return environment{s.ctes, s, true} }

// resolve rewrites a name to the column that it means, looking in the innermost
// query first. It reports whether it did.
func (s *scope) resolve(e node) bool {
	if e.text("type") == "OPERATOR_COALESCE" {
		for _, argument := range e.children("children") {
			s.resolve(argument)
		}
	}
	names := e.texts("column_names")
	if len(names) == 0 {
		return false
	}
	var wholeRow node
	for ; s != nil && !containsName(s.shadowed, names[0]); s = s.outer {
		if len(names) > 1 {
			if c, count := lookup(s.columns, names[0], names[1]); count == 1 {
				return e.refer(c.reference, names[2:])
			}
		}
		if c, count := lookup(s.columns, "", names[0]); count > 0 {
			return count == 1 && e.refer(c.reference, names[1:])
		}
		if alias := s.tableAlias(names[0]); alias != "" && wholeRow == nil {
			wholeRow = columnReference(alias)
		}
		if c, count := lookup(s.selected, "", names[0]); count > 0 && wholeRow == nil {
			return count == 1 && e.refer(c.reference, names[1:])
		}
	}
	return e.refer(wholeRow, names[1:])
}

// refer makes the node a copy of a reference, followed by the fields of a struct.
func (n node) refer(reference node, fields []string) bool {
	if len(fields) > 0 && reference.text("class") == "COLUMN_REF" {
		reference = columnReference(append(reference.texts("column_names"), fields...)...)
	} else if len(fields) > 0 || reference == nil {
		return false
	}
	n.replace(reference)
	return true
}

// lookup finds a column by its name, and by its table unless that is empty. It
// also returns how many columns match.
func lookup(columns []column, table, name string) (match column, count int) {
	for _, c := range columns {
		if c.isNamed(table, name) {
			match, count = c, count+1
		}
	}
	return match, count
}

func (c column) isNamed(table, name string) bool {
	return SameName(c.Name, name) && (table == "" && !c.hidden || table != "" && SameName(c.table, table))
}

// tableAlias returns the alias generated for a table of the relation, or "".
func (r relation) tableAlias(table string) string {
	for _, c := range r.columns {
		if table != "" && SameName(c.table, table) {
			return c.reference.texts("column_names")[0]
		}
	}
	return ""
}

// column describes a resolved reference to one of the relation's columns, or a
// COALESCE of such. For any other expression it returns the zero column.
func (r relation) column(e node) column {
	for _, c := range r.columns {
		if sameReference(c.reference, e) {
			return c
		}
	}
	arguments := e.children("children")
	if e.text("type") != "OPERATOR_COALESCE" || len(arguments) == 0 {
		return column{}
	}
	c := r.column(arguments[0])
	for _, argument := range arguments[1:] {
		c = either(c, r.column(argument))
	}
	return c
}

func sameReference(a, b node) bool {
	return a.text("type") == b.text("type") && slices.Equal(a.texts("column_names"), b.texts("column_names")) &&
		slices.EqualFunc(a.children("children"), b.children("children"), sameReference)
}

// outerColumn describes a resolved reference to a column of an outer row.
func (s *scope) outerColumn(e node) column {
	for outer := s.outer; outer != nil; outer = outer.outer {
		if c := outer.column(e); c.Name != "" {
			return c
		}
	}
	return column{}
}

// conjuncts lists the conditions that must all be true for a condition to be.
func conjuncts(condition node) (parts []node) {
	if condition.text("type") != "CONJUNCTION_AND" {
		return []node{condition}
	}
	for _, child := range condition.children("children") {
		parts = append(parts, conjuncts(child)...)
	}
	return parts
}

// equalities lists the pairs that a condition requires to be equal, both ways round.
func equalities(condition node) (pairs [][2]node) {
	for _, part := range conjuncts(condition) {
		if part.text("type") == "COMPARE_EQUAL" {
			left, right := part.child("left"), part.child("right")
			pairs = append(pairs, [2]node{left, right}, [2]node{right, left})
		}
	}
	return pairs
}
