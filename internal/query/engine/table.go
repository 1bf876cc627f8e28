package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/spec"
)

const walSuffix = ".wal"

var wildcard = regexp.MustCompile(`[*?\[]`)

// escapePattern keeps DuckDB from reading a file's name as a pattern.
func escapePattern(path string) string { return wildcard.ReplaceAllString(path, "[$0]") }

// A scan is SQL that reads a table's files.
type scan struct {
	from string
	// text is set when cells are raw text, and semicolons when that parts them.
	text, semicolons bool
	// doubtful is set when a row may have been taken for the header.
	doubtful bool
	// collated is set when text may be compared otherwise than byte by byte.
	collated bool
}

func (e *Engine) defineTable(ctx context.Context, name string) (*relation, error) {
	table, at := e.dataset.Tables[name], e.dataset.At("tables", name)
	r := &relation{files: e.files[name], unreadable: map[string]string{}}
	source, err := e.scan(ctx, name, r)
	if err != nil {
		return nil, at.At("file").Wrap(err)
	}
	r.untrimmed, r.doubtful = !source.text, source.doubtful
	columns, err := e.describe(ctx, source.from, r)
	if err != nil { // DuckDB's message may quote a part of the file.
		return nil, at.At("file").Errorf("DuckDB stopped with %q; check that each file is whole, and of the format that its name says", errorClass.FindString(err.Error()))
	}
	cells := map[string]string{}
	for _, c := range columns {
		cells[c.Name] = source.cell(c)
	}
	definition := []string{table.Decimal, table.DateFormat, table.Table}
	for _, declared := range slices.Sorted(maps.Keys(table.Types)) {
		c, err := columns.find(declared)
		if err != nil {
			return nil, at.At("types", declared).Wrap(err)
		}
		cell := cells[c.Name]
		if table.Types[declared] == spec.Number { // Its parser drops spaces itself, and faster.
			cells[c.Name] = identifier(c.Name)
		}
		cells[c.Name] = conversion{table, source.semicolons}.apply(cells[c.Name], c.Type, table.Types[declared])
		r.unreadable[c.Name] = fmt.Sprintf("SELECT count(%s) - count(%s) FROM %s", cell, cells[c.Name], source.from)
		definition = append(definition, c.Name, string(table.Types[declared]))
	}
	r.definitions = []string{identifier(name) + literals(definition)}
	selected := mapped(columns, func(c Column) string { return cells[c.Name] + " AS " + identifier(c.Name) })
	if _, err := e.db.ExecContext(ctx, fmt.Sprintf("CREATE VIEW %s AS SELECT %s FROM %s", identifier(name), strings.Join(selected, ", "), source.from)); err != nil {
		return nil, at.Wrap(r.explain(err))
	}
	r.columns, err = e.describe(ctx, identifier(name), r)
	return r, at.Wrap(r.explain(err))
}

var enumType = regexp.MustCompile(`ENUM\(('([^']|'')*'(, )?)*\)`)

// cell is SQL for a column before it is converted. An ENUM becomes text, since its
// type lists the values of all devices, and messages quote types. A collation is
// dropped, since it could make a join take two devices for one.
func (s scan) cell(c Column) string {
	cell, plain := identifier(c.Name), enumType.ReplaceAllString(c.stored, "VARCHAR")
	switch {
	case s.text:
		return cleaned(cell)
	case plain != c.stored:
		return "CAST(" + cell + " AS " + plain + ")"
	case s.collated && plain == "VARCHAR":
		return "decode(encode(" + cell + "))"
	}
	return cell
}

func (e *Engine) scan(ctx context.Context, name string, r *relation) (scan, error) {
	table, paths := e.dataset.Tables[name], mapped(r.files, func(f file) string { return f.path })
	if len(r.files) == 0 {
		return scan{}, fmt.Errorf("there is no file %s; paths start at the folder of the data set file", table.File)
	}
	switch strings.ToLower(filepath.Ext(r.files[0].path)) {
	case ".parquet", ".parq", ".pq":
		return scan{from: "read_parquet([" + literals(mapped(paths, escapePattern)) + "], union_by_name = true)"}, nil
	case ".csv", ".tsv", ".txt":
		return e.scanCSV(ctx, table, paths)
	case ".duckdb", ".ddb", ".db":
		return e.scanDatabase(ctx, name, r)
	}
	return scan{}, fmt.Errorf("cannot tell the format of %s; name a .csv, .tsv, .parquet or .duckdb file, or a pattern such as logs/*.parquet", paths[0])
}

func (e *Engine) scanDatabase(ctx context.Context, name string, r *relation) (scan, error) {
	if len(r.files) > 1 {
		return scan{}, errors.New("the pattern matches several DuckDB files; give each a table of its own")
	}
	path := r.files[0].path
	r.files = slices.Concat(r.files, match(path+walSuffix))
	if e.attached[path] == "" {
		alias := identifier("file " + strconv.Itoa(len(e.attached)))
		if _, err := e.db.ExecContext(ctx, "ATTACH "+Literal(path)+" AS "+alias+" (READ_ONLY, TYPE duckdb)"); err != nil {
			return scan{}, errors.New(brief(err))
		}
		e.attached[path] = alias
	}
	parts := strings.SplitN(cmp.Or(e.dataset.Tables[name].Table, name), ".", 2)
	// A view in the file would be SQL that nothing has proved to keep devices apart.
	const count = "SELECT count(*) FROM %s WHERE '\"' || database_name || '\"' = $1 AND lower(%s) = lower($2)"
	var tables, views int
	query := "SELECT (" + fmt.Sprintf(count, "duckdb_tables()", "table_name") + "), (" + fmt.Sprintf(count, "duckdb_views()", "view_name") + ")"
	if err := e.db.QueryRowContext(ctx, query, e.attached[path], parts[len(parts)-1]).Scan(&tables, &views); err != nil {
		return scan{}, redact(ctx, err)
	}
	if tables == 0 || views > 0 {
		return scan{}, fmt.Errorf("%s has no table %q, or has a view of that name; set table to one of its tables, and write any view under views", path, parts[len(parts)-1])
	}
	return scan{from: e.attached[path] + "." + strings.Join(mapped(parts, identifier), "."), collated: true}, nil
}
