package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// A Finding is the result of reading a table or view to its end. It is not private.
type Finding struct {
	Name string `json:"name"`
	Rows int64  `json:"rows"`
	// Problems is empty when every cell was read.
	Problems []string `json:"problems"`
}

// Check reads every cell of every table and view.
func (e *Engine) Check(ctx context.Context) ([]Finding, error) {
	var findings []Finding
	for _, name := range e.names() {
		finding := Finding{Name: name, Problems: []string{}}
		if err := e.check(ctx, &finding); err != nil {
			finding.Problems = append(finding.Problems, err.Error())
		}
		findings = append(findings, finding)
	}
	return findings, ctx.Err()
}

func (e *Engine) check(ctx context.Context, f *Finding) error {
	r, err := e.define(ctx, f.Name)
	if err != nil {
		return err
	}
	counts := map[string]string{}
	if slices.Contains(e.dataset.Queryable(), f.Name) {
		v, err := e.View(ctx, f.Name)
		if err != nil {
			return err
		}
		counts["rows have no device, and are left out"] = "SELECT count(*) - count(" + identifier(v.Device.Name) + ") FROM " + identifier(f.Name)
	}
	var checksum *uint64 // Only there to make DuckDB compute every cell.
	everything := "SELECT count(*), max(hash(*COLUMNS(*))) FROM " + identifier(f.Name)
	if err := e.db.QueryRowContext(ctx, everything).Scan(&f.Rows, &checksum); err != nil {
		return diagnose(ctx, err)
	}
	if r.strict != "" {
		err := e.db.QueryRowContext(ctx, "SELECT max(hash(*COLUMNS(*))) FROM ("+r.strict+")").Scan(&checksum)
		if err != nil {
			f.Problems = append(f.Problems, fmt.Sprintf("an expression fails on some rows with %q, and counts as missing there; "+
				"correct it, or write TRY_CAST or TRY(...) if that is meant", errorClass.FindString(err.Error())))
		}
	}
	if r.statement == nil {
		for _, c := range r.scans[0].cells {
			if c.converted != "" {
				counts["cells of "+c.Name+" do not have its type, and count as missing"] = fmt.Sprintf("SELECT count(%s) - count(%s) FROM %s", c.raw, c.converted, r.scans[0].from)
			}
		}
	}
	for _, problem := range slices.Sorted(maps.Keys(counts)) {
		var count int64
		if err := e.db.QueryRowContext(ctx, counts[problem]).Scan(&count); err != nil {
			return diagnose(ctx, err)
		}
		if count > 0 {
			f.Problems = append(f.Problems, fmt.Sprint(count, " ", problem))
		}
	}
	return nil
}

// trialRows is how many rows of each table are read before a release is charged.
const trialRows = 10_000

// TryTables reads the first rows of the tables behind a statement, so that a file
// in the wrong form is refused before it costs anything. It runs no view and no
// filter, so whether it fails is the same for every query of the same columns.
func (s *Statement) TryTables(ctx context.Context) error {
	for _, source := range s.view.relation.scans {
		empty, err := s.view.db.emptyColumns(ctx, fmt.Sprintf("(FROM %s LIMIT %d)", source.from, trialRows), s.usedCells(source))
		if err == nil { // Only a column that starts without a value is read to its end.
			empty, err = s.view.db.emptyColumns(ctx, source.from, empty)
		}
		if err != nil {
			return redact(ctx, err)
		}
		if len(empty) > 0 {
			return fmt.Errorf("%w: no cell of %s holds a value of its type; fill it, correct the type, set date_format, or convert the column in a view", ErrRead, empty[0].Name)
		}
	}
	return nil
}

// emptyColumns reads some columns, and returns the converted ones that have no value.
func (db *Database) emptyColumns(ctx context.Context, from string, cells []cell) (empty []cell, err error) {
	if len(cells) == 0 {
		return nil, nil
	}
	counts := mapped(cells, func(c cell) string { return "count(" + cmp.Or(c.converted, c.raw) + ")" })
	var found []any
	if err := db.QueryRowContext(ctx, "SELECT [count(*), "+commas(counts)+"] FROM "+from).Scan(&found); err != nil {
		return nil, err
	}
	for i, c := range cells {
		if c.converted != "" && found[0] != int64(0) && found[i+1] == int64(0) {
			empty = append(empty, c)
		}
	}
	return empty, nil
}

// usedCells lists the columns of a table that a statement or its view may read.
func (s *Statement) usedCells(source scan) []cell {
	return slices.DeleteFunc(slices.Clone(source.cells), func(c cell) bool {
		return !s.used[identifier(c.Name)] && indexOf(s.view.relation.named, c.Name) < 0
	})
}
