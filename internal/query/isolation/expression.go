package isolation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// classes lists, for each kind of expression, the fields that hold expressions
// and its other fields.
var classes = map[string]struct{ operands, others string }{
	"CONSTANT":    {"", "value"},
	"COLUMN_REF":  {"", "column_names"},
	"COMPARISON":  {"left right", ""},
	"CONJUNCTION": {"children", ""},
	"OPERATOR":    {"children", ""},
	"BETWEEN":     {"input lower upper", ""},
	"CAST":        {"child", "cast_type try_cast"},
	"CASE":        {"else_expr", "case_checks"},
	"LAMBDA":      {"lhs expr", "syntax_type"},
	"SUBQUERY":    {"child", "subquery subquery_type comparison_type"},
	"FUNCTION":    {"children filter", "function_name schema order_bys distinct is_operator"},
	"WINDOW": {"children partitions start_expr end_expr offset_expr default_expr filter_expr",
		"function_name orders arg_orders start end ignore_nulls exclude_clause distinct"},
}

var operators = set(`OPERATOR_NOT OPERATOR_IS_NULL OPERATOR_IS_NOT_NULL OPERATOR_COALESCE OPERATOR_NULLIF OPERATOR_TRY
	COMPARE_IN COMPARE_NOT_IN ARRAY_EXTRACT ARRAY_SLICE ARRAY_CONSTRUCTOR STRUCT_EXTRACT`)

func (p *prover) expressions(list []node, s *scope) error {
	for _, e := range list {
		if err := p.expression(e, s); err != nil {
			return err
		}
	}
	return nil
}

// expression proves that a value depends on no device but that of its row.
func (p *prover) expression(e node, s *scope) error {
	if e == nil {
		return nil
	}
	s.resolve(e)
	class, known := classes[e.text("class")]
	if !known {
		return unsupported(e.text("class"))
	}
	if err := e.allowOnly(class.operands + " " + class.others); err != nil {
		return err
	}
	if e.text("class") == "LAMBDA" {
		inside := *s
		inside.inLambda, inside.shadowed = true, slices.Concat(s.shadowed, e.child("lhs").collect("column_names"))
		s = &inside
	}
	for field := range strings.FieldsSeq(class.operands) {
		if err := p.expressions(append(e.children(field), e.child(field)), s); err != nil {
			return err
		}
	}
	return p.checkClass(e, s)
}

// checkClass applies the rules that are particular to a kind of expression.
func (p *prover) checkClass(e node, s *scope) error {
	class := e.text("class")
	if s.inLambda && (class == "WINDOW" || class == "SUBQUERY") {
		return errors.New("a window or a subquery is not supported in a lambda or beside ->; compute it as a column first")
	}
	switch class {
	case "COLUMN_REF":
		names := e.texts("column_names")
		if clocks[fold(names[len(names)-1])] {
			return fmt.Errorf(clockRefusal, names[len(names)-1])
		}
		if err := s.checkAliases(e); err != nil && len(names) > 1 {
			return err
		}
		if !p.Guarded {
			return cmp.Or(s.checkCorrelation(names[0]), s.checkWholeRow(names))
		}
	case "OPERATOR":
		if !operators[e.text("type")] {
			return unsupported(e.text("type"))
		}
	case "CAST":
		if len(e.child("cast_type").collect("catalog", "schema", "collation", "function_name", "table_name")) > 0 {
			return errors.New("a cast to a type that is stored in a file, computed or collated is not supported; use one of DuckDB's own types")
		}
		if holds(e.child("cast_type"), "LIST", "STRUCT", "MAP") {
			return errors.New("a cast to a list, a struct or a map is not supported; unnest the list or name the field, and cast that")
		}
	case "CASE":
		for _, check := range e.children("case_checks") {
			if err := cmp.Or(check.allowOnly("when_expr then_expr"), p.expressions([]node{check.child("when_expr"), check.child("then_expr")}, s)); err != nil {
				return err
			}
		}
	case "FUNCTION":
		err := cmp.Or(checkFunction(e), p.orders(e.child("order_bys").children("orders"), s))
		if _, isAggregate := Aggregates[fold(e.text("function_name"))]; isAggregate {
			err = cmp.Or(err, s.checkAliases(e))
		}
		orderAggregate(e)
		return err
	case "WINDOW":
		if s.private && !slices.ContainsFunc(e.children("partitions"), func(key node) bool { return s.column(key).id == exactID }) {
			return fmt.Errorf("the window of %s(...) OVER spans different devices; add %s to its PARTITION BY", e.text("function_name"), plainDevice)
		}
		if err := checkWindowForm(e); err != nil && !p.Guarded {
			return err
		}
		return cmp.Or(checkFunction(e), p.orders(append(e.children("orders"), e.children("arg_orders")...), s), orderWindow(e, s))
	case "SUBQUERY":
		r, err := p.statement(e.child("subquery"), s.inner())
		if err == nil && r.private {
			return errors.New("a subquery reads the rows of other devices; match the device in its WHERE, as in (SELECT ... FROM b WHERE b.id = a.id), " +
				"and write NOT IN as NOT EXISTS. If it reads a public lookup table, set public: true on that")
		}
		return err
	}
	return nil
}

// filter proves one condition of a WHERE clause. Only there is "id IN (SELECT id
// ...)" safe, since a NULL in any row of the subquery turns false into NULL.
func (p *prover) filter(e node, s *scope) error {
	if e.text("subquery_type") != "ANY" || e.text("comparison_type") != "COMPARE_EQUAL" {
		return p.expression(e, s)
	}
	r, err := p.statement(e.child("subquery"), s.inner())
	if err := cmp.Or(err, e.allowOnly("child "+classes["SUBQUERY"].others), p.expression(e.child("child"), s)); err != nil {
		return err
	}
	matched := len(r.columns) == 1 && p.sameDevice(s.column(e.child("child")), r.columns[0])
	if r.private && !matched {
		return errors.New("IN compares with the rows of other devices; put the device column, with the same type, on both of its sides. " +
			"If the subquery reads a public lookup table, set public: true on that")
	}
	return nil
}

func (p *prover) orders(orders []node, s *scope) error {
	for _, order := range orders {
		if err := cmp.Or(order.allowOnly("null_order expression"), p.expression(order.child("expression"), s)); err != nil {
			return err
		}
	}
	return nil
}
