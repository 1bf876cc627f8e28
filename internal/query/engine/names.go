package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A CSV file does not say which line is its header, so a mistaken name can make
// a row pass for one. While that is in doubt, the only column names shown are
// those that the owner wrote in the data set file.

const confirmHeader = "to confirm a file's header and see its names, list another of its columns under the table's types"

// writtenNames lists every column name in the data set file.
func (e *Engine) writtenNames(ctx context.Context) []string {
	names := append(e.dataset.Devices(), e.viewColumns(ctx)...)
	for _, table := range e.dataset.Tables {
		names = slices.AppendSeq(append(names, table.Columns...), maps.Keys(table.Types))
	}
	return append(names, e.aliases...)
}

// viewColumns lists the columns that the views name.
func (e *Engine) viewColumns(ctx context.Context) []string {
	if e.namedInViews == nil {
		for _, view := range e.dataset.Views {
			statement, _ := e.parse(ctx, view.SQL) // A faulty view is reported when it is used.
			e.namedInViews = append(append(e.namedInViews, view.Device), statement.Columns()...)
			e.aliases = append(e.aliases, statement.Aliases()...)
		}
	}
	return slices.Clip(e.namedInViews)
}

// describe lists the columns of a relation.
func (e *Engine) describe(ctx context.Context, from string, r *relation) (Columns, error) {
	columns, err := e.db.describe(ctx, from)
	return e.withhold(ctx, columns, r), err
}

// withhold marks the names that may be cells.
func (e *Engine) withhold(ctx context.Context, columns Columns, r *relation) Columns {
	if r.doubtful {
		written := e.writtenNames(ctx)
		for i, c := range columns {
			columns[i].withheld = indexOf(written, c.Name) < 0
		}
	}
	return columns
}

// Shown returns the columns with only such names as may be printed.
func (columns Columns) Shown() Columns {
	shown := slices.Clone(columns)
	for i, c := range shown {
		if c.withheld {
			shown[i].Name = "(column " + strconv.Itoa(i+1) + ")"
		}
	}
	return shown
}

// Advice says how to see the names that [Columns.Shown] withholds, or is empty.
func (columns Columns) Advice() string {
	if slices.ContainsFunc(columns, func(c Column) bool { return c.withheld }) {
		return confirmHeader
	}
	return ""
}

// explain words DuckDB's refusal to create a relation, which may quote any name or path.
func (r *relation) explain(err error) error {
	if err == nil {
		return nil
	}
	if r.doubtful {
		return fmt.Errorf("DuckDB stopped with %q, and its message may quote a row; check the names, and %s", errorClass.FindString(err.Error()), confirmHeader)
	}
	for _, f := range r.files {
		if f.name != f.path && (strings.Contains(err.Error(), f.path) || strings.Contains(err.Error(), escapePattern(f.path))) {
			return f.wrap(unreadable(err))
		}
	}
	return errors.New(brief(err))
}
