package engine

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/hushgram/hushgram/internal/query/isolation"
)

// Arrow stores a column, a field or a list's items without a type when a file has no value for them. Such
// a file takes the type of the others. If none has one, it is read as text. But the first device to have a
// value would then choose the type for all, so a view must be one whose result no type could change.

// describeUntyped is [Database.describe] with [noType], for which DESCRIBE would give INTEGER.
func (db *Database) describeUntyped(ctx context.Context, from string) (columns Columns, err error) {
	err = db.each(ctx, "SELECT typeof(COLUMNS(t.*)) FROM (FROM "+from+" LIMIT 0) t RIGHT JOIN (SELECT 1) ON true", func(rows *sql.Rows) error {
		names, err := rows.Columns()
		columns = make(Columns, len(names))
		targets := make([]any, len(names))
		for i := range columns {
			targets[i] = &columns[i].stored
		}
		err = cmp.Or(err, rows.Scan(targets...))
		for i, name := range names {
			columns[i].Name, columns[i].Type = name, typeOf(columns[i].stored)
		}
		return err
	})
	return columns, err
}

// untypedNames lists the [relation.untyped] columns of the tables behind a view.
func (e *Engine) untypedNames(view *relation) (names []string) {
	for _, input := range view.inputs {
		names = append(names, e.defined[input].untyped.names()...)
	}
	return names
}

// names says whether a view, or one that it reads, names a column.
func (r *relation) names(column string) bool { return indexOf(r.named, column) >= 0 }

func (e *Engine) withoutType(view *relation) error {
	columns := e.untypedNames(view)
	if slices.ContainsFunc(columns, view.names) {
		columns = slices.DeleteFunc(columns, func(c string) bool { return !view.names(c) })
	}
	return fmt.Errorf("no file has a type for all or part of %s; cast it where the view uses it, as in x::TEXT, unnest(x)::TEXT or x.field::DOUBLE, "+
		"or set its type under the table's types", commas(columns))
}

// checkUntyped refuses a view whose result could depend on a type that no file has.
// It returns the view's columns that pass such a type on.
func (e *Engine) checkUntyped(ctx context.Context, name string) (untyped []string, err error) {
	view := e.defined[name]
	if len(e.untypedNames(view)) == 0 {
		return nil, nil
	}
	// A view has more inputs than any view that it reads, so this order defines each before its use.
	order := append(slices.Clone(view.inputs), name)
	slices.SortStableFunc(order, func(a, b string) int { return len(e.defined[a].inputs) - len(e.defined[b].inputs) })
	var definitions []string
	for _, input := range order {
		text, err := e.withPlaceholders(ctx, e.defined[input])
		if err != nil {
			return nil, err
		}
		definitions = append(definitions, identifier(input)+" AS ("+text+")")
	}
	query := "WITH " + commas(definitions) + " FROM " + identifier(name)
	plan, err := e.plan(ctx, query)
	if err != nil || !isolation.IgnoresPlaceholder(plan) {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("one device's file could change this view for all, since %w", e.withoutType(view)))
	}
	columns, err := e.db.describe(ctx, "("+query+")")
	for i, c := range columns {
		if c.stored == isolation.Placeholder {
			untyped = append(untyped, view.columns[i].Name)
		}
	}
	return untyped, view.explain(err)
}

// withPlaceholders is SQL for a table or a view, in the form that [isolation.IgnoresPlaceholder] needs.
func (e *Engine) withPlaceholders(ctx context.Context, r *relation) (string, error) {
	if r.statement != nil {
		return e.print(ctx, r.statement.WithTryCasts())
	}
	return nullRow(mapped(r.columns, func(c Column) Column {
		if i := slices.Index(r.untyped.names(), c.Name); i >= 0 {
			c.stored = fillUntyped(r.untyped[i].stored, isolation.Placeholder)
		}
		return c
	})), nil
}
