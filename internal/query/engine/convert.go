package engine

import (
	"database/sql/driver"
	"fmt"
	"time"
	_ "time/tzdata" // A cell may name a time zone, and not every system has their rules.

	"github.com/hushgram/hushgram/internal/query/spec"
	"github.com/hushgram/hushgram/internal/table"
)

// cast is SQL for a stored value in another type, missing where it does not convert.
func cast(cell string, to spec.Type) string {
	if to == spec.Timestamp { // A plain TIMESTAMP would drop an offset such as +02:00.
		cell = "TRY_CAST(" + cell + " AS TIMESTAMPTZ)"
	}
	return "TRY_CAST(" + cell + " AS " + sqlTypes[to] + ")"
}

// parseCell reads text as a number, a boolean, a date or a timestamp. It returns
// nil where the text does not convert.
func parseCell(notation table.Notation, text string, to spec.Type) (value driver.Value, err error) {
	var ok bool
	switch to {
	case spec.Number:
		value, ok, err = notation.Number(text)
	case spec.Boolean:
		value, ok = notation.Boolean(text)
	case spec.Date, spec.Timestamp:
		var t time.Time
		t, ok, err = notation.Time(text)
		if to == spec.Date {
			t = t.Truncate(24 * time.Hour)
		}
		value = t
	default:
		err = fmt.Errorf("text cannot be read as %s", to)
	}
	if !ok {
		return nil, err
	}
	return value, nil
}
