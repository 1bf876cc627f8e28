package isolation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// No noise hides whether a release fails, so no row may decide it. The guard turns
// each operation f(a, b) of a view into
//
//	list_transform([row(a, b)], lambda operands: TRY(f(operands[1], operands[2])))[1]
//
// which is NULL where f fails. A plain TRY(f(a, b)) would not do: DuckDB allows no
// aggregate, window or subquery in it, and its optimizer moves parts of f out of it.
// It may also apply f to a file's whole dictionary, where one bad value fails for every row.

// Macros must be defined in the database before any view.
//
// 0.0 equals -0.0, and NaN equals -NaN, so other devices' rows can decide which of the two a
// group, a join or a file keeps. Only text, division and powers can tell them apart,
// and their operands go through hushgram_unsigned. The next two leave out values so large
// that 10^11 of them could overflow a sum or a variance. DuckDB's own to_timestamp
// returns a TIMESTAMPTZ, which [CheckPlan] refuses.
const Macros = `
CREATE MACRO hushgram_unsigned(x) AS CASE
	WHEN typeof(x) NOT IN ('FLOAT', 'DOUBLE') THEN x
	WHEN signbit(x::DOUBLE) THEN CASE WHEN x::DOUBLE IN (0, 'NaN') THEN cast_to_type(abs(x::DOUBLE), x) ELSE x END
	ELSE x END;
CREATE MACRO hushgram_summable(x) AS CASE
	WHEN typeof(x) NOT LIKE 'DECIMAL%' AND typeof(x) <> 'HUGEINT' THEN x
	WHEN abs(x::DOUBLE) < 10 ** (27 - ('0' || split_part(rtrim(typeof(x), ')'), ',', 2))::INTEGER) THEN x END;
CREATE MACRO hushgram_squarable(x) AS CASE WHEN abs(x::DOUBLE) < 1e100 THEN x END;
CREATE MACRO to_timestamp(seconds) AS make_timestamp((seconds::DOUBLE * 1e6)::BIGINT)`

// generated holds the functions that only the guard may call.
var generated = set("list_transform list_concat hushgram_unsigned hushgram_summable hushgram_squarable")

var (
	// seesSigns holds the functions that can tell 0.0 from -0.0, as a cast to text can.
	seesSigns = set("/ // ** ^ pow power || concat concat_ws")
	sums      = set(sumNames)
	spreads   = set(spreadNames)
	// notInWindows holds the aggregates that DuckDB computes for a window with other code.
	notInWindows = set(quantileNames + " quantile quantile_disc mode")
)

type guard struct {
	// probes holds the calls that must be tried on a sample.
	probes []node
	// err is the first refusal.
	err error
}

// Guarded holds the statements that [Statement.Guard] makes of a view.
type Guarded struct {
	// Safe gives NULL where an operation fails. It may run only if its plan passes [CheckPlan], and Probe succeeds.
	Safe Statement
	// Probe reads no table, and fails if a constant is bad.
	Probe Statement
	// Strict fails where an operation outside the view's own TRY does. It is for the data's owner alone.
	Strict Statement
}

// Guard rewrites a proved statement so that no row can make it fail.
func (s Statement) Guard() (Guarded, error) {
	s.castDoubles()
	// The proof's tree shares nodes, and a deep copy does not.
	g, safe, strict := &guard{probes: []node{positionConstant(1)}}, s.root.deepCopy(), s.root.deepCopy()
	g.clause(safe)
	new(guard).onlyTry(map[string]any(strict))
	probe := selectStatement(g.probes, node{"type": "EMPTY"}, nil)
	return Guarded{Statement{root: safe}, Statement{root: probe}, Statement{root: strict}}, g.err
}

// onlyTry guards what the view itself encloses in TRY, which DuckDB's optimizer could take apart.
func (g *guard) onlyTry(value any) {
	items, _ := value.([]any)
	if fields, ok := value.(map[string]any); ok && node(fields).text("type") == "OPERATOR_TRY" {
		g.expression(fields)
	} else if ok {
		items = slices.Collect(maps.Values(fields))
	}
	for _, item := range items {
		g.onlyTry(item)
	}
}

func (g *guard) refuse(err error) { g.err = cmp.Or(g.err, err) }

// clause guards the expressions in a part of the tree that is not itself one.
func (g *guard) clause(n node) {
	for _, field := range slices.Sorted(maps.Keys(n)) {
		switch child := n.child(field); {
		case child == nil:
			g.items(n.list(field))
		case field == "where_clause" || field == "condition":
			g.condition(child, field == "condition" && n.text("join_type") != "INNER")
		case field == "function":
			g.tableFunction(child)
		case field == "limit" || field == "offset":
			g.requireCount(child, "LIMIT or OFFSET")
		default:
			g.items([]any{n[field]})
		}
	}
}

func (g *guard) items(items []any) {
	for _, item := range items {
		switch item := item.(type) {
		case []any:
			g.items(item)
		case map[string]any:
			if node(item).text("class") == "" {
				g.clause(item)
			} else {
				g.expression(item)
			}
		}
	}
}

func (g *guard) requireCount(e node, what string) {
	if n, ok := integerLiteral(e); e != nil && (!ok || n < 0) {
		g.refuse(fmt.Errorf("%s could fail on some rows only; write it as a whole number that is not negative", what))
	}
}

// condition leaves in the open the comparisons that DuckDB must see to join by hashing.
// A comparison cannot fail, and [CheckPlan] looks at the casts that DuckDB adds to it.
func (g *guard) condition(condition node, outerJoin bool) {
	for _, e := range conjuncts(condition) {
		isEquality := e.text("type") == "COMPARE_EQUAL" || e.text("type") == "COMPARE_NOT_DISTINCT_FROM"
		compares := e.text("class") == "COMPARISON" || e.text("class") == "BETWEEN"
		if (isEquality || compares && outerJoin) && !slices.ContainsFunc(operands(e), isConstant) {
			g.expressions(operands(e))
		} else {
			g.expression(e)
		}
	}
}

func (g *guard) tableFunction(call node) {
	if fold(call.text("function_name")) == "unnest" {
		g.expression(call)
		return
	}
	for i, e := range call.children("children") {
		if n, ok := integerLiteral(e); !ok || i == 2 && n == 0 {
			g.refuse(errors.New("the size of a range may not depend on a row; write its bounds as whole numbers, " +
				"and filter it or add it to a date, as in FROM range(365) t(n) WHERE n < days"))
		}
	}
}

// operands lists the expressions directly below another.
func operands(e node) (list []node) {
	for _, check := range e.children("case_checks") {
		list = append(list, check.child("when_expr"), check.child("then_expr"))
	}
	for field := range strings.FieldsSeq(classes[e.text("class")].operands) {
		list = append(append(list, e.children(field)...), e.child(field))
	}
	return slices.DeleteFunc(list, func(e node) bool { return e == nil })
}

func (g *guard) expressions(list []node) {
	for _, e := range list {
		g.expression(e)
	}
}

var cannotFail = set("CONSTANT COLUMN_REF CONJUNCTION OPERATOR_NOT OPERATOR_IS_NULL OPERATOR_IS_NOT_NULL")

func (g *guard) expression(e node) {
	class, kind, name := e.text("class"), e.text("type"), fold(e.text("function_name"))
	_, isAggregate := Aggregates[name]
	switch {
	case cannotFail[class] || cannotFail[kind] || isColumnOrCoalesced(e):
		g.expressions(operands(e))
	case class == "LAMBDA":
		g.refuse(errors.New("lambdas and -> are not supported; unnest the list, or use ->> or json_extract"))
	case class == "SUBQUERY":
		g.subquery(e)
	case kind == "ARRAY_SLICE" && len(e.list("children")) > 3:
		g.refuse(errors.New("a slice with a step is not supported; unnest the list"))
	case name == "unnest":
		g.refuse(checkArguments(name, string(anyValue), operands(e)))
		for _, list := range operands(e) {
			g.expression(list)
			list.wrap("list_concat") // This refuses a struct, which would give several columns.
		}
	case class == "WINDOW" || isAggregate:
		g.aggregate(e, name)
	case class == "FUNCTION":
		g.scalar(e, name)
	default:
		g.try(e, class == "CAST")
	}
}

// isColumnOrCoalesced matches the expressions that the proof can take for a device's id.
func isColumnOrCoalesced(e node) bool {
	isOther := func(e node) bool { return !isColumnOrCoalesced(e) }
	return e.text("class") == "COLUMN_REF" || e.text("type") == "OPERATOR_COALESCE" && !slices.ContainsFunc(operands(e), isOther)
}

var samples = map[rune]node{probedText: constant("VARCHAR", "a"), probedTime: castText("2000-01-01", "TIMESTAMP")}

func (g *guard) scalar(e node, name string) {
	signature, listed := Scalars[name]
	if !listed {
		g.refuse(unlisted(name))
		return
	}
	arguments := e.children("children")
	g.refuse(checkArguments(name, signature, arguments))
	// This rewrites the arguments in place. The probe must come after it, since guarding can change a constant's value.
	g.try(e, seesSigns[name])
	for i, kind := range signature {
		if sample := samples[kind]; sample != nil && i < len(arguments) {
			arguments[i] = sample
			g.probes = append(g.probes, call(name, arguments...).deepCopy())
		}
	}
}

// try makes one operation give NULL where it would fail. Constants stay in their
// place, since DuckDB reads a literal as the type that the operation needs.
func (g *guard) try(e node, unsigned bool) {
	var passed []node
	for _, operand := range operands(e) {
		// The macro repeats its argument, so that is passed even if it is constant.
		needsMacro := unsigned && operand.text("class") != "CONSTANT"
		pass := needsMacro || !isConstant(operand)
		g.expression(operand)
		if pass {
			passed = append(passed, operand.unnamed())
			operand.replace(field(columnReference(parameter), len(passed)))
		}
		if needsMacro {
			operand.wrap("hushgram_unsigned")
		}
	}
	e.replace(tried(e.unnamed(), passed))
}

// parameter names the operands inside the lambda.
const parameter = "hushgram_operands"

func field(row node, position int) node {
	return call("struct_extract", row, positionConstant(position))
}

// tried builds the form at the top of this file.
func tried(operation node, passed []node) node {
	// After an error, TRY takes one row at a time into room for one value, and a COALESCE
	// directly below it would write past that. A function gives its arguments more room.
	body := operator("OPERATOR_TRY", field(call("row", operation), 1))
	if len(passed) == 0 {
		return body
	}
	lambda := node{"class": "LAMBDA", "type": "LAMBDA", "syntax_type": "LAMBDA_KEYWORD", "lhs": map[string]any(columnReference(parameter)), "expr": map[string]any(body)}
	return operator("ARRAY_EXTRACT", call("list_transform", call("list_value", call("row", passed...)), lambda), positionConstant(1))
}

func (g *guard) aggregate(e node, name string) {
	signature, listed := Aggregates[name]
	if !listed || e.text("class") == "WINDOW" && notInWindows[name] {
		g.refuse(fmt.Errorf("%s is not supported in a window; compute it with GROUP BY, and join that", name))
	}
	g.refuse(checkArguments(name, signature, e.children("children")))
	g.refuse(checkLevel(name, e.children("children")))
	g.requireCount(e.child("offset_expr"), "the offset of "+name)
	for _, edge := range []string{"start", "end"} {
		if e.child(edge+"_expr") != nil && !strings.HasSuffix(e.text(edge), "_ROWS") {
			g.refuse(errors.New("a RANGE or GROUPS frame with an offset can fail on some rows only; use ROWS, or join the table to itself on the device"))
		}
		g.requireCount(e.child(edge+"_expr"), "the offset of a frame")
	}
	rounds := (sums[name] || spreads[name]) && len(e.list("children")) == 1
	if rounds && isConstant(e.children("children")[0]) && e.children("children")[0].text("class") != "CONSTANT" {
		g.refuse(fmt.Errorf("%s of a computed constant is not supported; multiply it by count(*)", name))
	}
	g.clause(e)
	if rounds {
		limitAndSort(e, name)
	}
}

// limitAndSort keeps a sum from overflowing, and fixes its rounding by adding in ascending order.
// DuckDB drops a sort key that is also a key of the group, which the macro keeps this one from being.
func limitAndSort(e node, name string) {
	macro, value := "hushgram_summable", e.children("children")[0]
	if spreads[name] {
		macro = "hushgram_squarable"
	}
	value.replace(tried(call(macro, field(columnReference(parameter), 1)), []node{value.unnamed()}))
	sorted, keys := e.child("order_bys"), "orders"
	if e.text("class") == "WINDOW" {
		sorted, keys = e, "arg_orders"
	}
	sorted[keys] = nil
	sortBy(sorted, keys, []node{value})
}

// subquery makes a subquery that stands for one value give NULL where it has several rows.
func (g *guard) subquery(e node) {
	if e.text("subquery_type") == "ANY" && e.text("comparison_type") != "COMPARE_EQUAL" {
		g.refuse(errors.New("ANY and ALL are supported only as IN and NOT IN; use EXISTS, min or max"))
	}
	g.clause(e)
	if e.text("subquery_type") != "SCALAR" {
		return
	}
	rows := node{"type": "SUBQUERY", "alias": "hushgram_rows", "column_name_alias": []any{"value"}, "subquery": e["subquery"]}
	single := node{"class": "COMPARISON", "type": "COMPARE_EQUAL", "left": map[string]any(call("count_star")), "right": map[string]any(positionConstant(1))}
	e["subquery"] = map[string]any(selectStatement([]node{call("min", columnReference("hushgram_rows", "value"))}, rows, single))
}
