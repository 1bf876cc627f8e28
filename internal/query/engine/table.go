package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/isolation"
	"github.com/hushgram/hushgram/internal/query/spec"
	"github.com/hushgram/hushgram/internal/table"
)

const walSuffix = ".wal"

var wildcard = regexp.MustCompile(`[*?\[]`)

// escapePattern keeps DuckDB from reading a file's name as a pattern.
func escapePattern(path string) string { return wildcard.ReplaceAllString(path, "[$0]") }

// A scan is SQL that reads a table's files.
type scan struct {
	from  string
	cells []cell
}

// A cell is one column of a scan.
type cell struct {
	Column
	// raw is SQL for the column as it is stored, and converted for it in its declared type, if it has one.
	raw, converted string
}

func (e *Engine) defineTable(ctx context.Context, name string) (*relation, error) {
	settings, at := e.dataset.Tables[name], e.dataset.At("tables", name)
	r := &relation{files: e.files[name]}
	source, err := e.scan(ctx, name, r)
	if err != nil {
		return nil, err
	}
	selected := mapped(source.cells, func(c cell) string { return cmp.Or(c.converted, c.raw) + " AS " + identifier(c.Name) })
	definition := []string{settings.Decimal, settings.DateFormat, settings.Table}
	for _, declared := range slices.Sorted(maps.Keys(settings.Types)) {
		i := slices.IndexFunc(source.cells, func(c cell) bool { return strings.EqualFold(c.Name, declared) })
		definition = append(definition, source.cells[i].Name, string(settings.Types[declared]))
	}
	// A ledger identifies a table by its definition, so later settings count only when they are set.
	if settings.Encoding != "" || settings.Columns != nil || settings.RowPerDevice {
		definition = append(definition, fmt.Sprintf("%q %q %t %t", settings.Encoding, settings.Columns, settings.NoHeader(), settings.RowPerDevice))
	}
	if settings.RowPerDevice {
		// A row needs the same id in every scan, or a view that reads the table twice would count
		// it as two devices. The random key hides its number, which depends on the other rows.
		id := "md5(" + Literal(rand.Text()) + " || row_number() OVER ())::UUID"
		selected = slices.Insert(selected, 0, id+" AS "+identifier(settings.Device))
	}
	r.definitions, r.scans = []string{identifier(name) + literals(definition)}, []scan{source}
	r.selection = "SELECT " + commas(selected) + " FROM " + source.from
	if _, err := e.db.ExecContext(ctx, "CREATE VIEW "+identifier(name)+" AS "+r.selection); err != nil {
		return nil, at.Wrap(r.explain(err))
	}
	r.columns, err = e.describe(ctx, identifier(name), r)
	return r, at.Wrap(r.explain(err))
}

// scan opens a table's files by the extension of the first.
func (e *Engine) scan(ctx context.Context, name string, r *relation) (scan, error) {
	at := e.dataset.At("tables", name, "file")
	if len(r.files) == 0 {
		return scan{}, at.Errorf("there is no file %s; paths start at the folder of the data set file", e.dataset.Tables[name].File)
	}
	if pattern := e.dataset.Tables[name].File; slices.ContainsFunc(r.files, func(f file) bool { return f.info.IsDir() }) {
		return scan{}, at.Errorf("%s names a folder; write a pattern for the files in it, such as %s", pattern, filepath.Join(pattern, "*.parquet"))
	}
	switch table.Extension(r.files[0].path) {
	case ".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".json", ".xlsx":
		return e.scanText(ctx, name, r)
	case ".parquet", ".parq", ".pq":
		return e.scanStored(ctx, name, r, e.parquetParts)
	case ".duckdb", ".ddb", ".db":
		return e.scanStored(ctx, name, r, e.databaseParts)
	}
	return scan{}, at.Errorf("cannot tell the format of %s; name a .csv, .tsv, .jsonl, .xlsx, .parquet or .duckdb file, or a pattern such as logs/*.csv.gz", r.files[0].name)
}

// declaredTypes returns the type that the data set file gives each column, or "".
func (e *Engine) declaredTypes(name string, columns Columns) ([]spec.Type, error) {
	settings, types := e.dataset.Tables[name], make([]spec.Type, len(columns))
	for _, declared := range slices.Sorted(maps.Keys(settings.Types)) {
		c, err := columns.find(declared)
		if err != nil {
			return nil, e.dataset.At("tables", name, "types", declared).Wrap(err)
		}
		types[slices.Index(columns, c)] = settings.Types[declared]
	}
	if _, err := columns.find(settings.Device); err == nil && settings.RowPerDevice {
		return nil, e.dataset.At("tables", name, "row_per_device").Errorf("the table has a column %s; remove row_per_device, or set device to a new name", settings.Device)
	}
	return types, nil
}

func (e *Engine) scanText(ctx context.Context, name string, r *relation) (source scan, err error) {
	files, confirmed, err := e.openTextFiles(ctx, e.dataset.Tables[name], r.files)
	if err != nil {
		return source, e.dataset.At("tables", name, "file").Wrap(err)
	}
	r.doubtful, r.sparse = !confirmed, files.sparse
	if files.settings.Columns == nil {
		r.noteDrift(files.names, files.headers)
	}
	columns := e.withhold(ctx, mapped(files.names, func(name string) Column { return Column{Name: name} }), r)
	types, err := e.declaredTypes(name, columns)
	if err != nil {
		return source, err
	}
	for i, c := range columns {
		source.cells = append(source.cells, cell{Column: c, raw: "c" + strconv.Itoa(i)})
		if types[i] != "" && types[i] != spec.Text {
			source.cells[i].converted = "c" + strconv.Itoa(len(columns)+len(files.conversions))
			files.conversions = append(files.conversions, conversion{i, types[i]})
		}
	}
	function, err := e.db.registerTextFiles(ctx, files)
	source.from = function + "()"
	return source, err
}

// noteDrift records how the names of each file's columns differ from those of the whole table.
func (r *relation) noteDrift(all []string, files [][]string) {
	for _, names := range slices.CompactFunc(slices.Clone(files), slices.Equal) {
		if slices.Equal(names, all) {
			continue
		}
		r.movable = true
		for _, name := range all {
			if !slices.Contains(r.optional, name) && !slices.ContainsFunc(names, func(own string) bool { return isolation.SameName(own, name) }) {
				r.optional = append(r.optional, name)
			}
		}
	}
}

// attach opens a DuckDB file, and returns the full name of the table in it.
func (e *Engine) attach(ctx context.Context, name string, r *relation) (string, error) {
	if len(r.files) > 1 {
		return "", errors.New("the pattern matches several DuckDB files; give each a table of its own")
	}
	path, shown := r.files[0].path, r.files[0].name
	if info, err := os.Stat(path + walSuffix); err == nil {
		r.files = append(slices.Clip(r.files), file{path + walSuffix, "the log of " + shown, info})
	}
	if e.attached[path] == "" {
		alias := identifier("file " + strconv.Itoa(len(e.attached)))
		if _, err := e.db.ExecContext(ctx, "ATTACH "+Literal(path)+" AS "+alias+" (READ_ONLY, TYPE duckdb)"); err != nil {
			if shown != path {
				return "", fmt.Errorf("DuckDB cannot open %s; check that it is a whole DuckDB file, which no program is writing", shown)
			}
			return "", errors.New(brief(err))
		}
		e.attached[path] = alias
	}
	parts := strings.SplitN(cmp.Or(e.dataset.Tables[name].Table, name), ".", 2)
	// A view in the file would be SQL that nothing has proved to keep devices apart.
	const count = "SELECT count(*) FROM %s WHERE '\"' || database_name || '\"' = $1 AND lower(%s) = lower($2)"
	var tables, views int
	query := "SELECT (" + fmt.Sprintf(count, "duckdb_tables()", "table_name") + "), (" + fmt.Sprintf(count, "duckdb_views()", "view_name") + ")"
	if err := e.db.QueryRowContext(ctx, query, e.attached[path], parts[len(parts)-1]).Scan(&tables, &views); err != nil {
		return "", redact(ctx, err)
	}
	if tables == 0 || views > 0 {
		return "", fmt.Errorf("%s has no table %q, or has a view of that name; set table to one of its tables, and write any view under views", shown, parts[len(parts)-1])
	}
	return e.attached[path] + "." + strings.Join(mapped(parts, identifier), "."), nil
}
