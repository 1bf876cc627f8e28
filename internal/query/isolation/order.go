package isolation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// SQL leaves ties, first(x) and the rounding of a sum to the order in which rows
// arrive. One device can change that order for all, as when its rows make DuckDB
// swap the sides of a join. So the proof adds sort keys to the tree until the
// order of arrival cannot matter, and the view must be run from that tree.

var (
	// dependsOnOrder leaves out sums, which the guard sorts.
	dependsOnOrder = set(`any_value first last list array_agg string_agg group_concat listagg mode
		arg_min arg_max argmin argmax min_by max_by first_value last_value nth_value`)
	ranks      = set("rank dense_rank rank_dense percent_rank cume_dist")
	countsRows = set("row_number ntile lag lead")
)

// sortBy appends expressions, or whole sort keys, to a list of sort keys.
func sortBy(n node, field string, keys []node) {
	for _, key := range keys {
		if key.text("class") != "" {
			key = node{"type": "ASCENDING", "null_order": "NULLS LAST", "expression": map[string]any(key)}
		}
		n[field] = append(n.list(field), map[string]any(key))
	}
}

// nonConstantArguments lists the arguments of a call that can be sort keys.
func nonConstantArguments(call node) []node {
	return slices.DeleteFunc(call.children("children"), func(e node) bool { return e.text("class") == "CONSTANT" })
}

func orderAggregate(call node) {
	if dependsOnOrder[fold(call.text("function_name"))] {
		sortBy(call.child("order_bys"), "orders", nonConstantArguments(call))
	}
}

// checkWindowForm refuses the rare forms of a window. DuckDB has separate code for each, and some of it fails on an empty frame.
func checkWindowForm(w node) error {
	switch {
	case len(w.list("arg_orders")) > 0:
		return fmt.Errorf("ORDER BY inside the brackets of %s can fail on some rows only; move it into OVER (...)", w.text("function_name"))
	case w.flag("distinct"):
		return errors.New("DISTINCT is not supported in a window; compute it with GROUP BY, and join that")
	case w.text("exclude_clause") != "NO_OTHER" || strings.Contains(w.text("start"), "FOLLOWING") || strings.Contains(w.text("end"), "PRECEDING"):
		return errors.New("a window's frame must hold the current row; end it at CURRENT ROW, without EXCLUDE, and use lag or lead to shift the result")
	}
	return nil
}

func orderWindow(w node, s *scope) error {
	name := fold(w.text("function_name"))
	if ranks[name] {
		return nil // Ties share a rank.
	}
	if countsRows[name] || strings.HasSuffix(w.text("start"), "_ROWS") || strings.HasSuffix(w.text("end"), "_ROWS") {
		keys, err := s.rowKeys()
		if err != nil {
			return err
		}
		sortBy(w, "orders", keys)
		if err := s.requireOneSort(w); err != nil {
			return err
		}
	}
	if dependsOnOrder[name] {
		sortBy(w, "arg_orders", w.children("orders"))
		sortBy(w, "arg_orders", nonConstantArguments(w))
	}
	return nil
}

// requireOneSort makes all windows of a SELECT that count rows share one sort. No key can order two
// identical rows, so other devices' rows would decide whether a second sort keeps or swaps them.
func (s *scope) requireOneSort(w node) error {
	first := s.countingWindow
	if first == nil || len(s.query.list("group_expressions")) > 0 { // No two groups are identical.
		s.countingWindow = w
		return nil
	}
	sameOrder := func(a, b node) bool {
		return a.text("type") == b.text("type") && a.text("null_order") == b.text("null_order") && s.sameColumn(a.child("expression"), b.child("expression"))
	}
	if slices.EqualFunc(first.children("partitions"), w.children("partitions"), s.sameColumn) && slices.EqualFunc(first.children("orders"), w.children("orders"), sameOrder) {
		return nil
	}
	return errors.New("two windows that count rows, as row_number, lag and ROWS do, can put identical rows in different orders; " +
		"give both the same plain columns in PARTITION BY and ORDER BY, or move one to a SELECT of its own")
}

// sameColumn says whether two keys are one column of the FROM clause, or one COALESCE of such columns.
func (s *scope) sameColumn(a, b node) bool {
	if a.text("type") == "OPERATOR_COALESCE" && b.text("type") == "OPERATOR_COALESCE" {
		return slices.EqualFunc(a.children("children"), b.children("children"), s.sameColumn)
	}
	return sameReference(a, b) && s.column(a).reference != nil
}

// rowKeys lists expressions that differ between any two different rows of a window.
func (s *scope) rowKeys() (keys []node, err error) {
	groups := s.query.children("group_expressions")
	isShorthand := func(key node) bool {
		return key.text("class") == "CONSTANT" || key.text("class") == "COLUMN_REF" && s.column(key).Name == ""
	}
	if s.query.text("aggregate_handling") == "FORCE_AGGREGATES" || slices.ContainsFunc(groups, isShorthand) {
		return nil, errors.New("a window over groups needs their keys to break ties; write them out in GROUP BY, without ALL, positions or aliases")
	}
	if len(groups) > 0 {
		return groups, nil
	}
	for _, i := range byName(s.columns) {
		keys = append(keys, s.columns[i].reference)
	}
	return keys, nil
}

// byName lists the indexes of columns in the order of their names. That order breaks
// ties, since one device's file could change the order in which a table has them.
func byName(columns []column) []int {
	indexes := make([]int, len(columns))
	for i := range indexes {
		indexes[i] = i
	}
	slices.SortStableFunc(indexes, func(a, b int) int {
		return strings.Compare(strings.ToLower(columns[a].Name), strings.ToLower(columns[b].Name))
	})
	return indexes
}

// orderResult sorts by every column before DISTINCT ON or LIMIT picks rows.
func orderResult(query node, columns []column) {
	modifiers := query.children("modifiers")
	isLimit := func(m node) bool { return strings.HasPrefix(m.text("type"), "LIMIT") }
	if !slices.ContainsFunc(modifiers, func(m node) bool { return isLimit(m) || len(m.list("distinct_on_targets")) > 0 }) {
		return
	}
	i := slices.IndexFunc(modifiers, func(m node) bool { return m.text("type") == "ORDER_MODIFIER" || isLimit(m) })
	if i < 0 {
		i = len(modifiers)
	}
	if i == len(modifiers) || isLimit(modifiers[i]) {
		query["modifiers"] = slices.Insert(query.list("modifiers"), i, any(map[string]any{"type": "ORDER_MODIFIER"}))
	}
	order := query.children("modifiers")[i]
	for _, i := range byName(columns) {
		sortBy(order, "orders", []node{positionConstant(i + 1)})
	}
}

// expandOrderByAll writes a result's ORDER BY ALL as positions, so that the proof can refuse every * that is
// left. In an aggregate, DuckDB repeats the whole column for each match, which shifts the columns after it.
func expandOrderByAll(modifier node, columns int) {
	orders := modifier.children("orders")
	if len(orders) != 1 {
		return
	}
	if key := orders[0].child("expression"); key.text("class") != "STAR" || key.allowOnly("columns") != nil {
		return
	}
	keys := make([]node, columns)
	for i := range keys {
		keys[i] = orders[0].deepCopy()
		keys[i].child("expression").replace(positionConstant(i + 1))
	}
	modifier["orders"] = jsonList(keys)
}
