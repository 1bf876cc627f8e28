package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/internal/query/spec"
)

// Ledgers still hold answers of the program's first version, which misread some files.
// This file tells the answers that can be returned from those that must be computed again.

// tablesOf lists the tables behind a view.
func (e *Engine) tablesOf(v *View) []string {
	return slices.DeleteFunc(append([]string{v.Name}, v.relation.inputs...), func(name string) bool { return e.defined[name].statement != nil })
}

// SnapshotWithoutDecimal is [View.Snapshot] without each decimal setting that only confirms
// what the first version assumed: a comma in files with semicolons, and otherwise a point.
// The owner must now add that setting, and should not pay again for the same reading.
func (e *Engine) SnapshotWithoutDecimal(ctx context.Context, v *View) (string, error) {
	r := *v.relation
	r.definitions = slices.Clone(r.definitions)
	for _, name := range e.tablesOf(v) {
		settings, defined := e.dataset.Tables[name], e.defined[name]
		if settings.Decimal == "" || defined.untrimmed {
			continue
		}
		files, _, err := e.openTextFiles(ctx, settings, defined.files)
		if err != nil {
			return "", err
		}
		if files.semicolons != (settings.Decimal == ",") {
			continue
		}
		for i, definition := range r.definitions {
			if rest, found := strings.CutPrefix(definition, identifier(name)+Literal(settings.Decimal)); found {
				r.definitions[i] = identifier(name) + Literal("") + rest
			}
		}
	}
	return (&View{relation: &r}).Snapshot(ctx)
}

// Misread reads a statement's tables to their end, and says whether the first version took other rows
// or values from them. It fails if they are now refused. Like [Statement.TryTables], it runs no view and no filter.
func (e *Engine) Misread(ctx context.Context, s *Statement) (misread bool, err error) {
	for _, name := range e.tablesOf(s.view) {
		rows, err := e.misreadRows(ctx, name)
		if err != nil {
			return false, fmt.Errorf("%w: %w", ErrRead, err)
		}
		cells, err := e.misreadCells(ctx, name, s)
		if err != nil {
			return false, redact(ctx, err)
		}
		misread = misread || rows || cells
	}
	return misread, nil
}

// misreadRows says whether the first version lost a row, or took totals or a header for one.
func (e *Engine) misreadRows(ctx context.Context, name string) (bool, error) {
	if e.defined[name].untrimmed {
		return false, nil
	}
	files, _, err := e.openTextFiles(ctx, e.dataset.Tables[name], e.defined[name].files)
	if err != nil {
		return false, err
	}
	scan, rows := &textScan{textFiles: files}, new(batch)
	for {
		if err := cmp.Or(scan.fill(rows, trialRows), ctx.Err()); err != nil || len(rows.lines) == 0 {
			return scan.irregular, errors.Join(err, scan.close())
		}
	}
}

// misreadCells says whether the first version converted a cell otherwise, in a column that the statement uses.
func (e *Engine) misreadCells(ctx context.Context, name string, s *Statement) (misread bool, err error) {
	settings, source := e.dataset.Tables[name], e.defined[name].scans[0]
	conditions := []string{"false"}
	for _, c := range s.usedCells(source) {
		if e.defined[name].untrimmed && c.Type != spec.Text {
			continue
		}
		// Counting every used column finds a cell that is now refused.
		conditions = append(conditions, "count("+cmp.Or(c.converted, c.raw)+") < 0")
		for column, to := range settings.Types {
			if strings.EqualFold(column, c.Name) && to != spec.Text {
				conditions = append(conditions, "count(*) FILTER ("+misreadSQL(c, to, settings.DateFormat)+") > 0")
			}
		}
	}
	if len(conditions) > 1 {
		err = e.db.QueryRowContext(ctx, "SELECT "+strings.Join(conditions, " OR ")+" FROM "+source.from).Scan(&misread)
	}
	return misread, err
}

// The first version read these forms, beside those that DuckDB casts.
const (
	firstNumbers = `[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?)([eE][+-]?\d+)?`
	firstDates   = `['%d-%b-%y', '%d %b %y', '%d-%b-%Y', '%d %b %Y', '%d %B %Y', '%b %d, %Y', '%B %d, %Y']`
)

// misreadSQL is a condition that holds where the first version converted a cell's text otherwise.
func misreadSQL(c cell, to spec.Type, dateFormat string) string {
	text := "TRY_CAST(" + c.raw + " AS VARCHAR)"
	as := func(value string) string { return "TRY(CAST(" + value + " AS " + sqlTypes[to] + "))" }
	first := as(text)
	switch to {
	case spec.Number: // Where both versions find a number, it is the same one.
		return fmt.Sprintf(`(%s IS NOT NULL OR regexp_full_match(regexp_replace(%s, '[\pZ"''’]', '', 'g'), '%s')) <> (%s IS NOT NULL)`, first, text, firstNumbers, c.converted)
	case spec.Timestamp:
		first = as("TRY_CAST(" + text + " AS TIMESTAMPTZ)")
		fallthrough
	case spec.Date:
		declared := "NULL"
		if dateFormat != "" {
			declared = as("try_strptime(" + text + ", " + Literal(dateFormat) + ")")
		}
		first = fmt.Sprintf(`coalesce(%s, CASE WHEN NOT regexp_matches(%s, '^\d\d?[./-]\d\d?[./-]\d') THEN coalesce(%s, %s) END)`,
			declared, text, first, as("try_strptime("+text+", "+firstDates+")"))
	}
	return fmt.Sprintf("%[1]s IS NOT NULL AND %[1]s IS DISTINCT FROM %s", c.converted, first)
}
