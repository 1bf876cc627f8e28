package isolation

import (
	"cmp"
	"errors"
	"slices"
)

// DuckDB runs a correlated or lateral subquery once for each distinct set of the
// outer values that it uses. Some values are equal and yet can be told apart, such
// as 0.0 and -0.0, or 1 day and 24 hours, so one device's value could stand in for
// another's. The proof therefore makes each such subquery use the device's id too.

// subquery proves n, which may refer to the current row of s, by calling prove.
func (p *prover) subquery(n node, s *scope, prove func(node, environment) (relation, error)) (relation, error) {
	first := len(p.used)
	r, err := prove(n, s.inner())
	if err != nil {
		return r, err
	}
	nested := p.used[first:]
	for outer := s; outer != nil; outer = outer.outer {
		if !outer.isUsedBy(n) {
			continue
		}
		ids := outer.ids()
		p.used = append(p.used, outerRow{outer, len(ids) > 0})
		if len(ids) == 0 {
			continue
		}
		if err := cmp.Or(addCondition(n, alwaysTrue(ids)), outer.checkNested(n, nested)); err != nil {
			return r, err
		}
	}
	return r, nil
}

// An outerRow is a scope that some subquery refers to.
type outerRow struct {
	*scope
	hasID bool
}

// checkNested looks at the rows within n that deeper subqueries refer to. DuckDB
// merges those rows without regard to the row of s, so each must have an id of its
// own, and hold nothing that came from s.
func (s *scope) checkNested(n node, rows []outerRow) error {
	usedInFrom := false
	n.walk(func(field string, value any) {
		clause, _ := value.(map[string]any)
		usedInFrom = usedInFrom || (field == "from_table" || field == "cte_map") && s.isUsedBy(clause)
	})
	for _, row := range rows {
		if row.isInside(s) && (usedInFrom || !row.hasID) {
			return errors.New("a subquery that refers to a device's row has another inside it, which could mix the values of different devices; " +
				"move the inner one to a WITH or a view of its own, and join that")
		}
	}
	return nil
}

func (s *scope) isInside(other *scope) bool {
	return s.outer != nil && (s.outer == other || s.outer.isInside(other))
}

// isUsedBy says whether any name in a rewritten tree may refer to the scope.
func (s *scope) isUsedBy(n node) (used bool) {
	var known []string
	for _, c := range slices.Concat(s.columns, s.selected) {
		known = append(known, c.Name, c.table)
	}
	for _, c := range s.columns {
		if names := c.reference.texts("column_names"); len(names) > 0 {
			known = append(known, names[0]) // This is its table's generated alias.
		}
	}
	n.walk(func(_ string, value any) {
		e, _ := value.(map[string]any)
		names := node(e).texts("column_names")
		used = used || len(names) > 0 && containsName(known, names[0])
	})
	return used
}

// ids lists references to the device columns that an expression in the scope may use.
func (s *scope) ids() (references []node) {
	columns := s.columns
	if s.grouped {
		columns = slices.Clone(s.selected)
		for _, key := range s.query.children("group_expressions") {
			s.resolve(key)
			columns = append(columns, s.column(key))
		}
	}
	for _, c := range columns {
		if c.id != noID && c.reference != nil {
			references = append(references, c.reference)
		}
	}
	return references
}

// alwaysTrue is a condition that holds for every row, and uses the given columns.
func alwaysTrue(columns []node) map[string]any {
	terms := []node{constant("BOOLEAN", true)}
	for _, c := range columns {
		terms = append(terms, node{"class": "OPERATOR", "type": "OPERATOR_IS_NULL", "children": jsonList([]node{c})})
	}
	return node{"class": "CONJUNCTION", "type": "CONJUNCTION_OR", "children": jsonList(terms)}
}

// addCondition puts a condition that always holds into a subquery or a table function.
func addCondition(n node, condition map[string]any) error {
	switch n.text("type") {
	case "":
		return addCondition(n.child("node"), condition)
	case "SUBQUERY":
		return addCondition(n.child("subquery"), condition)
	case "SET_OPERATION_NODE":
		return addCondition(n.child("left"), condition)
	case "SELECT_NODE":
		if where := n.child("where_clause"); where != nil {
			condition = node{"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": jsonList([]node{where, condition})}
		}
		n["where_clause"] = condition
	case "TABLE_FUNCTION":
		arguments := n.child("function").list("children")
		check := node{"when_expr": condition, "then_expr": arguments[0]}
		arguments[0] = map[string]any{"class": "CASE", "type": "CASE_EXPR", "case_checks": jsonList([]node{check}), "else_expr": arguments[0]}
	default:
		return errors.New("a join in brackets refers to a table outside them; write it as LATERAL (SELECT ...)")
	}
	return nil
}
