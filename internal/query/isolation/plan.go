package isolation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// CheckPlan checks what a syntax tree does not show: the types of a guarded view, and the
// casts that DuckDB adds to it. It takes the result of json_serialize_plan, and accepts it if
//
//   - whatever can fail is directly inside a TRY, and
//   - values that are equal cannot be told apart, so that it does not matter which of
//     them a group, a join or a sort keeps.
//
// The view's inputs must be planned as rows of NULLs, so that the plan holds its expressions alone.
func CheckPlan(encoded string) error {
	plan, err := decode(encoded)
	if err != nil {
		return fmt.Errorf("its plan cannot be read; simplify it: %w", err)
	}
	if len(plan.list("plans")) != 1 {
		return fmt.Errorf("DuckDB cannot plan it; simplify it: %s", plan.text("error_message"))
	}
	return checkBelow(plan, place{stored: true})
}

// A place is where an expression stands in a plan.
type place struct {
	// inTry is set where an error becomes NULL.
	inTry bool
	// stored is set where the value leaves its row, as a column, a key or the input of an aggregate.
	stored bool
}

// checkBelow checks the nearest expressions below a part of the plan.
func checkBelow(value any, at place) error {
	items, _ := value.([]any)
	if n, ok := value.(node); ok {
		if !at.inTry && ordersIntervals(n) {
			return errors.New("DuckDB cannot always join on an inequality of intervals; compare their epoch(...)")
		}
		for _, field := range slices.Sorted(maps.Keys(n)) {
			items = append(items, n[field])
		}
	}
	for _, item := range items {
		var err error
		if n, ok := item.(map[string]any); !ok {
			err = checkBelow(item, at)
		} else if node(n).text("expression_class") == "" {
			err = checkBelow(node(n), at)
		} else {
			err = checkBound(n, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ordersIntervals matches a comparison or a join's condition that tests intervals for more than equality.
func ordersIntervals(n node) bool {
	kind := cmp.Or(n.text("comparison"), n.text("type"))
	isInterval := holds(typeOf(n.child("left")), "INTERVAL") || holds(typeOf(n.child("input")), "INTERVAL")
	return isInterval && kind != "COMPARE_EQUAL" && kind != "COMPARE_NOT_DISTINCT_FROM"
}

// safeOutsideTry holds the functions that the guard and DuckDB itself add. DuckDB calls
// list_sort for list(x ORDER BY x), and error for a subquery with several rows, which the guard has ruled out.
var safeOutsideTry = set("list_sort list_transform list_value list_concat row array_extract struct_extract struct_pack error")

func checkBound(e node, at place) error {
	if err := checkType(e, at); err != nil {
		return err
	}
	inside := place{inTry: at.inTry}
	var err error
	switch e.text("expression_class") {
	case "BOUND_REF", "BOUND_COLUMN_REF", "BOUND_CONSTANT":
		return nil
	case "BOUND_CAST":
		err = checkCast(e, at)
	case "BOUND_FUNCTION":
		if !at.inTry && !safeOutsideTry[e.text("name")] {
			return fmt.Errorf("DuckDB adds a call of %s, which could fail on some rows only; write the call out", e.text("name"))
		}
		inside.stored, err = e.text("name") == "list_sort", cmp.Or(checkUnit(e), checkPath(e)) // It sorts the lists of many rows together.
	case "BOUND_OPERATOR":
		isTry := e.text("type") == "OPERATOR_TRY"
		inside.inTry = at.inTry || isTry
		// TRY checks a map's keys for repeats only after some row, perhaps another device's, has failed.
		if isTry && holds(typeOf(e), "MAP") {
			err = errors.New("a computed MAP could be missing or not by other devices' rows; read a stored map with m[key], map_keys or map_values, and JSON with ->> or json_keys")
		}
	case "BOUND_CASE":
		if isUnsigned(e) {
			return checkBound(e.child("else_expr"), inside)
		}
		// DuckDB tries the terms of a condition in an order that it learns from other rows, and stops early.
		for _, check := range e.children("case_checks") {
			err = cmp.Or(err, checkTerms(check.child("when_expr")))
		}
	case "BOUND_COMPARISON", "BOUND_BETWEEN", "BOUND_CONJUNCTION":
		inside.stored = !at.inTry
	case "BOUND_AGGREGATE", "BOUND_WINDOW", "BOUND_UNNEST":
		inside.stored, err = true, checkAggregate(e)
	default:
		err = unsupported(e.text("expression_class"))
	}
	return cmp.Or(err, checkBelow(e, inside))
}

// checkTerms requires that no term of an AND or an OR is a cast that can fail.
func checkTerms(condition node) (err error) {
	if condition.text("expression_class") != "BOUND_CONJUNCTION" {
		return nil
	}
	for _, term := range condition.children("children") {
		if term.text("expression_class") == "BOUND_CAST" {
			err = cmp.Or(err, checkCast(term, place{}))
		}
		err = cmp.Or(err, checkTerms(term))
	}
	return err
}

// isUnsigned recognizes the macro hushgram_unsigned by signbit, which no view may call.
func isUnsigned(e node) bool {
	checks := e.children("case_checks")
	return len(checks) == 2 && checks[1].child("when_expr").text("name") == "signbit"
}

func checkType(e node, at place) error {
	ids := typeOf(e).collect("id")
	for _, id := range ids {
		if id == "TIMESTAMP WITH TIME ZONE" {
			return errors.New("TIMESTAMPTZ is not supported, since DuckDB can apply one device's time zone to other devices' rows; " +
				"use TIMESTAMP, which is in UTC. To read text with an offset, set the column to timestamp under its table's types")
		}
		if !types[id] {
			return fmt.Errorf("the type %s is not supported; use text, numbers, booleans, dates, times, or lists and structs of them", id)
		}
	}
	if at.stored && slices.Contains(ids, "INTERVAL") && !isNormalInterval(e) {
		return errors.New("1 month equals 30 days, so other devices' rows could decide which of two intervals is kept; " +
			"add the interval to its date in the same expression, or keep a number such as epoch(...). A plain difference of two timestamps may be kept")
	}
	return nil
}

// isNormalInterval says whether an interval has no months and less than a day of hours, so that it equals no other.
func isNormalInterval(e node) bool {
	children := e.children("children")
	switch class, name := e.text("expression_class"), e.text("name"); {
	case class == "BOUND_REF" || class == "BOUND_COLUMN_REF" || class == "BOUND_AGGREGATE" || class == "BOUND_WINDOW" || class == "BOUND_UNNEST":
		return true // Their inputs are checked where they are stored.
	case class == "BOUND_CAST":
		return typeOf(e.child("child")).text("id") == "NULL"
	case class == "BOUND_CASE": // DuckDB wraps the value of a subquery so.
		return e.children("case_checks")[0].child("then_expr").text("name") == "error" && isNormalInterval(e.child("else_expr"))
	case name == "list_transform":
		return isNormalInterval(e.child("function_data").child("lambda_expr"))
	case name == "struct_extract" && children[0].text("name") == "row" && len(children[0].list("children")) == 1:
		return isNormalInterval(children[0].children("children")[0])
	case name == "array_extract" || e.text("type") == "OPERATOR_TRY":
		return isNormalInterval(children[0])
	case name == "-":
		return len(children) == 2 && typeOf(children[0]).text("id") == "TIMESTAMP" && typeOf(children[1]).text("id") == "TIMESTAMP"
	}
	return false
}

func checkCast(e node, at place) error {
	child := e.child("child")
	from, to := typeOf(child), typeOf(e)
	unsigned := isUnsigned(child) && (from.text("id") == "FLOAT" || from.text("id") == "DOUBLE")
	if holds(from, "FLOAT", "DOUBLE") && holds(to, "VARCHAR") && !unsigned {
		return errors.New("text can tell 0.0 from -0.0, and other devices' rows could decide which of the two is kept; convert each number by itself, with ::TEXT")
	}
	// DuckDB keeps the items of many rows' lists together, and may convert them all even when TRY takes one row.
	if holds(from, "LIST", "MAP") && !castCannotFail(from, to) && !printCannotFail(from, to) {
		return errors.New("converting a whole list or map could fail for other devices' rows too; unnest it, and convert its items")
	}
	if at.inTry || castCannotFail(from, to) || literalFits(child, to) {
		return nil
	}
	return fmt.Errorf("DuckDB converts %s to %s in a join, a condition, a UNION or an aggregate, which could fail on some rows only; "+
		"write the cast out, as in x::%[2]s", from.text("id"), to.text("id"))
}

var (
	readsUnit     = set(dateFunctionNames + " " + datePartFunctionNames)
	unitsOfAClock = set("hour minute second epoch epoch_m epoch_u")
)

// checkUnit refuses such calls as the weekday of an interval, whose error TRY does not catch.
func checkUnit(call node) error {
	unit, arguments := call.text("name"), call.children("children")
	if !readsUnit[unit] {
		return nil
	}
	if len(arguments) > 1 {
		unit = arguments[0].child("value").text("value")
	}
	id := typeOf(arguments[len(arguments)-1]).text("id")
	if unit = partName(unit); (id == "TIME" || id == "INTERVAL" && unit != "day") && !unitsOfAClock[unit] {
		return fmt.Errorf("%s of a value of type %s is not supported; use hour, minute, second or epoch", unit, id)
	}
	return nil
}

// checkPath refuses a computed path in json[path], which only its type tells from list[index].
// DuckDB does not validate such a path, and a bad one stops the whole database.
func checkPath(call node) error {
	if call.text("name") != "json_extract" {
		return nil
	}
	path := call.children("children")[1]
	if path.text("expression_class") == "BOUND_CAST" {
		path = path.child("child")
	}
	if path.text("expression_class") != "BOUND_CONSTANT" {
		return errors.New("a computed key or index into JSON could fail on some rows only; write it out, or choose among written ones with CASE")
	}
	return nil
}

var interpolates = set(quantileNames)

// checkAggregate allows arithmetic over rows only on types for which it cannot fail.
func checkAggregate(e node) error {
	name := e.text("name")
	if !sums[name] && !spreads[name] && !interpolates[name] {
		return nil
	}
	t := typeOf(e.children("children")[0])
	digits, _ := digitsOf(t)
	if id := t.text("id"); id == "FLOAT" || id == "DOUBLE" || digits > 0 && (digits <= 20 || !interpolates[name]) {
		return nil
	}
	return fmt.Errorf("%s of the type %s could fail on some rows only; convert it with ::DOUBLE or epoch(...)", name, t.text("id"))
}
