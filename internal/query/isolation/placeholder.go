package isolation

import "slices"

// Placeholder stands in for a type that is not known, and whose values are all NULL. No view may use it otherwise.
const Placeholder = "BIT"

// passesValues holds the functions that treat values of every type alike.
var passesValues = set(`struct_extract list_extract array_extract len length array_length list_value struct_pack row
	map_keys map_values map_contains map_extract_value`)

// WithTryCasts returns a copy with TRY_CAST for each CAST, so that a plan tells them from the casts that DuckDB adds.
func (s *Statement) WithTryCasts() Statement {
	copied := Statement{root: s.root.deepCopy()}
	copied.castDoubles()
	copied.root.walk(func(_ string, value any) {
		if n, _ := value.(map[string]any); node(n).text("class") == "CAST" {
			n["try_cast"] = true
		}
	})
	return copied
}

// IgnoresPlaceholder says whether a view would give the same rows with any other type in the place of [Placeholder].
// Such values may be passed on, tested for NULL, aggregated and cast by the author, but DuckDB may not convert to or from them.
// A list or struct that holds one may not be cast, since DuckDB picks the conversion by the type of its items.
// It takes the result of json_serialize_plan for [Statement.WithTryCasts].
func IgnoresPlaceholder(encoded string) bool {
	plan, err := decode(encoded)
	ignores := err == nil && len(plan.list("plans")) == 1
	isUnknown := func(e node) bool { return holds(typeOf(e), Placeholder) }
	plan.walk(func(_ string, value any) {
		fields, _ := value.(map[string]any)
		switch e := node(fields); e.text("expression_class") {
		case "BOUND_CAST":
			from := e.child("child")
			id := typeOf(from).text("id")
			if isUnknown(e) && id != "NULL" || isUnknown(from) && (id != Placeholder || !e.flag("try_cast")) {
				ignores = false
			}
		case "BOUND_FUNCTION":
			if !passesValues[e.text("name")] && slices.ContainsFunc(e.children("children"), isUnknown) {
				ignores = false
			}
		}
	})
	return ignores
}
