package engine

import (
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
	for column, query := range r.unreadable {
		counts["cells of "+column+" do not have its type, and count as missing"] = query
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
