package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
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
	c := checker{Engine: e, readers: map[string]int{}, copies: map[string]string{}}
	for _, name := range e.names() {
		finding := Finding{Name: name, Problems: []string{}}
		if err := c.check(ctx, &finding); err != nil {
			finding.Problems = append(finding.Problems, err.Error())
		}
		findings = append(findings, finding)
	}
	return findings, cmp.Or(ctx.Err(), c.dropCopies(context.WithoutCancel(ctx)))
}

// A checker copies each table of text files that several views read, since parsing takes longer than most views.
type checker struct {
	*Engine
	// readers counts the views that have read each table, and copies names the table's copy.
	readers map[string]int
	copies  map[string]string
}

// copyShared copies the tables that a view is the second to read.
func (c checker) copyShared(ctx context.Context, view *relation) error {
	for _, name := range view.inputs {
		input := c.defined[name]
		c.readers[name]++
		if c.readers[name] != 2 || input.statement != nil || input.untrimmed {
			continue
		}
		// If the copy fails, views read the files, and report any fault that those have.
		copied := identifier(rand.Text())
		if _, err := c.db.ExecContext(ctx, "CREATE TABLE "+copied+" AS "+input.selection); err != nil {
			continue
		}
		c.copies[name] = copied
		if err := c.redefine(ctx, name, "FROM "+copied); err != nil {
			return err
		}
	}
	return nil
}

// dropCopies makes each table read its files again.
func (c checker) dropCopies(ctx context.Context) error {
	for name, copied := range c.copies {
		if err := c.redefine(ctx, name, c.defined[name].selection); err != nil {
			return err
		}
		if _, err := c.db.ExecContext(ctx, "DROP TABLE "+copied); err != nil {
			return err
		}
	}
	return nil
}

func (c checker) check(ctx context.Context, f *Finding) error {
	r, err := c.define(ctx, f.Name)
	if err != nil {
		return err
	}
	for _, column := range r.mixed {
		f.Problems = append(f.Problems, mixedTypes(f.Name, column).Error())
	}
	withoutDevice := "0"
	if slices.Contains(c.dataset.Queryable(), f.Name) {
		v, err := c.View(ctx, f.Name)
		if err != nil {
			return err
		}
		withoutDevice = "count(*) - count(" + identifier(v.Device.Name) + ")"
	}
	if err := c.copyShared(ctx, r); err != nil {
		return diagnose(ctx, err)
	}
	var leftOut int64
	var checksum *uint64 // Only there to make DuckDB compute every cell.
	everything := "SELECT count(*), " + withoutDevice + ", max(hash(*COLUMNS(*))) FROM " + identifier(f.Name)
	if err := c.db.QueryRowContext(ctx, everything).Scan(&f.Rows, &leftOut, &checksum); err != nil {
		return diagnose(ctx, err)
	}
	if r.strict != "" {
		err := c.db.QueryRowContext(ctx, "SELECT max(hash(*COLUMNS(*))) FROM ("+r.strict+")").Scan(&checksum)
		if err != nil {
			f.Problems = append(f.Problems, fmt.Sprintf("an expression fails on some rows with %q, and counts as missing there; "+
				"correct it, or write TRY_CAST or TRY(...) if that is meant", errorClass.FindString(err.Error())))
		}
	}
	if r.statement == nil {
		if err := c.checkConversions(ctx, r.scans[0], f); err != nil {
			return diagnose(ctx, err)
		}
	}
	if leftOut > 0 {
		f.Problems = append(f.Problems, fmt.Sprint(leftOut, " rows have no device, and are left out"))
	}
	return nil
}

// checkConversions counts the cells that do not have their column's type, for all columns in one pass.
func (c checker) checkConversions(ctx context.Context, source scan, f *Finding) error {
	cells := slices.DeleteFunc(slices.Clone(source.cells), func(c cell) bool { return c.converted == "" })
	if len(cells) == 0 {
		return nil
	}
	slices.SortFunc(cells, func(a, b cell) int { return cmp.Compare(a.Name, b.Name) })
	counts := mapped(cells, func(c cell) string { return "count(" + c.raw + ") - count(" + c.converted + ")" })
	var failed []any
	if err := c.db.QueryRowContext(ctx, "SELECT ["+commas(counts)+"] FROM "+source.from).Scan(&failed); err != nil {
		return err
	}
	for i, count := range failed {
		if count != int64(0) {
			f.Problems = append(f.Problems, fmt.Sprintf("%d cells of %s do not have its type, and count as missing", count, cells[i].Name))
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
