package isolation

import (
	"slices"
	"strings"
)

// An environment is what surrounds a query.
type environment struct {
	// ctes holds the results of WITH clauses, by folded name.
	ctes map[string]relation
	// outer holds the row that a correlated or lateral subquery may refer to.
	outer *scope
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
}

// inner is the environment of a subquery.
func (s *scope) inner() environment { return environment{s.ctes, s} }

// DuckDB reads these names as functions when no column has them.
var (
	clocks   = strings.Fields("current_date current_time current_timestamp localtime localtimestamp")
	keywords = strings.Fields("user current_user session_user current_role current_catalog current_schema")
)

// virtualColumns are the columns of json_each and json_tree that * and DESCRIBE leave out.
var virtualColumns = strings.Fields("json root rowid")

// unnamedTable starts the name that DuckDB gives a subquery without an alias.
const unnamedTable = "unnamed_subquery"

// implicit says whether a name can have a meaning that no listed column shows.
// DuckDB prefers that meaning to an alias and to a column of an outer row.
func (s *scope) implicit(name string) bool {
	name = fold(name)
	return s.hasTable(name) || strings.HasPrefix(name, unnamedTable) || slices.Contains(keywords, name) || slices.Contains(virtualColumns, name)
}

// lookup finds a column by its name, and by its table unless that is empty. Of
// several, it claims only what holds for all.
func lookup(columns []column, table, name string) (result column, found bool) {
	for _, c := range columns {
		if !SameName(c.Name, name) || table == "" && c.hidden || table != "" && !SameName(c.table, table) {
			continue
		}
		if found {
			c = either(result, c)
		}
		result, found = c, true
	}
	return result, found
}

// reference splits an expression of the form name or table.name.
func reference(e node) (table, name string, ok bool) {
	switch names := e.texts("column_names"); {
	case e.text("class") != "COLUMN_REF":
	case len(names) == 1:
		return "", names[0], true
	case len(names) == 2:
		return names[0], names[1], true
	}
	return "", "", false
}

// column finds the column of the relation that an expression names, if any.
func (r relation) column(e node) (column, bool) {
	table, name, ok := reference(e)
	if !ok {
		return column{}, false
	}
	return lookup(r.columns, table, name)
}

func (r relation) hasTable(name string) bool {
	return slices.ContainsFunc(r.columns, func(c column) bool { return SameName(c.table, name) })
}

// local describes an expression of this query. Whether a column or an alias of
// the same name wins varies by clause, so it claims only what holds for both.
func (s *scope) local(e node) column {
	c, isColumn := s.column(e)
	table, name, ok := reference(e)
	if !ok || table != "" {
		return c
	}
	alias, isAlias := lookup(s.selected, "", name)
	switch {
	case isColumn && isAlias && (alias.id != c.id || alias.Type != c.Type):
		return either(c, alias)
	case isColumn:
		return c
	case s.implicit(name):
		return column{}
	}
	return alias
}

// correlated describes an expression that can only be a column of an outer row.
func (s *scope) correlated(e node) column {
	table, name, ok := reference(e)
	if !ok {
		return column{}
	}
	first := e.texts("column_names")[0]
	// DuckDB also reads main.t as a whole row of the table t.
	for ; s.outer != nil && !s.uses(first) && !s.hasTable(name); s = s.outer {
		if _, found := lookup(s.outer.columns, table, name); found {
			return s.outer.local(e)
		}
	}
	return column{}
}

// uses says whether a name could mean anything in this scope itself.
func (s *scope) uses(name string) bool {
	has := func(c column) bool { return SameName(c.Name, name) }
	return s.implicit(name) || slices.ContainsFunc(s.columns, has) || slices.ContainsFunc(s.selected, has)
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
