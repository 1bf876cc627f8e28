package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A cell may name a time zone, and not every system has their rules.

	"github.com/hushgram/hushgram/internal/query/spec"
	"github.com/hushgram/hushgram/internal/table"
)

// cast is SQL for a stored value in another type, missing where it does not convert.
func cast(cell string, to spec.Type) string {
	return "TRY(TRY_CAST(" + cell + " AS " + sqlTypes[to] + "))" // Even TRY_CAST fails on some times.
}

var collation = regexp.MustCompile(`"collation":"[^"]`)

// isUsable says whether a view can read a stored column, after [part.storedValue].
func isUsable(stored string) bool {
	return stored == "INTERVAL" || !holdsType(stored, "INTERVAL", "TIME WITH TIME ZONE", "TIME_NS", "BIT", "BIGNUM", "VARIANT", "UNION", "GEOMETRY")
}

// hasUnstableText says whether the text of a type could depend on other rows. A file may keep one of two equal
// floats or intervals for all rows, and [part.storedValue] cannot reach nested ones. It also reorders a VARIANT's keys.
func hasUnstableText(stored string) bool {
	return holdsType(stored, "VARIANT", "GEOMETRY") || strings.ContainsAny(stored, "([") && holdsType(stored, "FLOAT", "DOUBLE", "INTERVAL")
}

var narrowIntegers = []string{"TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", "UINTEGER"}

// nestedCollations names the columns with a collation inside a list, a struct or a map, where [part.storedValue]
// cannot drop it. Other devices' rows would decide which of two equal spellings a view picks. Only a plan shows it.
func (db *Database) nestedCollations(ctx context.Context, from string, columns Columns) (names []string, err error) {
	var types []any
	query := "SELECT json_serialize_plan(" + Literal("FROM "+from) + ") ->> '$.plans[0].expressions[*].return_type'"
	if err := db.QueryRowContext(ctx, query).Scan(&types); err != nil {
		return nil, err
	}
	if len(types) != len(columns) {
		return nil, errors.New("the plan does not list the table's columns")
	}
	for i, c := range columns {
		if c.stored != "VARCHAR" && collation.MatchString(fmt.Sprint(types[i])) {
			names = append(names, c.Name)
		}
	}
	return names, nil
}

// readType is the type in which the part by itself would read a column.
func (p part) readType(c Column) string {
	return typeToken.ReplaceAllStringFunc(c.stored, func(token string) string {
		switch {
		case strings.HasPrefix(token, "ENUM("):
			return "VARCHAR"
		case strings.HasPrefix(token, "["):
			return "[]"
		case token == "TIMESTAMP WITH TIME ZONE", p.parquet && token == "TIMESTAMP_NS":
			return "TIMESTAMP"
		case p.widened && slices.Contains(narrowIntegers, token):
			return "BIGINT"
		}
		return token
	})
}

// storedValue is SQL for a column of a Parquet or DuckDB file, given its [part.readType] with nothing
// left untyped. The value does not depend on other rows:
//
//   - An ENUM becomes text, since its type lists the values of all devices, and messages quote types.
//   - A time with a zone becomes one in UTC, and an array becomes a list.
//   - A collation is dropped, since it could make a join take two devices for one.
//   - An interval is counted in days and hours, since a writer may store 30 days as another row's 1 month.
//   - Zero is added to a float, or DuckDB would use Parquet's Bloom filter, which finds -0.0 only if another row holds 0.0.
//   - Likewise nothing is appended to bytes, which that filter finds only if another row holds their escaped spelling.
func (p part) storedValue(c Column, plain string) string {
	cell := identifier(c.Name)
	switch {
	case plain != c.stored:
		return "TRY(CAST(" + cell + " AS " + plain + "))"
	case p.collated && plain == "VARCHAR":
		return "decode(encode(" + cell + "))"
	case plain == "INTERVAL": // Without the list, one value too large for a timestamp would fail for all rows that share its dictionary.
		return "list_transform([" + cell + "], lambda i: TRY(make_timestamp(epoch_us(i)) - TIMESTAMP '1970-01-01'))[1]"
	case plain == "DOUBLE" || plain == "FLOAT":
		return "(" + cell + " + 0)"
	case plain == "BLOB":
		return "(" + cell + " || ''::BLOB)"
	}
	return cell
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
