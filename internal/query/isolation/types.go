package isolation

import (
	"encoding/json"
	"reflect"
	"slices"
)

// types holds the types that a view may use. Two values of one are equal only if they are the
// same, except for floats (see [Macros]) and intervals (see isNormalInterval).
var types = set(`NULL BOOLEAN TINYINT SMALLINT INTEGER BIGINT HUGEINT UTINYINT USMALLINT UINTEGER UBIGINT UHUGEINT DECIMAL FLOAT DOUBLE
	VARCHAR BLOB UUID DATE TIME TIMESTAMP TIMESTAMP_S TIMESTAMP_MS TIMESTAMP_NS INTERVAL LIST STRUCT MAP`)

// typeOf returns the type of an expression of a plan.
func typeOf(e node) node {
	switch e.text("expression_class") {
	case "BOUND_CONSTANT":
		return e.child("value").child("type")
	case "BOUND_COMPARISON", "BOUND_BETWEEN", "BOUND_CONJUNCTION":
		return node{"id": "BOOLEAN"}
	}
	return e.child("return_type")
}

// holds says whether a type is, or contains, one of the given ones.
func holds(t node, ids ...string) bool {
	return slices.ContainsFunc(t.collect("id"), func(id string) bool { return slices.Contains(ids, id) })
}

// integers holds the most digits that a value of each type has.
var integers = map[string]struct {
	digits   int64
	unsigned bool
}{
	"BOOLEAN": {1, true}, "TINYINT": {3, false}, "SMALLINT": {5, false}, "INTEGER": {10, false}, "BIGINT": {19, false}, "HUGEINT": {39, false},
	"UTINYINT": {3, true}, "USMALLINT": {5, true}, "UINTEGER": {10, true}, "UBIGINT": {20, true},
}

// digitsOf returns the digits of an exact number, and how many of them follow the point. Both are 0 for other types.
func digitsOf(t node) (digits, scale int64) {
	if t.text("id") != "DECIMAL" {
		return integers[t.text("id")].digits, 0
	}
	width, _ := t.child("type_info")["width"].(json.Number)
	fraction, _ := t.child("type_info")["scale"].(json.Number)
	digits, _ = width.Int64()
	scale, _ = fraction.Int64() // DuckDB leaves out a scale of 0.
	return digits, scale
}

// castCannotFail says whether every value of one type converts to another.
func castCannotFail(from, to node) bool {
	source, target := from.text("id"), to.text("id")
	digits, _ := digitsOf(from)
	targetDigits, _ := digitsOf(to)
	switch {
	case source == "NULL" || reflect.DeepEqual(from, to):
		return true
	case source == "LIST" && target == "LIST":
		return castCannotFail(from.child("type_info").child("child_type"), to.child("type_info").child("child_type"))
	case target == "VARCHAR": // JSON is text under another name, and not all text is JSON.
		return to.child("type_info").text("alias") == "" && (digits > 0 || source == "VARCHAR" || source == "UUID" || source == "DATE")
	case target == "DOUBLE" || target == "FLOAT" || target == "BOOLEAN":
		return digits > 0 || source == "FLOAT"
	case source == "DECIMAL" && target == "DECIMAL": // A DECIMAL can exceed its type by a digit, as round(9999::DECIMAL(4, 0), -1) does.
		return fitsDecimal(from, to, 1)
	case target == "DECIMAL":
		return fitsDecimal(from, to, 0)
	}
	return integers[source].digits > 0 && digits < targetDigits && (integers[source].unsigned || !integers[target].unsigned)
}

// printCannotFail says whether a cast is to plain text, from a type without timestamps, the earliest of which DuckDB cannot print.
func printCannotFail(from, to node) bool {
	return to.text("id") == "VARCHAR" && to.child("type_info").text("alias") == "" && !holds(from, "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")
}

// fitsDecimal says whether a DECIMAL has room for every digit of an exact number, and some to spare before the point.
func fitsDecimal(from, to node, spare int64) bool {
	digits, scale := digitsOf(from)
	targetDigits, targetScale := digitsOf(to)
	return digits > 0 && scale <= targetScale && digits-scale+spare <= targetDigits-targetScale
}

// literalFits says whether an expression is a number that is written out, and surely converts to a type.
func literalFits(e, to node) bool {
	if to.text("id") == "DECIMAL" {
		return e.text("expression_class") == "BOUND_CONSTANT" && fitsDecimal(typeOf(e), to, 0)
	}
	n, ok := integerLiteral(e)
	return ok && n >= 0 && n < 100 && integers[to.text("id")].digits > 0
}
