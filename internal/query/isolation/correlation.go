package isolation

import (
	"errors"
	"fmt"
	"slices"
)

// DuckDB runs a subquery that refers to the outer row for all rows at once, by rewriting it as a
// join. Each construct inside it needs its own rewriting, and a fault in one mixes devices. So
// only the two simplest forms may refer to an outer row: the WHERE of a plain subquery, and an
// unnest on the right side of a join.

// isPlain says whether a SELECT only filters one table, and then aggregates or picks its rows.
func isPlain(n node) bool {
	isNested := func(class string) bool { return class == "SUBQUERY" || class == "WINDOW" }
	return n.child("from_table").text("type") == "BASE_TABLE" &&
		n.allowOnly("modifiers cte_map select_list from_table where_clause aggregate_handling") == nil &&
		n.text("aggregate_handling") == "STANDARD_HANDLING" &&
		!slices.ContainsFunc(n.children("modifiers"), func(m node) bool { return m.text("type") == "DISTINCT_MODIFIER" }) &&
		!slices.ContainsFunc(n.collect("class"), isNested) &&
		!containsName(n.collect("function_name"), "unnest")
}

// checkCorrelation refuses a name that belongs to an outer row, except in those two forms.
func (s *scope) checkCorrelation(name string) error {
	_, selected := lookup(s.selected, "", name)
	if s.outer == nil || s.hasAlias(name) || selected > 0 || containsName(s.shadowed, name) || s.seesOuter && s.outer.hasAlias(name) {
		return nil
	}
	return errors.New("a subquery may use the outer row only in its WHERE, and only if it reads one table with no join, GROUP BY, DISTINCT, " +
		"window or further subquery; move those to a WITH at the start of the view")
}

// checkAliases refuses a name that DuckDB would take from the outer row, though the SELECT has such an alias.
// It does so inside an aggregate, inside a computed key of GROUP BY, and before the field of a struct.
func (s *scope) checkAliases(e node) (err error) {
	e.walk(func(_ string, value any) {
		fields, _ := value.(map[string]any)
		names := node(fields).texts("column_names")
		if len(names) == 0 {
			return
		}
		if _, own := lookup(s.columns, "", names[0]); own == 0 && s.outer.knows(names[0]) {
			err = fmt.Errorf("%s is both an alias in a subquery and a name outside it; rename the alias", names[0])
		}
	})
	return err
}

// knows says whether a name is that of a column or an alias, in this query or one around it.
func (s *scope) knows(name string) bool {
	isNamed := func(c column) bool { return SameName(c.Name, name) }
	return s != nil && (slices.ContainsFunc(slices.Concat(s.columns, s.selected), isNamed) || s.outer.knows(name))
}

// hasAlias says whether a generated alias names one of the relation's tables.
func (r relation) hasAlias(alias string) bool {
	return slices.ContainsFunc(r.columns, func(c column) bool { return slices.Contains(c.reference.collect("column_names"), alias) })
}
