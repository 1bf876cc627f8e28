package isolation

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// CheckCasts refuses a view that casts text to TIMESTAMPTZ, unless the text is a constant.
// DuckDB keeps the zone that one row names, and applies it to later rows that name none.
// It also adds such casts by itself, as when text is compared with a time, so this check
// reads the result of json_serialize_plan, where every cast is written out.
func CheckCasts(encodedPlan string) error {
	var plan node
	if err := json.Unmarshal([]byte(encodedPlan), &plan); err != nil {
		return fmt.Errorf("its plan cannot be read; simplify it: %w", err)
	}
	if len(plan.list("plans")) != 1 {
		return fmt.Errorf("DuckDB cannot plan it; simplify it: %s", plan.text("error_message"))
	}
	var err error
	plan.walk(func(_ string, value any) {
		if e, _ := value.(map[string]any); castsTextToZonedTime(e) {
			err = errors.New("casting text to TIMESTAMPTZ, or comparing the two, can apply one device's time zone to other devices' rows; " +
				"set the column to timestamp under its table's types, or use strptime")
		}
	})
	return err
}

func castsTextToZonedTime(e node) bool {
	if e.text("expression_class") != "BOUND_CAST" || e.child("child").text("expression_class") == "BOUND_CONSTANT" {
		return false
	}
	from, to := e.child("child").child("return_type").collect("id"), e.child("return_type").collect("id")
	return slices.Contains(to, "TIMESTAMP WITH TIME ZONE") && (len(from) == 0 || slices.Contains(from, "VARCHAR") || slices.Contains(from, "ENUM"))
}
