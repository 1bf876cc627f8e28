package isolation

import (
	"encoding/json"
	"maps"
	"strconv"
)

// Encode returns the tree as json_deserialize_sql takes it.
func (s Statement) Encode() ([]byte, error) {
	return json.Marshal(node{"error": false, "statements": []node{s.root}})
}

// castDoubles turns each constant such as 1e0 into a cast, since DuckDB would print it as 1.0, which is a DECIMAL.
func (s Statement) castDoubles() {
	s.root.walk(func(_ string, value any) {
		e, _ := value.(map[string]any)
		if number, ok := node(e).child("value")["value"].(json.Number); ok && node(e).child("value").child("type").text("id") == "DOUBLE" {
			node(e).replace(castText(number.String(), "DOUBLE"))
		}
	})
}

func constant(sqlType string, value any) node {
	return node{"class": "CONSTANT", "type": "VALUE_CONSTANT", "value": map[string]any{"type": map[string]any{"id": sqlType}, "is_null": false, "value": value}}
}

func positionConstant(position int) node {
	return constant("INTEGER", json.Number(strconv.Itoa(position)))
}

func castText(text, sqlType string) node {
	return node{"class": "CAST", "type": "OPERATOR_CAST", "cast_type": map[string]any{"id": sqlType}, "try_cast": false, "child": map[string]any(constant("VARCHAR", text))}
}

func columnReference(names ...string) node {
	return node{"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": jsonList(names)}
}

func call(name string, arguments ...node) node {
	return node{"class": "FUNCTION", "type": "FUNCTION", "function_name": name, "children": jsonList(arguments), "order_bys": map[string]any{"type": "ORDER_MODIFIER"}}
}

func operator(kind string, operands ...node) node {
	return node{"class": "OPERATOR", "type": kind, "children": jsonList(operands)}
}

func selectStatement(items []node, from, having node) node {
	query := map[string]any{
		"type": "SELECT_NODE", "cte_map": map[string]any{}, "aggregate_handling": "STANDARD_HANDLING", "select_list": jsonList(items), "from_table": map[string]any(from),
	}
	if having != nil {
		query["having"] = map[string]any(having)
	}
	return node{"node": query}
}

// replace makes the node a copy of another expression, under its own alias.
func (n node) replace(other node) {
	alias := n.text("alias")
	clear(n)
	maps.Copy(n, other)
	n["alias"] = alias
}

// wrap makes the node a call of a function on what it was.
func (n node) wrap(function string) { n.replace(call(function, n.unnamed())) }

// unnamed returns a copy of the node without its alias.
func (n node) unnamed() node {
	copied := maps.Clone(n)
	delete(copied, "alias")
	return copied
}

func (n node) deepCopy() node { return copyValue(map[string]any(n)).(map[string]any) }

func copyValue(value any) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = copyValue(item)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name, field := range value {
			fields[name] = copyValue(field)
		}
		return fields
	}
	return value
}
