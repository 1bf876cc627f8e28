package engine

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/hushgram/hushgram/internal/query/spec"
)

// A Column is a column of a view.
type Column struct {
	Name string    `json:"name"`
	Type spec.Type `json:"type"`
	// stored is DuckDB's type.
	stored string
	// withheld is set when the name may be a cell of a row.
	withheld bool
	// computed is SQL that takes the place of the column in a key.
	computed string
}

// Columns are the columns of a view.
type Columns []Column

var sqlTypes = map[spec.Type]string{
	spec.Text: "VARCHAR", spec.Number: "DOUBLE", spec.Boolean: "BOOLEAN", spec.Date: "DATE", spec.Timestamp: "TIMESTAMP",
}

func typeOf(stored string) spec.Type {
	if strings.HasSuffix(stored, "]") {
		return spec.Unsupported
	}
	switch base, _, _ := strings.Cut(stored, "("); base {
	case "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT":
		return spec.Integer
	case "FLOAT", "DOUBLE", "DECIMAL", "UHUGEINT":
		return spec.Number
	case "VARCHAR", "ENUM", "UUID", "TIME":
		return spec.Text
	case "BOOLEAN":
		return spec.Boolean
	case "DATE":
		return spec.Date
	case "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE":
		return spec.Timestamp
	}
	return spec.Unsupported
}

func (db *Database) describe(ctx context.Context, from string) (columns Columns, err error) {
	err = db.each(ctx, "SELECT column_name, column_type FROM (DESCRIBE SELECT * FROM "+from+")", func(rows *sql.Rows) error {
		var c Column
		err := rows.Scan(&c.Name, &c.stored)
		c.Type = typeOf(c.stored)
		columns = append(columns, c)
		return err
	})
	return columns, err
}

func (columns Columns) names() []string {
	return mapped(columns, func(c Column) string { return c.Name })
}

func (columns Columns) named(name string) (Column, bool) {
	names := columns.names()
	if spelled, ok := find(names, name); ok {
		return columns[slices.Index(names, spelled)], true
	}
	return Column{}, false
}

func (columns Columns) find(name string) (Column, error) {
	if c, ok := columns.named(name); ok {
		return c, nil
	}
	choices := strings.Join(columns.Shown().names(), ", ")
	if advice := columns.Advice(); advice != "" {
		choices += "; " + advice
	}
	return Column{}, fmt.Errorf("there is no column %q; choose one of %s", name, choices)
}

// compared is the type in which values of the column are compared.
func (c Column) compared() string {
	switch {
	case c.Type == spec.Integer:
		return "HUGEINT"
	case c.stored == "FLOAT": // As a DOUBLE its 0.1 would not equal 0.1.
		return "FLOAT"
	}
	return sqlTypes[c.Type]
}

// value is SQL for the column as filters and groups see it. NaN is missing. Text
// is compared byte by byte, or one device's spelling could name a whole group.
func (c Column) value() string {
	if c.computed != "" {
		return c.computed
	}
	name := identifier(c.Name)
	if c.Type == spec.Integer {
		return name
	}
	cast := "TRY_CAST(" + name + " AS " + c.compared() + ")"
	switch c.Type {
	case spec.Text:
		return "(" + cast + ` COLLATE "binary")`
	case spec.Number:
		return "nullif(" + cast + ", 'NaN')"
	case spec.Timestamp: // Even TRY_CAST fails on the latest times, and printing on the earliest.
		return fmt.Sprintf("(CASE WHEN %[1]s > TIMESTAMP '290000-01-01 (BC)' OR isinf(%[1]s) THEN %[1]s END)", "TRY("+cast+")")
	}
	return cast
}

// literal is SQL for a value in its canonical spelling.
func (c Column) literal(value string) string {
	if c.Type == spec.Integer {
		return value
	}
	return Literal(value) + "::" + c.compared()
}

// canonical returns the one spelling of a value that keys and literals use.
func (c Column) canonical(text string) (string, error) {
	example := "text without a NUL character"
	switch c.Type {
	case spec.Text:
		if !strings.ContainsRune(text, 0) {
			return norm.NFC.String(text), nil
		}
	case spec.Integer:
		if n, ok := wholeNumber(text); ok {
			return n, nil
		}
		example = "a whole number"
	case spec.Number:
		x, err := strconv.ParseFloat(text, 64)
		if err == nil && !math.IsNaN(x) && (c.stored != "FLOAT" || math.Abs(x) <= math.MaxFloat32) {
			return strconv.FormatFloat(x+0, 'f', -1, 64), nil // Adding 0 turns -0 into 0.
		}
		example = "a number such as 1.5"
	case spec.Boolean:
		if truth, ok := map[string]string{"true": "true", "yes": "true", "false": "false", "no": "false"}[strings.ToLower(text)]; ok {
			return truth, nil
		}
		example = "true or false"
	case spec.Date:
		if _, err := time.Parse(time.DateOnly, text); err == nil {
			return text, nil
		}
		example = "a date such as 2027-01-31"
	case spec.Timestamp:
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
			if t, err := time.Parse(layout, text); err == nil {
				return t.UTC().Format(time.DateTime + ".999999"), nil
			}
		}
		example = "a time such as 2027-01-31 08:00:00"
	}
	return "", fmt.Errorf("%q does not suit %s, which is of type %s; write %s", text, c.Name, c.Type, example)
}

func wholeNumber(text string) (string, bool) {
	if n, ok := new(big.Int).SetString(text, 10); ok {
		return n.String(), n.BitLen() < 127
	}
	x, err := strconv.ParseFloat(text, 64)
	return strconv.FormatFloat(x+0, 'f', 0, 64), err == nil && x == math.Trunc(x) && math.Abs(x) <= 1<<53
}
